"""Files, loop devices and mounts of the suite's own. The given ExitStack undoes each."""

import functools
import os
import subprocess
import tempfile
from pathlib import Path

from cleanup import uninterrupted
from harness import IN_GUEST, wait_for
from harness.disks import disk_of

MIB = 1 << 20


def run(*command):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout.strip()


def guest_disk(number):
    """One of the two that incidents.mk asks for. Found by its serial number, since we erase it."""
    for serial in Path("/sys/block").glob("vd*/serial"):
        if serial.read_text() == f"scratch{number}":
            return f"/dev/{serial.parent.name}"
    raise RuntimeError("this guest lacks a scratch disk; start it with `make incidents-guest`")


def directory(stack, parent):
    path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cgmeter-", dir=parent)))
    path.chmod(0o755)
    return path


@uninterrupted()
def loop(stack, file, direct=True):
    device = run("losetup", "--find", "--show", f"--direct-io={'on' if direct else 'off'}", file)
    stack.callback(run, "losetup", "--detach", device)
    return device


@uninterrupted()
def filesystem(stack, device, kind, parent):
    """Makes one on the device, and returns where it is mounted."""
    eager = ["-E", "nodiscard,lazy_itable_init=0,lazy_journal_init=1", "-N", 8192]
    run(f"mkfs.{kind}", "-q", *(eager if kind == "ext4" else ["-K"]), device)
    path = directory(stack, parent)
    run("mount", "-t", kind, device, path)
    stack.callback(wait_for, lambda: subprocess.run(["umount", path]).returncode == 0, "umount")
    return path


def number_of(path):
    """MAJOR:MINOR of the whole disk that holds a file, or that it is."""
    disk = disk_of(path)
    if not disk:
        raise RuntimeError(f"{path} is not on a block device")
    return (disk / "dev").read_text().strip()


def drop_cache(path):
    with open(path) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Disks:
    """What all incidents share: a directory on the disk under test, and another disk."""

    def __init__(self, stack):
        self.stack = stack
        self.memory = directory(stack, "/dev/shm")
        if IN_GUEST:
            self.directory = filesystem(stack, guest_disk(0), "ext4", "/var/tmp")
        else:
            self.directory = directory(stack, "/var/tmp")
        self.number = number_of(self.directory)

    def data(self, name, size=128 * MIB):
        """A file whose blocks are all on the disk."""
        path = self.directory / f"{name}-{size}"
        if not path.exists():
            run("dd", "if=/dev/zero", f"of={path}", "bs=4M", f"count={size // (4 * MIB)}",
                "oflag=direct", "conv=fsync")
        return path

    @functools.cached_property
    def other(self):
        """A device that shares no queue with the disk under test."""
        file = self.memory / "other-disk"
        file.write_bytes(bytes(16 * MIB))
        return loop(self.stack, file, direct=False)
