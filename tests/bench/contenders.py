"""The agent and its peers, each as a context in which it measures a set of units."""

import collections
import contextlib
import json
import os
import re
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from empty_programs import bpf
from harness import BUILD, wait_for
from harness.agent import WAIT_SOURCES, Agent
from harness.pushing import only
from harness.receiver import Receiver

EVENTS = ["msr/tsc/", "cpu-clock", "page-faults", "context-switches"]
if not Path("/sys/bus/event_source/devices/msr").exists():
    EVENTS[0] = "cpu-migrations"
BPF_ENABLE_STATS = 32
losses = collections.Counter()  # what the agents counted as lost


class Running:
    def __init__(self, pid, collections, warm_up=0, receiver=None):
        """warm_up: how many of its collections have costs that only a start has."""
        self.receiver = receiver
        self.proc, self.collections, self.warm_up = Path(f"/proc/{pid}"), collections, warm_up

    def cpu_ns(self):
        return sum(int(path.read_text().split()[0]) for path in self.proc.glob("task/*/schedstat"))

    def resident_mib(self):
        return int(re.search(r"VmRSS:\s+(\d+)", (self.proc / "status").read_text())[1]) / 1024

    def descriptors(self):
        """What the kernel says of each."""
        found = []
        for path in self.proc.glob("fdinfo/*"):
            with contextlib.suppress(OSError):
                found.append(dict(re.findall(r"^(\w+):\s+(\S+)$", path.read_text(), re.MULTILINE)))
        return found

    def maps_mib(self):
        sizes = {each["map_id"]: int(each["memlock"]) for each in self.descriptors()
                 if "map_id" in each}
        return sum(sizes.values()) / 2**20

    def programs(self):
        """Each BPF program's runs and nanoseconds, by name."""
        ours = {int(each["prog_id"]) for each in self.descriptors() if "prog_id" in each}
        listed = json.loads(subprocess.check_output(["/usr/sbin/bpftool", "-j", "prog"]))
        return {each["name"]: (each.get("run_cnt", 0), each.get("run_time_ns", 0))
                for each in listed if each["id"] in ours}

    def between_collections(self):
        """Returns half an interval after the next one, with their number."""
        count = self.collections()
        wait_for(lambda: self.collections() > count, "a collection")
        time.sleep(0.5)
        return count + 1


@contextlib.contextmanager
def bpf_timing():
    """The kernel times BPF programs for as long as this lasts."""
    fd = bpf(BPF_ENABLE_STATS, bytes(4))
    try:
        yield
    finally:
        os.close(fd)


@contextlib.contextmanager
def peer(*command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            yield process
            assert process.poll() is None, process.stderr.read()
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()


@contextlib.contextmanager
def perf_stat(program, units, *flags):
    cgroups = ",".join(f"^{re.escape(unit.path[1:])}$" if "." in unit.path else unit.path[1:]
                       for unit in units)
    # Of a group, --bpf-counters would count only the leader.
    events = ",".join(EVENTS) if "--bpf-counters" in flags else "{" + ",".join(EVENTS) + "}"
    with tempfile.NamedTemporaryFile("r") as output, \
            peer(program, "stat", "-x,", "-I", "1000", "-a", "-e", events,
                 "-o", output.name, *flags, "--for-each-cgroup", cgroups) as process:
        def counts():
            """{second: how many counts it has}"""
            text = Path(output.name).read_text()
            return collections.Counter(re.findall(r"^ *(\d+)\.\d+,\d", text, re.MULTILINE))

        wait_for(lambda: counts() or process.poll() is not None, "perf's first interval")
        assert counts(), process.stderr.read()
        yield Running(process.pid, lambda: len(counts()))
        assert statistics.median(counts().values()) == len(units) * len(EVENTS), counts()


@contextlib.contextmanager
def perf_lock(program):
    with peer(program, "lock", "contention", "-a", "-b") as process:
        running = Running(process.pid, None)
        wait_for(lambda: sum("link_id" in each for each in running.descriptors()) >= 2,
                 "perf's programs")
        yield running


@contextlib.contextmanager
def biolatency():
    with peer("/usr/sbin/biolatency") as process:
        running = Running(process.pid, None)
        wait_for(lambda: sum("link_id" in each for each in running.descriptors()) >= 2,
                 "biolatency's programs")
        yield running


@contextlib.contextmanager
def sleeps_only():
    """An agent whose programs on sleeps no other calls, so that the kernel times them apart."""
    config = {**dict.fromkeys(WAIT_SOURCES, {"cpu_budget": 0}), "sched": False, "counters": False}
    with tempfile.TemporaryDirectory() as directory:
        running = Agent(directory, {"interval": "1s", **config}).start()
        try:
            yield Running(running.process.pid, None)
        finally:
            running.stop()


@contextlib.contextmanager
def collection_io(body):
    """The reads and writes of a collection that pushes this request, without the agent's work."""
    with tempfile.TemporaryDirectory() as directory, Receiver() as receiver:
        Path(directory, "body").write_bytes(body)
        with peer(BUILD / "tests/bench/collection_io", directory, receiver.url,
                  f"{directory}/body") as process:
            yield Running(process.pid, lambda: len(receiver.accepted()), warm_up=10)


def check_the_work(running, sources, units):
    """An agent that left something out would look cheap."""
    metrics = running.metrics()
    states = {sample.labels["source"]: sample.labels["state"]
              for sample in metrics.select("cgmeter_agent_source_state")}
    assert all(states[name] == "active" for name in sources), running.log
    counts = collections.Counter(sample.labels["id"]
                                 for sample in metrics.select("container_perf_events_total"))
    assert all(counts[unit.path] == len(EVENTS) for unit in units), counts
    return {f"{sample.labels['source']}/{sample.labels['reason']}": sample.value
            for sample in metrics.select("cgmeter_agent_lost_total") if sample.value}


@contextlib.contextmanager
def agent(tree, units, everything, env=None, **settings):
    """With counters only, written to a file as perf's are, or with every default source and a push.

    The CPU budgets are off: a source that samples under the load would cost less.
    """
    config = {"interval": "1s", "cgroups": only(tree.path),
              "counters": {"groups": [EVENTS], "cpu_budget": "off"}}
    with tempfile.TemporaryDirectory() as directory, Receiver() as receiver:
        if everything:
            config.update(dict.fromkeys(WAIT_SOURCES, {"cpu_budget": 0}), push=[receiver.url])
        else:
            config.update(dict.fromkeys(WAIT_SOURCES, False), usage=False,
                          textfile=f"{directory}/out.prom")
        running = Agent(directory, {**config, **settings}, env=env).start()
        # A scrape would add to the cost, so the collections are counted by the clock.
        before = running.metrics().value("cgmeter_agent_collections_total")
        running.wait(lambda metrics: metrics.value("cgmeter_agent_collections_total") > before)
        phase = time.monotonic()
        try:
            yield Running(running.process.pid, lambda: int(time.monotonic() - phase), warm_up=10,
                          receiver=receiver)
            others = ["usage", *WAIT_SOURCES, "push"] if everything else ["textfile"]
            losses.update(check_the_work(running, ["counters", *others], units))
            assert receiver.accepted() or not everything
        finally:
            running.stop()
