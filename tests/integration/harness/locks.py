"""Fights over kernel locks whose outcome is known."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from . import CGMETER, IN_GUEST, PATIENCE, wait_for, workload
from .cgroups import LAYOUT

WAIT = "cgmeter_lock_wait_seconds_total"
CONTENTIONS = "cgmeter_lock_contentions_total"
CALLERS = "cgmeter_lock_caller_wait_seconds_total"
BLAME = "cgmeter_blame_seconds_total"
LOST = "cgmeter_agent_lost_total"
SECONDS = 4 if IN_GUEST else 1
ONE_CPU = [max(os.sched_getaffinity(0))]
# Time in a call is lock wait only so long as the machine's other work does not preempt the caller.
URGENT = ["nice", "-n", "-15"]
# tmpfs got a write function of its own in Linux 6.6.
WRITE_FUNCTIONS = {"shmem_file_write_iter", "generic_file_write_iter"}

needs_v2 = pytest.mark.skipif(LAYOUT == "v1", reason="BPF knows only cgroup v2")
# That many threads start in pthread_mutex_lock(), on a mutex that is taken.
CROWD_ON_A_MUTEX = """import ctypes, sys
libc, mutex, options = ctypes.CDLL(None), *(ctypes.create_string_buffer(128) for _ in "12")
libc.pthread_mutex_lock(mutex)
libc.pthread_attr_init(options)
libc.pthread_attr_setstacksize(options, 131072)
for _ in range(int(sys.argv[1])):
    assert not libc.pthread_create(ctypes.byref(ctypes.c_ulong()), options,
                                   libc.pthread_mutex_lock, mutex)
print(flush=True)
input()"""


def config(**locks):
    """An emulated CPU is so slow that the source would pause."""
    return {"locks": {**({"cpu_budget": 0} if IN_GUEST else {}), **locks}}


@contextlib.contextmanager
def held_file(holder, size=64 << 20, wrapper=()):
    """A tmpfs file whose lock a big writer in that cgroup holds nearly all the time."""
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
        command = [*wrapper, workload("pwriter"), file.name, size, 3600]
        with holder.spawn(*command, cpus=ONE_CPU) as writer:
            try:
                wait_for(lambda: os.path.getsize(file.name) == size, "the first big write")
                yield file.name
            finally:
                writer.kill()


def small_writer(cgroup, path, seconds=SECONDS, wrapper=()):
    """On the holder's CPU, where it cannot spin for the lock unseen."""
    return cgroup.spawn(*wrapper, workload("pwriter"), path, 1, seconds, cpus=ONE_CPU)


def storm_until_seen(agent, unit, kinds, *types):
    """Whether threads collide is up to the scheduler, so repeats a storm until they have."""
    def seen():
        unit.run(workload("lockstorm"), kinds, 4, SECONDS / 2)
        metrics = agent.fresh()
        enough = all(metrics.total(CONTENTIONS, id=unit.path, type=name) >= 20 for name in types)
        return metrics if enough else None
    return wait_for(seen, f"waits of the types {types}", 3 * PATIENCE)


@contextlib.contextmanager
def locks_command(listen, *arguments):
    """Runs `cgmeter locks` for as long as the block lasts; what it printed is then in the list."""
    command = [CGMETER, "locks", "--listen", listen, "--duration", "1h", "--verbose", *arguments]
    output = []
    with tempfile.NamedTemporaryFile() as log, \
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process:
        try:
            wait_for(lambda: "measuring for" in Path(log.name).read_text(), "the first snapshot")
            yield output
            process.send_signal(signal.SIGINT)
            output.append(process.communicate(timeout=PATIENCE)[0])
            assert process.returncode == 0, Path(log.name).read_text()
        finally:
            process.kill()


@contextlib.contextmanager
def locks_report(agent, *arguments):
    """The same, as a dictionary that is filled at the end of the block."""
    report = {}
    with locks_command(agent.listen, "--format", "json", *arguments) as output:
        yield report
    report.update(json.loads(output[0]))


def park_on_a_mutex(cgroup, count):
    """That many threads wait until the process ends."""
    process = cgroup.spawn(sys.executable, "-I", "-S", "-c", CROWD_ON_A_MUTEX, count)
    process.stdout.readline()
    return process
