"""The BPF iterator against the cgroup files: two agents watch the same cgroups, one without BPF."""

import contextlib
import ctypes
import errno
import os
import re
import signal
import tempfile
import time
from pathlib import Path

import pytest
from harness import IN_GUEST, wait_for, workload
from harness.agent import WAIT_SOURCES
from harness.cgroups import LAYOUT, V1
from harness.pushing import only

MIB = 1 << 20
# A guest has not enabled the io controller.
ALL = ["cpu", "memory", "pids", *([] if IN_GUEST else ["io"])]
USAGE = ("cgmeter_cpu_", "cgmeter_memory_bytes", "cgmeter_pressure_", "container_")
PTRACE_ATTACH, PTRACE_DETACH, WAIT_FOR_THREADS = 16, 17, 0x40000000
KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))

pytestmark = pytest.mark.skipif(LAYOUT == "v1" or KERNEL < (6, 1), reason="needs the iterator")


@pytest.fixture
def start(cgroups, start_agent):
    def start_with(reader, **settings):
        wrapper = [workload("deny"), errno.ENOSYS, "bpf"] if reader == "cgroup files" else [
            "setpriv", "--bounding-set=-sys_admin"]
        agent = start_agent({**dict.fromkeys(["counters", *WAIT_SOURCES], False), "cadvisor": True,
                             "cgroups": only(cgroups.path), **settings},
                            wrapper=wrapper, args=["--verbose"])
        assert f", from {reader}" in agent.log, agent.log
        return agent
    return start_with


def figures(agent, cgroups):
    return {(sample.name, *sorted(sample.labels.items())): sample.value
            for sample in agent.fresh().select()
            if sample.name.startswith(USAGE) and sample.name != "container_last_seen"
            and sample.labels.get("id", "").startswith(cgroups.path)}


def differences(ours, theirs):
    """User and system time may lag by 10 ms, and stalls depend on when the kernel was asked."""
    def allowed(name):
        if name.startswith(("container_cpu_user", "container_cpu_system")):
            return 0.01
        return 0.03 if "pressure" in name else 0

    return {key: (ours.get(key), theirs.get(key)) for key in ours.keys() | theirs.keys()
            if key not in ours or key not in theirs
            or abs(ours[key] - theirs[key]) > allowed(key[0]) + 1e-6}


def assert_agreement(agent, start, cgroups):
    """A new agent reads every file, so it has nothing stale."""
    found = {}

    def agree():
        reference = start("cgroup files")
        found["differences"] = differences(figures(agent, cgroups), figures(reference, cgroups))
        reference.stop()
        return not found["differences"]

    wait_for(agree, lambda: f"the readers to agree: {found}")


def hold_memory(cgroup, mib):
    process = cgroup.spawn(workload("burn"), "-w", "-m", mib)
    assert process.stdout.readline()
    return process


def reads(agent):
    return int(Path(f"/proc/{agent.process.pid}/task/{agent.process.pid}/io").read_text()
               .split("syscr: ")[1].split()[0])


def reads_per_collection(agent):
    name = "cgmeter_agent_collections_total"
    first, before = agent.fresh().value(name), reads(agent)
    last = agent.fresh().value(name)
    return (reads(agent) - before) / (last - first)


def test_both_readers_agree_on_workloads(cgroups, start):
    limited, killed, starved, threaded, two = (cgroups.container(ALL) for _ in range(5))
    nested, bare = cgroups.make(f"{two.path.rsplit('/')[-1]}/inner", ALL), cgroups.container()
    agent = start("a BPF iterator")
    limited.limit_cpu(10_000, 50_000)
    limited.weigh(37)
    limited.limit_memory(96 * MIB)
    Path(limited.file("pids", "pids.max")).write_text("77")
    Path(limited.file("memory", "memory.soft_limit_in_bytes" if "memory" in V1 else "memory.min")
         ).write_text(str(8 * MIB))
    hold_memory(limited, 24)
    limited.run(workload("burn"), "-c", 0.1)
    killed.limit_memory(16 * MIB)
    assert killed.spawn(workload("burn"), "-m", 512, "-c", 0).wait() == -signal.SIGKILL
    for process in [starved.spawn(workload("burn"), "-s", 0.7, cpus=[0]) for _ in range(2)]:
        process.communicate()
    assert threaded.spawn(workload("sleepers"), 20).stdout.readline()
    for cgroup in nested, nested, bare:
        hold_memory(cgroup, 4)
    bare.spawn("sleep", 600)
    nested.spawn("dd", "if=/dev/zero", "of=/dev/null", "count=100000", "status=none").wait()

    assert_agreement(agent, start, cgroups)
    metrics = agent.metrics()
    assert metrics.value("container_cpu_cfs_throttled_periods_total", id=limited.path) >= 5
    assert metrics.value("container_threads_max", id=limited.path) == 77
    assert metrics.value("container_oom_events_total", id=killed.path) == 1
    assert metrics.value("container_pressure_cpu_waiting_seconds_total", id=starved.path) > 0.3
    assert metrics.value("container_threads", id=threaded.path) == 21
    assert [metrics.value("container_processes", id=unit.path)
            for unit in (killed, threaded, bare)] == [0, 1, 2]


