"""What the agent costs beside perf: interleaved rounds, medians, ratios. Needs root.

The figures in docs/performance.md come from here. The contenders take turns in an order that
rotates, and a run fails if one of them leaves out a unit or an event. Per-cgroup events are those
of Debian's perf; for the other peers that perf is built again with its BPF programs.
"""

import argparse
import collections
import contextlib
import json
import os
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import contenders
from harness import workload
from harness.allocations import Allocations
from harness.cgroups import CgroupTree

CPU = max(os.sched_getaffinity(0))
# Among this many collections, the history stores exactly one sum of ten seconds.
INTERVALS = 10
SETTLING_SECONDS = 120
results = collections.defaultdict(list)


@contextlib.contextmanager
def units_that_wake(tree, numbers):
    """Each wakes ten times a second. With a process group of its own, it heeds SIGTSTP."""
    units = [tree.make(f"docker-{number:064x}.scope", ["cpu", "memory"]) for number in numbers]
    sleepers = [unit.spawn(workload("burn"), "-s", 86400, "-b", 1, "-i", 100_000,
                           stdin=None, stdout=None, process_group=0) for unit in units]
    yield units
    for sleeper in sleepers:
        sleeper.kill()
        sleeper.wait()
    for unit in units:
        unit.remove()


def switch_ns(units):
    """The lower quartile of many short runs: a virtual CPU is slower for seconds at a time."""
    runs = [units[0].run(workload("pingpong"), 10_000, units[1].dir, cpus=[CPU])["switch_ns"]
            for _ in range(31)]
    return statistics.quantiles(runs)[0]


def collection_ms(running):
    first = running.between_collections()
    while first < running.warm_up:
        first = running.between_collections()
    before = running.cpu_ns()
    time.sleep(INTERVALS - 1)
    last = running.between_collections()
    return (running.cpu_ns() - before) / (last - first) / 1e6


def contention_ns(running, unit, begin, end):
    with contenders.bpf_timing():
        unit.run(workload("lockstorm"), "mmap,file,pipe", 4, 2)
    programs = running.programs()
    return (programs[begin][1] + programs[end][1]) / programs[end][0]


def measure_counting(tree, units, options):
    turns = collections.deque({
        "perf": lambda: contenders.perf_stat("perf", units),
        "bperf": lambda: contenders.perf_stat(options.perf, units, "--bpf-counters"),
        "counters": lambda: contenders.agent(tree, units, everything=False),
        "everything": lambda: contenders.agent(tree, units, everything=True),
    }.items())
    turns.rotate(len(results["switch perf"]))
    bare, watched = [], {}
    for name, contender in turns:
        bare.append(switch_ns(units))
        with contender() as running:
            early = switch_ns(units)
            results[f"collection {name}"].append(collection_ms(running))
            results[f"resident {name}"].append(running.resident_mib())
            results[f"maps {name}"].append(running.maps_mib())
            results[f"descriptors {name}"].append(len(running.descriptors()))
            watched[name] = min(early, switch_ns(units))
    results["switch bare"].append(statistics.median_low(bare))
    for name, time_ns in watched.items():
        results[f"switch {name}"].append(time_ns - results["switch bare"][-1])


def measure_locks(tree, units, options):
    with contenders.perf_lock(options.perf) as running:
        results["lock perf"].append(
            contention_ns(running, units[0], "contention_begin", "contention_end"))
    with contenders.agent(tree, units, everything=True) as running:
        results["lock everything"].append(
            contention_ns(running, units[0], "lock_begin", "lock_end"))


def request_ns(running, unit):
    """{program: its time for each request} while a thread reads 4 KiB at a time from the disk."""
    with tempfile.TemporaryDirectory(prefix="cgmeter-", dir="/var/tmp") as directory:
        fio = ["fio", "--name=reads", f"--directory={directory}", "--size=64m", "--rw=randread",
               "--direct=1", "--time_based", "--runtime=2", "--output-format=json"]
        subprocess.run([*fio, "--create_only=1"], check=True, stdout=subprocess.DEVNULL)
        before = running.programs()
        with contenders.bpf_timing():
            output = unit.spawn(*fio, cpus=[CPU]).communicate()[0]
    requests = json.loads(output)["jobs"][0]["read"]["total_ios"]
    return {name: (ns - before[name][1]) / requests for name, (_, ns) in running.programs().items()}


def time_in(times, prefixes):
    return sum(ns for program, ns in times.items() if program.startswith(prefixes))


def measure_disk(tree, units, _):
    with contenders.biolatency() as running:
        results["request peer"].append(sum(request_ns(running, units[0]).values()))
    with contenders.agent(tree, units, everything=True) as running:
        times = request_ns(running, units[0])
    results["request block"].append(time_in(times, "io_"))
    results["request all"].append(time_in(times, ""))
    with contenders.sleeps_only() as running:
        results["request sleep"].append(time_in(request_ns(running, units[0]), ("io_", "stall_")))


def measure_scale(tree, units, _):
    with units_that_wake(tree, range(len(units), 10 * len(units))) as more, \
            contenders.agent(tree, units + more, everything=True) as running:
        results["collection tenfold"].append(collection_ms(running))
        results["resident tenfold"].append(running.resident_mib())
        results["descriptors tenfold"].append(len(running.descriptors()))


