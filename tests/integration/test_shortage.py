"""What the agent does and says when it lacks descriptors or permission."""

import errno
import os
import resource
import socket
from pathlib import Path

import pytest
from harness import BUILD, wait_for, workload
from harness.agent import WAIT_SOURCES, cgmeter
from harness.profiles import pushed_series
from harness.pushing import collections_in, push_config, wait_complete

pytestmark = pytest.mark.host_only

PROBLEM = "cgmeter_agent_problem"
# The sanitizers need descriptors of their own.
PLAIN = BUILD / "cgmeter"
SOURCES = {name: True for name in ("counters", "locks", "sched")}


def lowest_free_descriptor(agent):
    """The lowest of several looks, between which connections and files come and go."""
    def look():
        agent.fresh()
        taken = {int(name) for name in os.listdir(f"/proc/{agent.process.pid}/fd")}
        return min(set(range(len(taken) + 1)) - taken)
    return min(look() for _ in range(3))


def set_limit(agent, count):
    """The soft limit only, since raising a hard one takes a capability."""
    _, hard = resource.prlimit(agent.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(agent.process.pid, resource.RLIMIT_NOFILE, (count or hard, hard))


def http_thread_switches(agent):
    """(times that it slept, CPU ticks)"""
    for task in Path(f"/proc/{agent.process.pid}/task").iterdir():
        if (task / "comm").read_text() == "cgmeter-http\n":
            fields = (task / "stat").read_text().split()
            sleeps = (task / "status").read_text().split("\nvoluntary_ctxt_switches:")[1].split()[0]
            return int(sleeps), int(fields[13]) + int(fields[14])


def test_a_tight_limit_costs_a_source_and_no_push(receiver, start_agent):
    config = push_config(receiver.url, **SOURCES)
    roomy = start_agent({**config, "push": []}, program=PLAIN)
    count = lowest_free_descriptor(roomy)
    roomy.stop()
    agent = start_agent(config, program=PLAIN, wrapper=["prlimit", f"--nofile={count}"])

    wait_complete(agent, lambda: collections_in(receiver.accepted(3)))
    assert agent.fresh().select(PROBLEM, subject=None, reason="no_descriptors")
    assert f"too few file descriptors are left under the limit of {count}" in agent.log


def test_with_none_left_probes_are_answered_and_the_cause_is_named(receiver, start_agent):
    receiver.fault = lambda handler, request: handler.answer(request, 204,
                                                             headers={"Connection": "close"})
    agent = start_agent(push_config(receiver.url, spool="off"), program=PLAIN)
    set_limit(agent, lowest_free_descriptor(agent) - 1)
    agent.wait_log("may fail: too few file descriptors")

    with socket.create_connection(("127.0.0.1", agent.port)):
        assert agent.get("/healthz") == (200, "ok\n")
    agent.wait(lambda metrics: metrics.select(PROBLEM, subject="descriptors"))
    set_limit(agent, None)
    agent.wait(lambda metrics: not metrics.select(PROBLEM, reason="no_descriptors"))
    wait_complete(agent, lambda: collections_in(receiver.accepted()))


@pytest.mark.parametrize("more", [{}, {"spool": "off"}], ids=["spool", "connection"])
def test_a_push_that_lacks_a_descriptor_does_not_blame_the_backend(more, receiver, start_agent):
    receiver.fault = lambda handler, request: handler.answer(request, 204,
                                                             headers={"Connection": "close"})
    agent = start_agent(push_config(receiver.url, **more), program=PLAIN)
    set_limit(agent, lowest_free_descriptor(agent) - 1)
    agent.wait_log("LimitNOFILE= for a service); keeping the data")
    agent.wait(lambda metrics: metrics.select(PROBLEM, source="push", reason="no_descriptors"))
    set_limit(agent, None)
    wait_complete(agent, lambda: collections_in(receiver.accepted()))


def test_a_client_that_cannot_be_accepted_makes_nothing_spin(receiver, start_agent):
    agent = start_agent(push_config(), program=PLAIN)
    set_limit(agent, 3)
    with socket.create_connection(("127.0.0.1", agent.port)) as client:
        client.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        sleeps, ticks = http_thread_switches(agent)
        wait_for(lambda: http_thread_switches(agent)[0] > sleeps + 10, "the thread to sleep")
        assert http_thread_switches(agent)[1] - ticks < 10

        set_limit(agent, None)
        assert b" 200 " in client.recv(100)


def test_a_source_that_lacked_descriptors_starts_by_itself(start_agent):
    agent = start_agent(push_config(), program=PLAIN)
    set_limit(agent, lowest_free_descriptor(agent) + 20)
    agent.reload(push_config(**SOURCES))
    agent.wait(lambda metrics: metrics.select(PROBLEM, source="locks", reason="no_descriptors"))
    set_limit(agent, None)

    metrics = agent.wait(lambda metrics: all(
        metrics.value("cgmeter_agent_source_up", source=name) for name in SOURCES))
    assert not metrics.select(PROBLEM, subject=None)


def test_so_does_a_destination_that_a_reload_adds(receiver, start_agent):
    # A new file of the history would take the descriptors that are left for a scrape.
    agent = start_agent(push_config(history=False), program=PLAIN)
    set_limit(agent, lowest_free_descriptor(agent) + 2)
    # Each needs one descriptor. One alone would fit if curl happened to do without its two.
    agent.reload(push_config(*(f"{receiver.url}{number}" for number in range(4)), history=False))
    agent.wait(lambda metrics: metrics.select(PROBLEM, subject="reload"))
    assert "reload: cannot start a push: too few file descriptors" in agent.log
    set_limit(agent, None)

    assert receiver.accepted(1)
    agent.wait(lambda metrics: not metrics.select(PROBLEM, subject="reload"))


def test_so_do_off_cpu_profiles(receiver, start_agent, cgroups):
    def pushed():
        return {(labels["__name__"], labels.get("container")) for request in receiver.accepted()
                for labels, _ in pushed_series(request.body)}

    config = {"counters": False, **dict.fromkeys(WAIT_SOURCES, False),
              "push": [{"url": receiver.origin, "protocol": "pyroscope"}]}
    agent = start_agent(config, program=PLAIN)
    set_limit(agent, lowest_free_descriptor(agent) + 8)
    agent.reload({**config, "blocked": True, "profile": {"enabled": True, "off_cpu": True}})
    agent.wait(lambda metrics: metrics.select(PROBLEM, source="profile"))
    set_limit(agent, None)

    cgroups.named("forker").spawn(workload("waiter"), "-u", 30_000, "vfork")
    wait_for(lambda: ("off_cpu", "forker") in pushed(), pushed)
    assert not agent.fresh().select(PROBLEM, subject="off_cpu")


def test_no_limit_is_blamed_on_anything_else():
    for count in range(4, 100, 4):
        result = cgmeter("check", "--listen", "off", program=PLAIN,
                         wrapper=["prlimit", f"--nofile={count}"])
        failures = [line for line in result.stdout.splitlines()
                    if line.split()[1] in ("unavailable", "problem") and "PMU" not in line]
        assert failures or count > 60
        assert [line for line in failures if "file descriptors" not in line] == [], count


@pytest.mark.parametrize("code", [errno.EPERM, errno.ENOSYS])
def test_seccomp_is_named(code, start_agent):
    """Docker's profile answers EPERM, and CRI-O's ENOSYS."""
    agent = start_agent(wrapper=[workload("deny"), code, "bpf"])
    assert agent.metrics().select(PROBLEM, source="sched", reason="no_permission")
    assert "sched: unavailable: no permission to load BPF programs: a seccomp" in agent.log

    result = cgmeter("profile", "--format", "folded",
                     wrapper=[workload("deny"), code, "perf_event_open"])
    assert "a seccomp profile forbids perf_event_open()" in result.stderr


def test_a_user_namespace_is_named():
    result = cgmeter("check", "--listen", "off", wrapper=["unshare", "--map-root-user"])
    assert "BPF programs: the agent is in a user namespace" in result.stdout
