"""Containers come and go, and leave nothing behind."""

import re
import time

import pytest
from harness import wait_for, workload
from rig import KIB, MIB, report, size
from rig.bustle import Bustle
from rig.footprint import footprint, growth, steady_growth
from rig.jobs import PAGES

WAVE = 1000
# The history opens a file and a sum for each resolution when the wall clock first gives it cause.
# A short run would take those steps for a leak. tests/unit/test_history.c has the history's churn.
HAS_HISTORY = size(True, False)
FRAMES = "cgmeter_agent_history_frames_total"
LOST = "cgmeter_agent_lost_total"


def settle(agent):
    """A job may still be named as a culprit, but has no series of its own."""
    agent.fresh()
    return agent.wait(lambda metrics: not re.search(r'[{,]id="[^"]*/job-', metrics.text),
                      "the jobs to leave")


def let_the_sinks_catch_up(agent):
    """They have threads of their own, and let go of a wave with the first frame without it."""
    counter = FRAMES if HAS_HISTORY else "cgmeter_agent_collections_total"
    before = agent.fresh().value(counter)
    agent.wait(lambda metrics: metrics.value(counter) >= before + 3, "the sinks")


def live_a_while(agent, jobs, numbers):
    jobs.make(numbers)
    agent.fresh()
    jobs.work(numbers)
    agent.fresh()
    jobs.remove(numbers)
    settle(agent)


def live_a_moment(agent, jobs, numbers):
    jobs.come_and_go(numbers)
    settle(agent)
    jobs.forget(numbers)


# A leak of the smallest block a unit shows at the full size, and one of 64 bytes at the small.
@pytest.mark.parametrize("engine, locks, count", size(
    [("shared", True, 100_000), ("cgroup", False, 20_000)],
    [("shared", True, 8000), ("cgroup", False, 8000)]))
def test_churn(engine, locks, count, jobs, backend, gauge, start_agent):
    agent = start_agent({**jobs.config, "interval": "100ms", "push": [backend.url], "stats": True,
                         "locks": locks, "history": HAS_HISTORY,
                         "counters": {"engine": engine, "groups": ["page-faults"]}}, env=gauge.env)
    waves = [range(start, start + WAVE) for start in range(0, count, WAVE)]
    readings, pools, allocated = [], [], []
    for index, wave in enumerate(waves):
        # The cgroup engine cannot count for a cgroup before it has heard of it.
        if engine == "cgroup" or index < 2 or index % 10 == 0:
            live_a_while(agent, jobs, wave)
        else:
            live_a_moment(agent, jobs, wave)
        wait_for(lambda: wave[-1] in backend.page_faults, "the wave to be pushed")
        let_the_sinks_catch_up(agent)
        pools.append(agent.fresh().value("cgmeter_agent_pool_bytes"))
        allocated.append(gauge.allocated() - pools[-1])
        readings.append(footprint(agent))
    metrics = settle(agent)

    quarter = max(len(waves) // 4, 2)
    for index in (quarter - 1, len(waves) - 1):
        report(f"{engine} engine, after {(index + 1) * WAVE} units",
               f"{readings[index]}; {allocated[index] / KIB:.0f} KiB allocated "
               f"beside a pool of {pools[index] / MIB:.1f} MiB")
    report("KiB allocated after each wave", [round(each / KIB) for each in allocated])
    assert steady_growth(allocated, quarter) < 224 * KIB
    assert growth(pools, quarter) < 4 * MIB
    for name, allowed in (("heap", 8 * MIB), ("descriptors", 0), ("watches", 0),
                          ("map_bytes", MIB), ("map_entries", WAVE / 2)):
        assert growth([getattr(each, name) for each in readings], quarter) <= allowed, name
    assert [number for number in range(count) if backend.page_faults.get(number, 0) < PAGES] == []
    assert metrics.total(LOST, source="discovery") == metrics.total(LOST, source="push") == 0


@pytest.mark.skipif(size(False, True), reason="pods are remembered for a minute")
def test_pod_churn(tmp_path, cgroups, jobs, backend, gauge, start_agent):
    """A node's 100 pods are replaced every 4 s, which is steady once the first are forgotten."""
    with Bustle(tmp_path, cgroups, jobs, backend) as bustle:
        agent = start_agent({**bustle.config, "interval": "100ms", "stats": True, "locks": False,
                             "profile": False}, env=gauge.env)
        allocated, readings, start = [], [], time.monotonic()
        for number in range(60):
            time.sleep(max(start + 4 * number - time.monotonic(), 0))
            for _ in range(100):
                pod = bustle.replace_pod(keep=100)
            agent.wait(lambda metrics: f'pod="{pod.name}"' in metrics.text, "the last pod")
            if number % 4 == 0:
                bustle.api.end_watch(410)
            pool = agent.fresh().value("cgmeter_agent_pool_bytes")
            allocated.append(gauge.allocated() - pool)
            readings.append(footprint(agent))
    report("KiB allocated after each 100 pods", [round(each / KIB) for each in allocated])
    report("at the end", readings[-1])
    assert growth(allocated[28:], 12) < 128 * KIB
    for name in "descriptors", "watches":
        assert growth([getattr(each, name) for each in readings[28:]], 12) <= 0, name


@pytest.mark.skipif(size(False, True), reason="takes over two minutes")
def test_a_restarted_containers_cpu_time_does_not_fall_with_the_agent(cgroups, start_agent):
    def seconds():
        return agent.fresh().value("container_cpu_usage_seconds_total", id=unit.path)

    def live(cpu_seconds):
        unit = cgroups.named("restarted")
        unit.run(workload("burn"), "-c", cpu_seconds)
        return unit

    agent, unit = start_agent({"interval": "1s", "cadvisor": True}), live(1)
    assert seconds() == pytest.approx(1, abs=0.05)
    unit.remove()
    unit = live(0.2)
    assert seconds() == pytest.approx(1.2, abs=0.05)

    time.sleep(122)
    unit.run(workload("burn"), "-c", 0.5)
    assert seconds() == pytest.approx(0.5, abs=0.05)
    agent.stop()
    agent = start_agent({"interval": "1s", "cadvisor": True})
    assert seconds() == pytest.approx(0.7, abs=0.05)
