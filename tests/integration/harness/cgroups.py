"""Cgroups below a parent of our own, on v2, hybrid and v1 hosts."""

import contextlib
import errno
import json
import os
import secrets
import signal
import subprocess
from pathlib import Path

from . import IN_GUEST, PATIENCE, wait_for, workload


def _find_mounts():
    v2, v1 = None, {}
    with open("/proc/self/mounts") as table:
        for _, path, kind, options, *_ in map(str.split, table):
            if kind == "cgroup2":
                v2 = v2 or path
            elif kind == "cgroup":
                for controller in {"blkio", "cpu", "cpuacct", "freezer", "memory", "perf_event",
                                   "pids"}:
                    if controller in options.split(","):
                        v1.setdefault("io" if controller == "blkio" else controller, path)
    return v2, v1


V2, V1 = _find_mounts()
LAYOUT = "v1" if not V2 else "hybrid" if V1 else "v2"


def _write(path, text):
    with open(path, "w") as file:
        file.write(str(text))


def result_of(process):
    """Waits for a workload and returns the JSON that it printed last."""
    output, _ = process.communicate(timeout=10 * PATIENCE)
    assert process.returncode == 0
    return json.loads(output.splitlines()[-1])


class Cgroup:
    """`path` is its `id` label; `dir` is its directory in the hierarchy where units are found."""

    def __init__(self, tree, path, controllers, v1_only=False, user=None):
        self.tree, self.path = tree, path
        mounts = [V2 if V2 and not v1_only else V1["cpuacct"]]
        mounts += [V1[name] for name in ("perf_event", *controllers) if name in V1]
        self.dirs = [mount + path for mount in dict.fromkeys(mounts)]
        self.dir = self.dirs[0]
        # A runtime has no fixed order either, but this one spares the tests a retry.
        for directory in reversed(self.dirs):
            if user:
                subprocess.run(["mkdir", "-p", directory], user=user, group=user, check=True)
            else:
                os.makedirs(directory, exist_ok=True)
        for name in controllers:
            if name not in V1:
                parts = path.split("/")
                for depth in range(2, len(parts)):
                    _write(f"{V2}{'/'.join(parts[:depth])}/cgroup.subtree_control", f"+{name}")

    def spawn(self, *command, cpus=(), **popen):
        """Starts a command in the cgroup, with pipes. It is killed with the tree."""
        popen = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, **popen}
        enter = [workload("enter"), ",".join(map(str, cpus)), *self.dirs, "--"]
        process = subprocess.Popen(enter + [str(word) for word in command], **popen)
        self.tree.processes.append(process)
        return process

    def run(self, *command, **options):
        """Runs a workload to its end and returns the JSON that it printed."""
        return result_of(self.spawn(*command, **options))

    def delegate(self, user):
        """Hands the cgroup to a user, as systemd does."""
        for directory in self.dirs:
            os.chown(directory, user, user)
        return self

    def limit_cpu(self, quota_us, period_us=100_000):
        """Needs controllers=["cpu"]."""
        if "cpu" in V1:
            _write(f"{V1['cpu']}{self.path}/cpu.cfs_period_us", period_us)
            _write(f"{V1['cpu']}{self.path}/cpu.cfs_quota_us", quota_us)
        else:
            _write(f"{self.dir}/cpu.max", f"{quota_us} {period_us}")

    def charged(self):
        """The CPU seconds that the kernel has counted."""
        if LAYOUT == "v1":
            return int(Path(self.dir, "cpuacct.usage").read_text()) / 1e9
        return int(Path(self.dir, "cpu.stat").read_text().split()[1]) / 1e6

    def throttled(self):
        """Seconds of the throttles that have ended. Needs controllers=["cpu"]."""
        stat = dict(map(str.split, Path(self.file("cpu", "cpu.stat")).read_text().splitlines()))
        key, per_second = ("throttled_time", 1e9) if "cpu" in V1 else ("throttled_usec", 1e6)
        return int(stat[key]) / per_second

    def weigh(self, weight):
        """100 is the default. Needs controllers=["cpu"]."""
        if "cpu" in V1:
            _write(f"{V1['cpu']}{self.path}/cpu.shares", weight * 1024 // 100)
        else:
            _write(f"{self.dir}/cpu.weight", weight)

    def file(self, controller, name):
        """The path of one of a controller's files, in whichever hierarchy has it."""
        return f"{V1.get(controller, V2)}{self.path}/{name}"

    def limit_memory(self, size):
        """Needs controllers=["memory"]."""
        name = "memory.limit_in_bytes" if "memory" in V1 else "memory.max"
        _write(self.file("memory", name), size)

    def limit_reads(self, device, per_second, unit="iops"):
        """Of the disk "MAJOR:MINOR"; None is no limit. Needs controllers=["io"]."""
        if "io" in V1:
            _write(self.file("io", f"blkio.throttle.read_{unit}_device"),
                   f"{device} {per_second or 0}")
        else:
            _write(self.file("io", "io.max"), f"{device} r{unit}={per_second or 'max'}")

    def remove(self):
        for directory in self.dirs:
            remove_directory(directory)


def remove_directory(top):
    """Kills what runs in a cgroup of ours and below it, and removes them."""
    def removed(directory):
        with contextlib.suppress(FileNotFoundError), open(f"{directory}/cgroup.procs") as procs:
            # A process that is being reaped can be listed as 0, which to kill() is our own group.
            for pid in set(procs.read().split()) - {"0"}:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)
        try:
            os.rmdir(directory)
        except OSError as error:
            if error.errno not in (errno.EBUSY, errno.ENOENT):
                raise
            return error.errno == errno.ENOENT
        return True

    for directory, _, _ in os.walk(top, topdown=False):
        wait_for(lambda: removed(directory), f"{directory} to empty")


class CgroupTree:
    """A parent cgroup with a name of its own. Closing it removes all below it."""

    def __init__(self):
        self.path = f"/cgmeter-test-{secrets.token_hex(4)}"
        self.processes = []

    def make(self, relative, controllers=(), **options):
        """Any cgroup. Name "cpu", "memory" or "io" in controllers to give it that controller.

        With user=UID that user makes it; with v1_only=True it gets no v2 cgroup.
        """
        return Cgroup(self, f"{self.path}/{relative}", controllers, **options)

    def container(self, controllers=()):
        """A cgroup that looks like a Docker container's."""
        return self.make(f"docker-{secrets.token_hex(32)}.scope", controllers)

    def named(self, name, controllers=()):
        """A container that has a `container` label without any runtime's files."""
        return self.make(f"runc-{name}.scope", controllers)

    def outweigh_the_rest(self):
        """Keeps whatever else this machine runs off the CPUs of our cgroups with controller cpu."""
        if not IN_GUEST:
            Cgroup(self, self.path, ["cpu"]).weigh(10_000)

    def __enter__(self):
        # SIGTERM would otherwise skip __exit__.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        return self

    def __exit__(self, *_):
        for process in self.processes:
            with process:
                process.kill()
        # runc makes its cgroups in every v1 hierarchy.
        with open("/proc/self/mounts") as table:
            for _, mount, kind, *_ in map(str.split, table):
                if kind in ("cgroup", "cgroup2"):
                    remove_directory(mount + self.path)
