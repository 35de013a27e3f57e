"""Every feature at a light load, for long, with outages and reloads."""

import os
import time

from harness import wait_for
from rig import KIB, LOCK_SITES_BYTES, MIB, report
from rig.bustle import PATHS, Bustle
from rig.footprint import cpu_seconds, footprint, growth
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


def at_rest(agent, gauge, config):
    """Without the profiler and the locks, which keep what they learn of the whole machine."""
    agent.reload({**config, "profile": False, "locks": False, "stats": True})
    readings = [(agent.fresh().value("cgmeter_agent_pool_bytes"), gauge.allocated(),
                 footprint(agent)) for _ in range(5)]
    allocated = min(total - pool for pool, total, _ in readings)
    descriptors = min(each.descriptors for *_, each in readings)
    report("at rest", f"{allocated / KIB:.0f} KiB beside the pool, {descriptors} descriptors")
    agent.reload(config)
    return allocated, descriptors


def test_soak(tmp_path, cgroups, jobs, backend, gauge, start_agent):
    with Bustle(tmp_path, cgroups, jobs, backend) as bustle:
        config = {**bustle.config, "interval": "1s"}
        agent, watchdog = start_agent(config, env=gauge.env), Watchdog(sums=True)
        numbers, readings, allocated, rests = [], [], [], []
        for minute in range(1, MINUTES + 1):
            numbers += live_a_minute(agent, bustle, backend, watchdog)
            readings.append(footprint(agent))
            allocated.append(gauge.allocated())
            report(f"minute {minute}", f"{allocated[-1] / KIB:.0f} KiB allocated, {readings[-1]}")
            if minute % 5 == 0 or minute == MINUTES:
                rests.append(at_rest(agent, gauge, config))
                watchdog.forget()
            agent.reload({**config, "metrics": {"drop": ["*_bucket"] * (minute % 2)}})
        metrics = agent.fresh()
        collections = set(range(1, int(metrics.value(COLLECTIONS)) + 1))
        wait_for(lambda: collections <= backend.collections, "every collection to be pushed")
        lost = {(sample.labels["source"], sample.labels["reason"]): sample.value
                for sample in metrics.select("cgmeter_agent_lost_total") if sample.value}
        report("soak", f"{len(collections)} collections, {len(numbers)} jobs, "
               f"{watchdog.counters_checked} counters and {watchdog.sums_checked} sums checked, "
               f"{cpu_seconds(agent):.0f} s of CPU; lost: {lost}")

    assert [number for number in numbers if backend.page_faults.get(number, 0) < PAGES] == []
    assert backend.accepted_at.keys() == PATHS and watchdog.sums_checked > 0
    assert not {source for source, _ in lost} & {"push", "core", "scrape"}
    # Tables keep their largest size, so memory at rest rises in steps; a leak would keep rising.
    settled = [memory for memory, _ in rests[len(rests) // 6:]]
    assert growth(settled, max(len(rests) // 3, 1)) < 256 * KIB
    assert rests[-1][1] - rests[0][1] <= 3
    # With the profiler: within its bounds for cached answers and open files.
    third = max(MINUTES // 3, 1)
    assert growth(allocated, third) < 6 * MIB + LOCK_SITES_BYTES
    for name, allowed in (("descriptors", 256), ("watches", 8), ("threads", 0), ("map_bytes", MIB),
                          ("map_entries", 1000)):
        assert growth([getattr(each, name) for each in readings], third) <= allowed, name
