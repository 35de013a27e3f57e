"""The programs that time sleeps are run by those of the scheduler and the counters, if any run."""

import fcntl
import sys
import time
from pathlib import Path

import pytest
from harness import IN_GUEST
from harness.agent import WAIT_SOURCES
from harness.cgroups import LAYOUT

pytestmark = pytest.mark.skipif(LAYOUT == "v1", reason="needs cgroup v2")

NONE = dict.fromkeys(["counters", *WAIT_SOURCES], False)
ON = {"cpu_budget": "off"}
WAIT = """import fcntl, sys, time
file = open(sys.argv[1], "w")
print(flush=True)
start = time.monotonic()
fcntl.flock(file, fcntl.LOCK_EX)
print(time.monotonic() - start)"""


def links(agent):
    names = agent.tracepoints()
    return names.count("sched_switch"), names.count("sched_wakeup")


def assert_a_wait_is_timed(agent, waiter, path):
    with open(path, "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        process = waiter.spawn(sys.executable, "-I", "-S", "-c", WAIT, path)
        process.stdout.readline()
        time.sleep(0.5)
    seconds = float(process.communicate()[0])
    metrics = agent.fresh()

    assert metrics.total("cgmeter_blame_seconds_total", id=waiter.path,
                         resource="file_lock") == pytest.approx(seconds, rel=0.2)
    assert metrics.total("cgmeter_agent_lost_total", source="file_lock") == 0


def test_sleeps_are_timed_whichever_sources_come_and_go(cgroups, start_agent, tmp_path):
    agent = start_agent({**NONE, "counters": ON, "sched": ON, "file_lock": ON})
    assert links(agent) == (1, 1)
    assert_a_wait_is_timed(agent, cgroups.named("with-both"), tmp_path / "lock")

    for name, sources in ("counters", ["counters", "file_lock"]), ("alone", ["file_lock"]):
        agent.reload({**NONE, **dict.fromkeys(sources, ON)})
        assert links(agent) == (1, 1)
        assert_a_wait_is_timed(agent, cgroups.named(name), tmp_path / "lock")

    agent.reload(NONE)
    assert links(agent) == (0, 0)


@pytest.mark.host_only
def test_a_program_that_only_calls_another_goes_with_it(start_agent):
    agent = start_agent({**NONE, "counters": ON, "sched": ON, "file_lock": ON})
    agent.reload({**NONE, "counters": ON, "file_lock": ON})
    agent.reload({**NONE, "counters": ON})
    assert links(agent) == (1, 0)


@pytest.mark.skipif(not IN_GUEST, reason="changes a sysctl")
def test_a_kernel_that_refuses_the_tail_call_still_runs_the_switch_program(start_agent):
    jit = Path("/proc/sys/net/core/bpf_jit_enable")
    jit.write_text("0")
    try:
        agent = start_agent({**NONE, "sched": ON})
    finally:
        jit.write_text("1")

    assert agent.fresh().select("cgmeter_agent_source_state", source="sched", state="active")
    assert links(agent)[0] == 1
