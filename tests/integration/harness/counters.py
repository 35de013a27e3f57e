"""What the tests of the counters share."""

import os
import shutil

import pytest

from . import preloading, workload
from .cgroups import V2

EVENTS = "container_perf_events_total"
RATIO = "container_perf_events_scaling_ratio"
UNCORE = "container_perf_uncore_events_total"
STEPS = workload("steps")
PAGES = 20_000
CPUS = sorted(os.sched_getaffinity(0))

needs_v2 = pytest.mark.skipif(not V2, reason="the shared engine needs cgroup v2")
needs_two_cpus = pytest.mark.skipif(CPUS[:2] != [0, 1], reason="needs CPUs 0 and 1")
each_engine = pytest.mark.parametrize("engine", [pytest.param("shared", marks=needs_v2), "cgroup"])


class Sysfs:
    """Has the real list of CPUs, each in a socket of its own."""

    def __init__(self, root):
        self.root = root
        self.config = {"paths": {"sys": str(root)}}
        for cpu in 0, 1:
            self.write(f"devices/system/cpu/cpu{cpu}/topology/physical_package_id", cpu)
        for name in "online", "present", "possible":
            shutil.copy(f"/sys/devices/system/cpu/{name}", root / "devices/system/cpu")

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(f"{text}\n")

    def pmu(self, name, files):
        for path, text in {"type": 1, "format/event": "config:0-7", **files}.items():
            self.write(f"bus/event_source/devices/{name}/{path}", text)


def only_counters(more=None, **counters):
    """A configuration with no other source."""
    return {"usage": {"enabled": False}, "locks": {"enabled": False}, "sched": {"enabled": False},
            "counters": counters, **(more or {})}


def count(metrics, cgroup, event="page-faults", **labels):
    """None if there is no such series."""
    return metrics.value(EVENTS, id=cgroup.path, event=event, **labels)


def assert_pages(value, pages):
    assert value is not None and pages <= value <= 1.01 * pages


def with_fault(fault):
    """The environment for one of the faults in tests/faults/perf_faults.c."""
    return preloading("perf_faults", PERF_FAULT=fault)


def events_of(metrics, cgroup):
    return sorted(sample.labels["event"] for sample in metrics.select(EVENTS, id=cgroup.path))


def wait_counted(agent, *cgroups, event="page-faults"):
    """The cgroup engine counts only from when the agent has found a cgroup."""
    return agent.wait(lambda metrics: all(count(metrics, cgroup, event) is not None
                                          for cgroup in cgroups), f"a series of {event}")


def problems(metrics):
    """{subject: reason}"""
    return {sample.labels.get("subject"): sample.labels["reason"]
            for sample in metrics.select("cgmeter_agent_problem", source="counters")}


def lost(metrics, reason):
    return metrics.value("cgmeter_agent_lost_total", source="counters", reason=reason)


def ready(process):
    """Waits until `steps` has come to its next wait, spin or flow."""
    assert process.stdout.readline() == "ready\n"
    return process


def go_on(process):
    process.stdin.write("\n")
    process.stdin.flush()
    return process


def perf_descriptors(agent):
    folder = f"/proc/{agent.process.pid}/fd"
    found = 0
    for name in os.listdir(folder):
        try:
            found += os.readlink(f"{folder}/{name}") == "anon_inode:[perf_event]"
        except FileNotFoundError:
            pass
    return found
