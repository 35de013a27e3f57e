"""A wait counts once, and for the right containers, whatever changes while it lasts."""

import os
import tempfile
from pathlib import Path

import pytest
from harness import wait_for, workload
from harness.agent import NO_STALLS
from harness.cgroups import LAYOUT
from harness.disks import disk_of
from harness.locks import BLAME
from harness.past import measuring, parsed
from harness.stalls import (
    ALL,
    HOLD,
    LOCKS,
    WAIT,
    assert_stuck,
    start_lock_pair,
    start_python,
    state,
    why,
)

pytestmark = [pytest.mark.host_only, pytest.mark.skipif(LAYOUT == "v1", reason="needs cgroup v2")]

CROWD = 15_000
LARGER = {"cpu_budget": "off", "map_entries": 20_000}
READ_SLOWLY = """import mmap, os, sys
file, block = os.open(sys.argv[1], os.O_RDONLY | os.O_DIRECT), mmap.mmap(-1, 16384)
while os.readv(file, [block]):
    print(flush=True)"""


def stuck_on_a_kernel_lock(cgroups, threads=1):
    unit = cgroups.container()
    unit.spawn(workload("stuck_lock"), threads - 1).stdout.readline()
    return unit


def threads_in(agent, unit):
    """How many wait in `lock` and in `blocked`."""
    agent.wait(lambda metrics: metrics.total(BLAME, id=unit.path) > 0.5)
    answer = why(agent, unit)
    return [(answer[f"{kind}_wait_seconds"] or 0) / answer["duration_seconds"]
            for kind in ("lock", "blocked")]


def about(threads, of):
    return pytest.approx(threads, rel=0.2, abs=0.01 * of)


def move(process, cgroup):
    for directory in cgroup.dirs:
        Path(directory, "cgroup.procs").write_text(str(process.pid))


def start_waiter(cgroup, file):
    process = start_python(cgroup, WAIT.format(LOCKS["flock"]), file)
    wait_for(lambda: state(process) == "S")
    return process


@pytest.mark.parametrize("threads", [1, CROWD])
def test_a_timed_wait_for_a_kernel_lock_is_left_to_its_source(cgroups, start_agent, threads):
    agent = start_agent({**ALL, "memory": False})
    unit = stuck_on_a_kernel_lock(cgroups, threads)

    for changes in {}, {"sched": False}, {"io": LARGER}:
        agent.reload({**ALL, **changes})
        assert threads_in(agent, unit) == about([threads, 0], threads), changes
    agent.reload({**ALL, **NO_STALLS})
    agent.reload(ALL)
    assert threads_in(agent, unit) == about([threads, 0], threads)


@pytest.mark.parametrize("threads", [1, CROWD])
def test_it_outlasts_a_restart_of_its_source(cgroups, start_agent, threads):
    agent, unit = start_agent(ALL), stuck_on_a_kernel_lock(cgroups, threads)
    assert threads_in(agent, unit) == about([threads, 0], threads)

    agent.reload({**ALL, "locks": LARGER})
    assert threads_in(agent, unit) == about([0, threads], threads)


def test_it_outlasts_a_pause_of_its_source(cgroups, start_agent):
    agent, unit = start_agent(ALL), stuck_on_a_kernel_lock(cgroups)
    assert threads_in(agent, unit) == about([1, 0], 1)

    agent.reload({**ALL, "locks": {"cpu_budget": "0.0001%"}})
    storm = cgroups.container().spawn(workload("lockstorm"), "pipe", 4, 3600)
    agent.wait(lambda metrics: metrics.total("cgmeter_agent_paused_seconds_total", source="locks"))
    storm.kill()
    agent.reload(ALL)
    agent.wait(lambda m: m.select("cgmeter_agent_source_state", source="locks", state="active"))
    assert_stuck(why(agent, unit), "blocked", "unknown")


def test_one_that_began_while_its_source_was_off_is_blocked(cgroups, start_agent):
    agent, unit = start_agent({**ALL, "locks": False}), stuck_on_a_kernel_lock(cgroups)
    assert threads_in(agent, unit) == about([0, 1], 1)

    agent.reload(ALL)
    answer = why(agent, unit)
    assert_stuck(answer, "blocked", "unknown")
    assert "pipe_ioctl" in answer["summary"]


def test_the_kinds_of_sleep_share_their_programs_whatever_their_sizes(start_agent):
    agent = start_agent({**ALL, "sched": False, "io": LARGER})
    assert agent.tracepoints().count("sched_switch") == 1

    agent.reload({**ALL, "sched": False, "blocked": {"map_entries": 30_000}})
    assert agent.tracepoints().count("sched_switch") == 1


