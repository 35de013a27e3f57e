"""A storm of every kind of sleep and interrupt, with cgroup churn and killed waiters.

Runs in a guest, whose runner fails on a hang or a kernel warning. One agent measures all of it.
Another has maps that are far too small, and a budget that has it sample and detach its programs.
With OFF_CPU=1, an off-CPU profile is taken meanwhile.
"""

import contextlib
import os
import sys
import time
from pathlib import Path

import disks
from harness import IN_GUEST, workload
from harness.agent import WAIT_SOURCES, Agent
from harness.cgroups import V2, CgroupTree
from harness.profiles import Recording

SECONDS = float(os.environ.get("STORM_SECONDS", "600"))
BLAME = "cgmeter_blame_seconds_total"
THREADS = 4
AGENTS = {"whole": {"cpu_budget": 0}, "starved": {"map_entries": 2, "cpu_budget": "0.001%"}}
FLOOD = """import socket
with socket.socket(type=socket.SOCK_DGRAM) as own:
    own.bind(("127.0.0.1", 0))
    while True:
        own.sendto(b"x", own.getsockname())"""


def steps(mount):
    """For each kind, the arguments of a waiter that has such waits."""
    data, lock = mount / "data", mount / "lock"
    return [("io", ["-f", data, "direct"]), ("io", ["-f", mount / "log", "-p", 1000, "fsync"]),
            ("memory", ["-f", data, "-b", 65536, "cached"]),
            ("file_lock", ["-l", lock, "-u", 500, "flock", "sleep"]),
            ("file_lock", ["-l", lock, "-u", 500, "fcntl", "sleep"]),
            ("mutex", ["-u", 500, "mutex", "sleep"]), ("blocked", ["-u", 5000, "vfork"])]


def start_waiter(cgroups, arguments):
    container = cgroups.container(["memory", "io"])
    container.limit_memory(16 * disks.MIB)
    container.spawn(workload("waiter"), "-t", THREADS, *arguments, stdin=None, stdout=None)
    return container


def storm(cgroups, mount):
    """Returns the long-lived containers. The others are killed in the middle of their waits."""
    steady = [(kind, start_waiter(cgroups, arguments)) for kind, arguments in steps(mount)]
    cgroups.container().spawn(sys.executable, "-c", FLOOD)
    cgroups.container().spawn(workload("lockstorm"), "all", 1, SECONDS)
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        brief = [start_waiter(cgroups, arguments) for _, arguments in steps(mount)]
        time.sleep(0.5)
        for container in brief:
            container.remove()
    return steady


def check(agents, steady, start):
    metrics = agents["whole"].fresh()
    seconds = time.monotonic() - start
    for source in WAIT_SOURCES:
        assert metrics.value("cgmeter_agent_source_up", source=source), agents["whole"].log
    for kind, container in steady:
        waited = metrics.total(BLAME, id=container.path, resource=kind)
        everything = metrics.total(BLAME, id=container.path)
        print(f"{kind}: {waited:.1f} s of {everything:.1f} s")
        # The threads of one process do not wait for each other's fcntl locks.
        assert waited > 0 or kind == "file_lock", f"no wait for {kind} was seen"
        # A vfork has a child, which waits for the CPU too.
        assert everything <= (2 if kind == "blocked" else 1) * THREADS * seconds, "counted twice"
    assert metrics.total(BLAME, resource="file_lock", cause="neighbour") > 0
    assert metrics.total("cgmeter_agent_lost_total", source="io", reason="map_full") == 0
    metrics = agents["starved"].fresh()
    assert metrics.total("cgmeter_agent_paused_seconds_total", source="io") > 0
    assert metrics.total("cgmeter_agent_lost_total", source="io", reason="map_full") > 0


def main():
    if not IN_GUEST:
        sys.exit("this is for a guest: make test-storm")
    Path(V2, "cgroup.subtree_control").write_text("+io")
    with contextlib.ExitStack() as stack:
        directory = disks.directory(stack, "/tmp")
        (directory / "image").write_bytes(bytes(128 * disks.MIB))
        device = disks.loop(stack, directory / "image", direct=False)
        mount = disks.filesystem(stack, device, "ext4", directory)
        disks.run("dd", "if=/dev/zero", f"of={mount}/data", "bs=1M", "count=48", "oflag=direct")
        cgroups = stack.enter_context(CgroupTree())
        agents = {}
        for name, keys in AGENTS.items():
            agents[name] = Agent(directory / name, {
                "counters": {"cpu_budget": keys["cpu_budget"]},
                **dict.fromkeys(WAIT_SOURCES, keys)})
            stack.callback(agents[name].stop)
            agents[name].start()
        if os.environ.get("OFF_CPU"):
            stack.enter_context(Recording(directory / "waits.folded", "--off-cpu", frequency=99))
        start = time.monotonic()
        check(agents, storm(cgroups, mount), start)
        print(f"Linux {os.uname().release}: {SECONDS:.0f} s of sleeps and interrupts")


if __name__ == "__main__":
    main()