# Another test's crowd of cgroups would make the agent read files.
@pytest.mark.alone
def test_what_changes_in_a_sleeping_cgroup_shows_at_once(cgroups, start):
    unit = cgroups.container(ALL)
    hold_memory(unit, 4)
    agent = start("a BPF iterator")
    agent.fresh()
    unit.limit_cpu(30_000)
    unit.limit_memory(80 * MIB)
    metrics = agent.fresh()

    assert metrics.value("container_spec_cpu_quota", id=unit.path) == 30_000
    assert metrics.value("container_spec_memory_limit_bytes", id=unit.path) == 80 * MIB


@pytest.mark.alone
@pytest.mark.host_only
def test_page_cache_that_another_cgroup_uses_or_drops_is_not_stale(cgroups, start):
    """A second read makes the pages active, which changes neither the owner's time nor its size."""
    unit = cgroups.container(ALL)
    with tempfile.NamedTemporaryFile(dir="/var/tmp", prefix="cgmeter-test-") as file:
        unit.spawn("dd", "if=/dev/zero", f"of={file.name}", "bs=1M", "count=32", "conv=fsync",
                   "status=none").wait()
        agent = start("a BPF iterator")
        assert agent.fresh().value("container_memory_cache", id=unit.path) >= 31 * MIB
        for _ in range(3):
            Path(file.name).read_bytes()
        stat = Path(unit.file("memory", "memory.stat")).read_text()
        inactive = int(re.search(r"^inactive_file (\d+)", stat, re.MULTILINE)[1])
        metrics = agent.fresh()
        assert metrics.value("container_memory_working_set_bytes", id=unit.path) == pytest.approx(
            metrics.value("container_memory_usage_bytes", id=unit.path) - inactive, abs=MIB)
    assert agent.fresh().value("container_memory_cache", id=unit.path) < 2 * MIB


@pytest.mark.skipif("freezer" not in V1, reason="needs the v1 freezer")
def test_a_unit_that_the_v1_freezer_stops_is_frozen(cgroups, start):
    unit = cgroups.container(["freezer"])
    hold_memory(unit, 1)
    agent, state = start("a BPF iterator"), Path(unit.file("freezer", "freezer.state"))

    def is_frozen():
        return "frozen" in agent.ask("why", unit.path, "--duration", "1ms").stdout

    assert not is_frozen()
    try:
        state.write_text("FROZEN")
        assert is_frozen()
    finally:
        state.write_text("THAWED")
    agent.fresh()
    assert not is_frozen()


def test_a_stall_that_lasts_is_counted_while_it_does(cgroups, start):
    unit = cgroups.container(ALL)
    agent = start("a BPF iterator")
    for _ in range(2):
        unit.spawn(workload("burn"), "-s", 600, cpus=[0])

    def stalled():
        return agent.fresh().value("cgmeter_pressure_seconds_total", id=unit.path, resource="cpu")

    wait_for(stalled, "the first stall")
    before = stalled()
    time.sleep(0.3)
    assert stalled() > before + 0.2


@pytest.mark.alone
def test_more_cgroups_than_one_run_holds_take_no_reads_of_their_own(cgroups, start):
    units = [cgroups.make(f"runc-{'x' * 200}{number}.scope", ["memory"]) for number in range(150)]
    for unit in units[::37]:
        hold_memory(unit, 2)
    agent = start("a BPF iterator", interval="3s" if IN_GUEST else "200ms")

    assert_agreement(agent, start, cgroups)
    assert reads_per_collection(agent) < len(units)


@pytest.mark.alone
@pytest.mark.host_only
def test_a_tenants_crowd_of_cgroups_is_not_walked(cgroups, start):
    units = [cgroups.container(["memory"]) for _ in range(20)]
    agent = start("a BPF iterator")
    before = reads_per_collection(agent)
    for number in range(700):
        os.mkdir(f"{units[0].dir}/{number}")
    hold_memory(units[0], 8)

    assert agent.fresh().value("container_memory_rss", id=units[0].path) >= 7 * MIB
    assert reads_per_collection(agent) > before + len(units)


@contextlib.contextmanager
def thread_stopped(agent, name):
    [thread] = [int(path.parent.name) for path in Path(f"/proc/{agent.process.pid}").glob(
        "task/*/comm") if path.read_text() == f"{name}\n"]
    ptrace = ctypes.CDLL(None).ptrace
    assert ptrace(PTRACE_ATTACH, thread, None, None) == 0
    os.waitpid(thread, WAIT_FOR_THREADS)
    try:
        yield
    finally:
        ptrace(PTRACE_DETACH, thread, None, None)


@pytest.mark.host_only
def test_a_walk_that_hangs_loses_nothing_and_counts_nothing_twice(cgroups, start):
    unit = cgroups.container(ALL)
    hold_memory(unit, 2)
    agent = start("a BPF iterator")

    def work_is_counted():
        unit.run(workload("burn"), "-c", 0.1)
        used = int(Path(unit.dir, "cpu.stat").read_text().split()[1]) / 1e6
        metrics = agent.fresh()
        return all(metrics.value(name, id=unit.path) == pytest.approx(used, abs=1e-4) for name in (
            "cgmeter_cpu_seconds_total", "container_cpu_usage_seconds_total"))

    assert work_is_counted()
    with thread_stopped(agent, "cgmeter-cgroups"):
        assert work_is_counted()
    assert work_is_counted()
