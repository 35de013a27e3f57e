"""Every feature at a light load, for long, with outages and reloads."""

import os
import time

from harness import wait_for
from rig import MIB, report
from rig.bustle import PATHS, Bustle
from rig.footprint import cpu_seconds, footprint
from rig.jobs import PAGES
from rig.watchdog import COLLECTIONS, Watchdog

MINUTES = int(os.environ.get("SOAK_MINUTES", "30"))


def live_a_minute(agent, bustle, backend, watchdog):
    numbers, started = [], time.monotonic()
    for second in range(60):
        numbers += bustle.step(5)
        backend.is_down = 10 <= second < 20
        if second % 10 == 0:
            bustle.replace_pod()
        if second == 25:
            bustle.api.end_watch(410)
        if second == 30:
            agent.get("/snapshot")
        watchdog.check(agent.metrics())
        time.sleep(max(0, started + second + 1 - time.monotonic()))
    return numbers


def test_soak(tmp_path, cgroups, jobs, backend, start_agent):
    with Bustle(tmp_path, cgroups, jobs, backend) as bustle:
        config = {**bustle.config, "interval": "1s"}
        agent, watchdog = start_agent(config), Watchdog(sums=True)
        numbers, readings = [], []
        for minute in range(1, MINUTES + 1):
            numbers += live_a_minute(agent, bustle, backend, watchdog)
            readings.append(footprint(agent))
            report(f"minute {minute}", readings[-1])
            agent.reload({**config, "metrics": {"drop": ["*_bucket"] * (minute % 2)}})
        metrics = agent.fresh()
        collections = set(range(1, int(metrics.value(COLLECTIONS)) + 1))
        wait_for(lambda: collections <= backend.collections, "every collection to be pushed")
        lost = [sample for sample in metrics.select("cgmeter_agent_lost_total") if sample.value]
        report("soak", f"{len(collections)} collections, {len(numbers)} jobs, "
               f"{watchdog.counters_checked} counters and {watchdog.sums_checked} sums checked, "
               f"{cpu_seconds(agent):.0f} s of CPU; lost: {lost}")

    assert [number for number in numbers if backend.page_faults.get(number, 0) < PAGES] == []
    assert backend.accepted_at.keys() == PATHS and watchdog.sums_checked > 0
    assert not [sample for sample in lost if sample.labels["source"] in ("push", "core")]
    third = max(MINUTES // 3, 1)
    for name, allowed in (("heap", 2 * MIB), ("descriptors", 8), ("watches", 8), ("threads", 0),
                          ("map_bytes", MIB), ("map_entries", 1000)):
        values = [getattr(reading, name) for reading in readings]
        assert min(values[-third:]) - max(values[:third]) <= allowed, (name, values)