def measure_cadvisor(tree, units, _):
    with contenders.agent(tree, units, everything=True, cadvisor=True) as running:
        results["collection cadvisor"].append(collection_ms(running))
    sleepers = [int(Path(unit.dir, "cgroup.procs").read_text()) for unit in units[10:]]
    with contenders.agent(tree, units, everything=True) as running:
        for sleeper in sleepers:
            os.kill(sleeper, signal.SIGTSTP)  # after SIGSTOP it would count as waiting
        results["collection asleep"].append(collection_ms(running))
        # A collection may also send a small request with the zeros of new series.
        body = max((request.body for request in running.receiver.accepted()[-2:]), key=len)
    with contenders.collection_io(body) as running:
        results["collection io"].append(collection_ms(running))
    for sleeper in sleepers:
        os.kill(sleeper, signal.SIGCONT)


def measure_allocations(tree, units, _):
    """The mean of many collections, since a median would hide a few that allocate."""
    with tempfile.TemporaryDirectory() as directory:
        allocations = Allocations(directory)
        with contenders.agent(tree, units, everything=True, env=allocations.env) as running:
            time.sleep(SETTLING_SECONDS)
            first, before = running.between_collections(), allocations.read()
            time.sleep(60)
            count, made = running.between_collections() - first, allocations.read(before)
            results["allocations"].append((made.collecting + made.own) / count)
            results["library allocations"].append(made.libraries / count)


def median(name):
    return statistics.median(results[name])


def figure(name, digits):
    values = results[name]
    return f"{median(name):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def compare(title, digits, ours, peer=None, peer_title="", goal=None):
    """The ratio is the median of the rounds' ratios. Without a peer, the goal is for the figure."""
    if not results[ours]:
        return
    line, value = f"{title:<44}{figure(ours, digits):<27}", median(ours)
    if peer:
        value = statistics.median(a / b for a, b in zip(results[ours], results[peer]))
        line += f"{value:.2f} x {peer_title}, {figure(peer, digits)}; "
    if goal is not None:
        line += f"goal {goal:.3g}: {'met' if value <= goal else 'MISSED'}"
    print(line)


def report():
    events, bperf = "per-cgroup events", "perf --bpf-counters"
    compare("ns a switch, unwatched", 0, "switch bare")
    compare("ns added, counters only", 0, "switch counters", "switch perf", events, 1 / 3)
    compare("", 0, "switch counters", "switch bperf", bperf, 1)
    compare("ns added, every source", 0, "switch everything", "switch perf", events, 1 / 2)
    compare("ms a collection, counters only", 2, "collection counters", "collection perf",
            "perf stat -I", 1)
    compare("", 2, "collection counters", "collection bperf", bperf, 1)
    compare("ms a collection, every source and a push", 2, "collection everything",
            "collection perf", "perf stat -I", 3)
    compare("the same at 1,000 units", 2, "collection tenfold", "collection everything",
            "that at 100", 8)
    compare("at 100, with cAdvisor's series", 2, "collection cadvisor", "collection perf",
            "perf stat -I", 4.5)
    compare("without, and nine in ten asleep", 2, "collection asleep", "collection perf",
            "perf stat -I", 1)
    compare("its reads and writes alone", 2, "collection io", "collection perf", "perf stat -I")
    compare("ns of BPF a lock contention", 0, "lock everything", "lock perf",
            "perf lock contention -b", 1 / 4)
    compare("ns of BPF a disk request", 0, "request block", "request peer", "biolatency", 1.5)
    compare("with the sleep on it", 0, "request sleep", "request peer", "biolatency", 1.5)
    compare("with its switches and interrupts too", 0, "request all", "request peer", "biolatency")
    compare("MiB resident at 100 units", 1, "resident everything", goal=24)
    compare("MiB resident at 1,000 units", 1, "resident tenfold", goal=36)
    compare("MiB of BPF maps", 1, "maps everything", goal=16)
    compare("descriptors at 100 units", 0, "descriptors everything", "descriptors perf", events)
    compare("descriptors at 1,000 units", 0, "descriptors tenfold")
    compare("allocations a collection", 2, "allocations", goal=0)
    compare("those of libcurl and libmicrohttpd", 0, "library allocations")
    print(f"counted as lost, in all: {dict(contenders.losses) or 'nothing'}")


def main():
    parts = {"counting": measure_counting, "locks": measure_locks, "disk": measure_disk,
             "scale": measure_scale, "cadvisor": measure_cadvisor,
             "allocations": measure_allocations}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--perf", required=True, help="a perf that has its BPF programs")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--without", action="append", default=[], choices=list(parts)[1:])
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    print(f"Linux {os.uname().release}, {os.cpu_count()} CPUs; {', '.join(contenders.EVENTS)}; "
          f"medians of {options.rounds} rounds, with their range")
    with CgroupTree() as tree, units_that_wake(tree, range(100)) as units:
        for number in range(options.rounds):
            print(f"round {number + 1}", file=sys.stderr)
            for name, measure in parts.items():
                if name not in options.without and (name != "allocations" or number == 0):
                    measure(tree, units, options)
    report()


if __name__ == "__main__":
    main()
