"""Threads that are stuck in a wait, and what `why` must say of them."""

import json
import sys
from pathlib import Path

import pytest

from . import IN_GUEST, wait_for
from .agent import WAIT_SOURCES

ALL = {"counters": False, **dict.fromkeys(WAIT_SOURCES, {"cpu_budget": "off"})}
# Each prints a line just before it sleeps for good.
HOLD = "import fcntl, sys; f = open(sys.argv[1], 'w'); {}; print(flush=True); input()"
WAIT = "import fcntl, sys; f = open(sys.argv[1], 'w'); print(flush=True); {}"
LOCKS = {"flock": "fcntl.flock(f, fcntl.LOCK_EX)", "fcntl": "fcntl.lockf(f, fcntl.LOCK_EX, 10)"}


def start_python(cgroup, code, *arguments):
    process = cgroup.spawn(sys.executable, "-I", "-S", "-c", code, *arguments)
    process.stdout.readline()
    return process


def state(process):
    return Path(f"/proc/{process.pid}/stat").read_text().rsplit(")")[-1].split()[0]


def start_lock_pair(cgroups, name, file):
    holder, waiter = cgroups.named(f"{name}-holder"), cgroups.named(f"{name}-waiter")
    start_python(holder, HOLD.format(LOCKS[name.split("-")[0]]), file)
    process = start_python(waiter, WAIT.format(LOCKS[name.split("-")[0]]), file)
    wait_for(lambda: state(process) == "S")
    return holder, waiter


def why(agent, cgroup):
    agent.fresh()
    result = agent.ask("why", cgroup.path, "--duration", "1s", "--format", "json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def assert_stuck(answer, resource, cause, culprit=None):
    """One thread has waited throughout, and that wait has not ended."""
    verdict = answer["verdict"]
    assert (verdict["resource"], verdict["cause"]) == (resource, cause), answer["summary"]
    assert verdict["culprit_id"] == (culprit and culprit.path)
    assert verdict["seconds"] == pytest.approx(answer["duration_seconds"],
                                               rel=0.4 if IN_GUEST else 0.2)
    assert answer[f"{resource}_waits"] == 0
    assert sum(cause["seconds"] for cause in answer["causes"]) < 1.05 * verdict["seconds"]
