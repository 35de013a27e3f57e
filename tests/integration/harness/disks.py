"""The disk that a file is on."""

import os
from pathlib import Path


def disk_of(path):
    """The directory in sysfs of the whole disk that holds a file, or that it is; or None."""
    status = os.stat(path)
    device = status.st_rdev or status.st_dev
    entry = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}").resolve()
    if not entry.exists():
        return None
    return entry.parent if (entry / "partition").exists() else entry
