"""The history's size, the time of `why --since`, and what the agent pays for it. Needs root."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from contenders import Running
from cost import units_that_wake
from harness import BUILD, CGMETER
from harness.agent import Agent
from harness.cgroups import CgroupTree

WEEK = 7 * 24 * 60
MIB = 2**20
# Two collections, and a whole number of the sums that the history makes that often.
ROUND_SECONDS = 20
ROUNDS = 3
missed = []


def report(what, value, unit, target=None):
    print(f"{what:<58}{value:>10.4g} {unit:<9}", f"target {target}" if target else "", flush=True)
    if target and value > target:
        missed.append(what)


def fill(directory, containers, minutes):
    return json.loads(subprocess.check_output(
        [BUILD / "tests/bench/history_week", "fill", directory, str(containers), str(minutes)]))


def run_measured(*command):
    """Its output, its seconds of CPU, and the most MiB that it had resident."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return output, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def time_why(directory, filled, containers, minutes, target):
    """The files are in the page cache, so the CPU time is the time on an idle machine."""
    config = directory.with_suffix(".json")
    config.write_text(json.dumps({"listen": "off", "history": {"dir": str(directory)}}))
    until = filled["end_ms"] // 1000
    answers, seconds, resident = zip(*(
        run_measured(CGMETER, "why", filled["pod"], "-c", config, "--since",
                     f"@{until - 60 * minutes}", "--until", f"@{until}") for _ in range(5)))
    assert all("app0-" in answer for answer in answers), answers
    span = "a week" if minutes == WEEK else f"{minutes} minutes"
    report(f"why over {span}, {containers} containers", statistics.median(seconds), "s of CPU",
           target)
    report("  its memory", max(resident), "MiB")


def measure_week(directory):
    filled = fill(directory, 100, WEEK + 6 * 60)
    report("most room that 100 busy containers took", filled["largest"] / MIB, "MiB", 256)
    for name, hours in ("1s", 1), ("10s", 24), ("1m", 168), ("1h", 168):
        kept = (filled["end_ms"] - filled["oldest_ms"][name]) / 3600e3
        size = sum(path.stat().st_size for path in directory.glob(f"{name}-*"))
        report(f"  at {name}: hours kept", kept, "h")
        report(f"  at {name}: for each container and day", size / 100 / kept * 24 / 1024, "KiB")
        if kept < hours:
            missed.append(f"{hours} hours at {name}")
    report("all of it, for each container and day of the week", filled["largest"] / 700 / 1024,
           "KiB")
    report("the writer alone, on those frames", 100 * filled["cpu_share"], "% of a CPU")
    time_why(directory, filled, 100, 10, 0.2)
    time_why(directory, filled, 100, WEEK, 2)


def measure_agent(directory):
    """Two agents side by side, so that both see the same work and the same machine."""
    with CgroupTree() as tree, units_that_wake(tree, range(100)):
        agents = [Agent(directory / str(is_on), {"interval": "10s", "history": is_on})
                  for is_on in (False, True)]
        try:
            running = [Running(agent.start().process.pid, None) for agent in agents]
            time.sleep(15)
            rounds = []
            for _ in range(ROUNDS):
                before = [each.cpu_ns() for each in running]
                time.sleep(ROUND_SECONDS)
                rounds.append([(each.cpu_ns() - ns) / 1e7 / ROUND_SECONDS
                               for each, ns in zip(running, before)])
            written = agents[1].metrics().value("cgmeter_agent_history_frames_total")
            assert written >= ROUNDS * ROUND_SECONDS, agents[1].log
            resident = [each.resident_mib() for each in running]
        finally:
            for agent in agents:
                agent.stop()
    report("the agent without history, 100 containers",
           statistics.median(off for off, _ in rounds), "% of a CPU")
    report("history adds", statistics.median(on - off for off, on in rounds), "% of a CPU", 0.2)
    report("history adds, resident", resident[1] - resident[0], "MiB")


def measure_crowd(directory):
    time_why(directory, fill(directory, 3000, 20), 3000, 10, 1)


if __name__ == "__main__":
    parts = {"agent": measure_agent, "week": measure_week, "crowd": measure_crowd}
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory(dir=BUILD) as top:
            parts[part](Path(top) / part)
    if missed:
        print("Missed:", "; ".join(missed))
