"""How much the agent slows a storm down, with its default settings, and what it does about it.

A round runs the storm without the agent, with it, with empty programs in its place, and without
either again. Needs root.
"""

import argparse
import json
import statistics
import tempfile
import time

import empty_programs
from harness import workload
from harness.agent import Agent
from harness.cgroups import CgroupTree

# The arguments of the workload in each container, and its CPUs.
STORMS = {
    "switches": [(("yield", 1), [1]), (("yield", 1), [1])],
    "kernel locks": [(("pipe", 4), [0, 1])],
    "futexes": [(("mutex", 8), [0, 1])],
    "packets": [(("packets", 2), [0, 1])],
    "forks": [(("fork", 2), [0, 1])],
}
SECONDS = 1.5
# Sampling begins within two seconds.
WARM_UP_SECONDS = 2.5


def rate(units, storm, seconds=SECONDS):
    start = time.monotonic()
    processes = [unit.spawn(workload("storm"), *arguments, cpus=cpus)
                 for unit, (arguments, cpus) in zip(units, storm)]
    time.sleep(seconds)
    for process in processes:
        process.terminate()
    seconds = time.monotonic() - start
    return sum(json.loads(process.communicate()[0])["rounds"] for process in processes) / seconds


def by_source(metrics, name):
    return {sample.labels["source"]: sample.value for sample in metrics.select(name)}


def watched_rate(units, storm):
    """Also returns the CPUs that each source's programs took, and the sources that paused."""
    spent = "cgmeter_agent_bpf_cpu_seconds_total"
    with tempfile.TemporaryDirectory() as directory:
        agent = Agent(directory, {"interval": "1s"}).start()
        try:
            rate(units, storm, WARM_UP_SECONDS)
            result = rate(units, storm)
            metrics = agent.fresh()
        finally:
            agent.stop()
    cpus = {source: round(seconds / (WARM_UP_SECONDS + SECONDS), 2)
            for source, seconds in by_source(metrics, spent).items() if seconds > 0.02}
    paused = by_source(metrics, "cgmeter_agent_paused_seconds_total")
    return result, cpus, [source for source, seconds in paused.items() if seconds]


def figure(percents):
    return f"{statistics.median(percents):.0f}% ({min(percents):.0f} to {max(percents):.0f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with CgroupTree() as tree:
        units = [tree.container(), tree.container()]
        for name, storm in STORMS.items():
            losses, floors = [], []
            for _ in range(options.rounds):
                before = rate(units, storm)
                watched, cpus, paused = watched_rate(units, storm)
                with empty_programs.attached():
                    floor = rate(units, storm)
                alone = (before + rate(units, storm)) / 2
                losses.append(100 * (1 - watched / alone))
                floors.append(100 * (1 - floor / alone))
            print(f"{name:<13}{before:>9.0f} rounds a second, slowed by {figure(losses)}, and by "
                  f"empty programs {figure(floors)}; CPUs in BPF: {cpus}; "
                  f"paused: {paused or 'none'}", flush=True)


if __name__ == "__main__":
    main()
