"""Many units at once, and more than the limit."""

import time

import pytest
from harness import wait_for, workload
from rig import KIB, MIB, report, size
from rig.footprint import cpu_seconds, footprint
from rig.jobs import PAGES, page_faults

LIMIT = 16384  # as docs/units.md states it
UNITS = "cgmeter_agent_units"


def test_a_crowd_is_measured(jobs, start_agent):
    crowd = range(size(10_000, 2000))
    agent = start_agent({**jobs.config, "interval": "2s"})
    empty = footprint(agent)
    jobs.make(crowd)
    jobs.work(crowd)
    metrics = agent.fresh()
    faults = page_faults(metrics.text)
    assert [number for number in crowd if faults.get(number, 0) < PAGES] == []
    assert metrics.value(UNITS) == len(crowd)

    full, spent = footprint(agent), cpu_seconds(agent)
    time.sleep(6)
    spent = cpu_seconds(agent) - spent
    report(f"{len(crowd)} units", f"{full}; {spent / 6:.1%} of a CPU at an interval of 2 s; "
           f"a scrape has {len(metrics.text) / MIB:.0f} MiB")
    wait_for(lambda: footprint(agent).descriptors <= empty.descriptors, "no more descriptors")
    assert full.heap - empty.heap < 16 * KIB * len(crowd)
    jobs.remove(crowd)

    def kept():
        return footprint(agent).heap - empty.heap

    wait_for(lambda: kept() < max((full.heap - empty.heap) / 3, 3 * MIB),
             lambda: f"memory to be given back, but {kept() / MIB:.1f} MiB are kept", 60)
    time.sleep(size(20, 0))
    report("after they have gone", f"{footprint(agent)}; before them: {empty}")


@pytest.mark.skipif(size(False, True), reason="tests/unit/test_tree.c has the limit")
def test_beyond_the_limit_units_count_as_other_until_there_is_room(jobs, start_agent):
    def faults_of_other(metrics):
        return metrics.value("container_perf_events_total", id="other")

    within, beyond = range(LIMIT), range(LIMIT, LIMIT + 500)
    agent = start_agent({**jobs.config, "interval": "500ms", "usage": False, "locks": False,
                         "sched": False, "counters": {"groups": ["page-faults"]}})
    for start in range(0, LIMIT, 4096):
        jobs.make(within[start:start + 4096])
        agent.wait(lambda metrics: metrics.value(UNITS) == start + 4096)
    jobs.make(beyond)
    agent.wait_log(f"more than {LIMIT}")
    before = agent.fresh()
    jobs.work(beyond)
    after = agent.fresh()
    assert after.value(UNITS) == LIMIT and not page_faults(after.text).keys() & set(beyond)
    assert faults_of_other(after) - faults_of_other(before) >= PAGES * len(beyond)
    assert after.value("cgmeter_agent_problem", source="discovery", reason="too_many") == 1
    assert after.value("cgmeter_agent_lost_total", reason="too_many_units") == len(beyond)

    jobs.remove(within)
    wait_for(lambda: agent.metrics().value(UNITS) == len(beyond), "the rest to become units")
    jobs.work(beyond)
    faults = page_faults(agent.fresh().text)
    assert all(faults[number] >= PAGES for number in beyond)
    agent.wait(lambda metrics: not metrics.select("cgmeter_agent_problem", reason="too_many"))


@pytest.mark.skipif(size(False, True), reason="takes over two minutes")
def test_an_old_lock_wait_outlasts_a_unit_that_fills_the_table(cgroups, start_agent):
    def waited():
        return agent.fresh().total("cgmeter_blame_seconds_total", id=hung.path, resource="lock")

    agent = start_agent({"interval": "1s", "locks": {"map_entries": 256}})
    hung = cgroups.container()
    hung.spawn(workload("stuck_lock"))
    # From two minutes on, a wait may be taken for one whose end was missed.
    time.sleep(122)
    cgroups.container().spawn(workload("stuck_lock"), 1000).stdout.readline()
    agent.fresh()

    assert 120 < waited() < waited() - 0.5
