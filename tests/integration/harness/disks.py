"""The disk that /var/tmp is on."""

import os
from pathlib import Path

import pytest


def disk_of(path):
    """The whole disk's directory in sysfs. Without one, the test is skipped."""
    device = os.stat(path).st_dev
    disk = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}").resolve()
    if not disk.exists():
        pytest.skip(f"{path} is not on a block device")
    return disk.parent if (disk / "partition").exists() else disk
