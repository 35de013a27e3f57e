"""More pairs of victim and culprit than any table holds must not hide a heavy one."""

import collections
import json
import os
import subprocess
import tempfile
import time

from harness import workload
from harness.agent import WAIT_SOURCES
from harness.pushing import only
from rig import report

CPU = max(os.sched_getaffinity(0))


def start_crowd(cgroups, members, period_us, busy_us):
    crowd = cgroups.make("parent").spawn(workload("crowd"), period_us, busy_us, cpus=[CPU])
    crowd.stdin.writelines(f"{member.dir}\n" for member in members)
    crowd.stdin.close()
    assert crowd.stdout.readline()


def why(agent, unit):
    """{(cause, culprit): its share of the unit's wait for a CPU}"""
    result = agent.ask("why", unit.path, "--duration", "2s", "--format", "json")
    assert result.returncode == 0, result.stderr
    answer, shares = json.loads(result.stdout), collections.Counter()
    for each in answer["causes"]:
        if each["resource"] == "cpu":
            share = each["seconds"] / answer["cpu_wait_seconds"]
            shares[each["cause"], each["culprit_id"]] += share
    return shares


def named(shares, cgroups):
    """The test's units that have a tenth of the blame or more."""
    return {culprit for (_, culprit), share in shares.items()
            if share >= 0.1 and (culprit or "").startswith(cgroups.path)}


def test_a_hog_is_named_among_containers_that_wake_together(cgroups, start_agent):
    members = [cgroups.container() for _ in range(3000)]
    victim, hog, urgent = (cgroups.named(name) for name in ("victim", "hog", "urgent"))
    agent = start_agent({"interval": "2s", "cgroups": only(cgroups.path)})
    start_crowd(cgroups, members, 250_000, 1)
    alone = why(agent, members[0])
    assert not named(alone, cgroups)
    assert alone["neighbour", None] > 0.5 and alone["unknown", None] < 0.1

    pair = [hog.spawn(workload("burn"), cpus=[CPU]),
            victim.spawn(workload("burn"), "-b", 2000, "-i", 1000, cpus=[CPU])]
    shares = why(agent, victim)
    assert named(shares, cgroups) == {hog.path} and shares["unknown", None] < 0.1
    for process in pair:
        process.kill()

    urgent.spawn("chrt", "--fifo", 1, workload("burn"), "-b", 10_000, "-i", 10_000, cpus=[CPU])
    time.sleep(2)
    blamed = agent.fresh().select("cgmeter_blame_seconds_total", culprit_id=urgent.path)
    victims = {sample.labels["id"] for sample in blamed if sample.value > 0}
    count = sum(member.path in victims for member in members)
    report(f"{len(members)} containers", f"{count} name the hog that holds them all up")
    assert count >= 0.99 * len(members)


def test_a_unit_with_many_child_cgroups_is_one_culprit_and_one_victim(cgroups, start_agent):
    victim, hog = cgroups.named("victim"), cgroups.named("hog")
    agent = start_agent({"interval": "2s", "cgroups": only(cgroups.path)})
    for name, count in ("victim", 100), ("hog", 1000):
        start_crowd(cgroups, [cgroups.make(f"runc-{name}.scope/{number}")
                              for number in range(count)], 100_000, 30)
    time.sleep(1)
    of_victim, of_hog = why(agent, victim), why(agent, hog)

    # The hog has ten of every eleven processes.
    assert of_victim["neighbour", hog.path] > 3 * of_victim["self", None]
    assert of_hog["self", None] > 3 * of_hog["neighbour", victim.path]
    for shares in of_victim, of_hog:
        assert shares["neighbour", None] + shares["unknown", None] < 0.1


def test_a_reader_that_comes_after_a_crowd_of_light_ones_is_counted(cgroups, start_agent):
    hog, size = cgroups.named("hog"), 128 << 20
    with tempfile.NamedTemporaryFile(prefix="cgmeter-", dir="/var/tmp") as file:
        copy = ["dd", "bs=1M", f"count={size >> 20}", "status=none"]
        subprocess.run([*copy, "if=/dev/zero", f"of={file.name}", "oflag=direct"], check=True)
        for _ in range(500):
            cgroups.container().spawn(workload("waiter"), "-f", file.name, "-p", 400_000, "direct",
                                      stdin=None, stdout=None)
        agent = start_agent({"interval": "2s", "history": False, "cgroups": only(cgroups.path),
                             **dict.fromkeys(WAIT_SOURCES, {"map_entries": 1024})})
        agent.fresh()
        time.sleep(0.5)
        hog.spawn(*copy, f"if={file.name}", "of=/dev/null", "iflag=direct").wait()
    metrics = agent.fresh()

    assert metrics.total("cgmeter_agent_lost_total", source="io", reason="map_full") > 0
    assert 0.5 * size < metrics.total("cgmeter_io_bytes_total", id=hog.path) < 1.05 * size