def test_the_time_that_a_reload_takes_is_measured_or_said_not_to_be(cgroups, start_agent, tmp_path):
    agent = start_agent(ALL)
    _, waiter = start_lock_pair(cgroups, "flock", tmp_path / "lock")
    agent.fresh()
    with measuring(agent, tmp_path, "why", waiter.path, "--format", "json") as result:
        agent.reload({**ALL, "io": LARGER})
        agent.fresh()
    answer = parsed(result)
    missed = sum(spot["seconds"] for spot in answer["unmeasured"]
                 if spot["resource"] == "file_lock")

    assert answer["file_lock_wait_seconds"] + missed == pytest.approx(answer["duration_seconds"],
                                                                      abs=0.15)


def test_a_waiter_and_a_holder_that_are_moved_count_where_they_are(cgroups, start_agent, tmp_path):
    agent, start = start_agent(ALL), cgroups.named("start")
    holder, waiter = cgroups.named("holder"), cgroups.named("waiter")
    move(start_python(start, HOLD.format(LOCKS["flock"]), tmp_path / "lock"), holder)
    move(start_waiter(start, tmp_path / "lock"), waiter)

    assert_stuck(why(agent, waiter), "file_lock", "neighbour", holder)
    assert why(agent, start)["file_lock_wait_seconds"] == 0


def test_a_lock_that_outlasts_its_container_is_not_the_hosts(cgroups, start_agent, tmp_path):
    agent, first, waiter = start_agent(ALL), cgroups.named("first"), cgroups.named("waiter")
    shell = first.spawn("sh", "-c", 'exec 9>"$0"; flock 9; echo; read line', tmp_path / "lock")
    shell.stdout.readline()
    start_waiter(waiter, tmp_path / "lock")
    assert_stuck(why(agent, waiter), "file_lock", "neighbour", first)

    move(shell, cgroups.named("second"))
    first.remove()
    agent.wait(lambda metrics: not metrics.select(id=first.path), "its series to end")
    assert_stuck(why(agent, waiter), "file_lock", "unknown")


def test_a_frozen_waiter_waits_for_no_lock(cgroups, start_agent, tmp_path):
    agent, holder, waiter = start_agent(ALL), cgroups.named("holder"), cgroups.named("waiter")
    start_python(holder, HOLD.format(LOCKS["flock"]), tmp_path / "lock")
    start_waiter(waiter, tmp_path / "lock")
    Path(waiter.dir, "cgroup.freeze").write_text("1")
    wait_for(lambda: "frozen 1" in Path(waiter.dir, "cgroup.events").read_text())
    assert why(agent, waiter)["file_lock_wait_seconds"] == 0

    # A kind that starts looks for sleeps in progress.
    agent.reload({**ALL, "io": LARGER})
    assert why(agent, waiter)["file_lock_wait_seconds"] == 0

    Path(waiter.dir, "cgroup.freeze").write_text("0")
    assert_stuck(why(agent, waiter), "file_lock", "neighbour", holder)


@pytest.mark.parametrize("name", ["paused", "paused.service"])
def test_a_unit_is_frozen_when_the_cgroup_of_all_its_processes_is(cgroups, start_agent, name):
    agent, unit = start_agent(ALL), cgroups.make(name) if "." in name else cgroups.named(name)
    child = cgroups.make(unit.path.removeprefix(cgroups.path + "/") + "/container")
    start_python(child, "print(flush=True); input()")
    assert why(agent, unit)["summary"].startswith("Nothing is wrong")

    Path(child.dir, "cgroup.freeze").write_text("1")
    assert why(agent, unit)["summary"].startswith(f"{name} is frozen")
    Path(child.dir, "cgroup.freeze").write_text("0")
    assert "is frozen" not in why(agent, unit)["summary"]


def test_a_limit_that_lets_a_request_go_every_four_seconds_is_the_cause(cgroups, start_agent):
    agent, unit = start_agent(ALL), cgroups.container(["io"])
    with tempfile.NamedTemporaryFile(prefix="cgmeter-", dir="/var/tmp") as file:
        disk = disk_of(file.name) or pytest.skip("/var/tmp is not on a block device")
        number = (disk / "dev").read_text().strip()
        file.write(os.urandom(1 << 20))
        file.flush()
        os.fsync(file.fileno())
        unit.limit_reads(number, 4096, "bps")
        try:
            reader = start_python(unit, READ_SLOWLY, file.name)
            # The pace is known from the second release on.
            reader.stdout.readline()
            before = agent.fresh()
            reader.stdout.readline()
            after = agent.fresh()
        finally:
            unit.limit_reads(number, None, "bps")

    waited, for_limit = (after.total(BLAME, id=unit.path, resource="io", **cause)
                         - before.total(BLAME, id=unit.path, resource="io", **cause)
                         for cause in ({}, {"cause": "quota"}))
    assert waited > 2 and for_limit > 0.9 * waited
