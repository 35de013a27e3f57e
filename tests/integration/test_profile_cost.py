"""The profiler on a node with many CPUs, and whose time its parser's is."""

import contextlib
import os
import signal
import time
from pathlib import Path

import pytest
from harness import BUILD, wait_for, workload
from harness.counters import Sysfs, needs_two_cpus
from harness.perf_records import other_machine
from harness.profiles import Recording, build_leaves, children_of, pprof_texts, pushed_series

pytestmark = pytest.mark.host_only
LEAVES = workload("leaves")
SAMPLES, LOST = "cgmeter_agent_profile_samples_total", "cgmeter_agent_lost_total"
CPUS, FREQUENCY = 192, 99


def config(receiver, **more):
    return {"counters": False, "locks": False, "sched": False, "interval": "1s",
            "profile": {"enabled": True, "frequency": FREQUENCY},
            "push": [{"url": receiver.origin, "protocol": "pyroscope"}], **more}


def losses(metrics):
    return {sample.labels["reason"]: sample.value
            for sample in metrics.select(LOST, source="profile") if sample.value}


def names_of(receiver, container):
    return {text for request in receiver.accepted() for labels, raw in pushed_series(request.body)
            if labels.get("container") == container for text in pprof_texts(raw)}


@pytest.fixture
def large_agent(receiver, start_agent, tmp_path):
    """Has the events and rings of 192 CPUs, which are all as busy as CPU 0. It runs on CPU 1,
    without sanitizers."""
    sysfs = Sysfs(tmp_path / "sys")
    for name in "online", "present", "possible":
        sysfs.write(f"devices/system/cpu/{name}", f"0-{CPUS - 1}")

    def start():
        agent = start_agent(config(receiver, **sysfs.config), env=other_machine(PERF_ON_CPU=0),
                            wrapper=["taskset", "-c", 1, "chrt", "--fifo", 1],
                            program=BUILD / "cgmeter")
        rings = Path(f"/proc/{agent.process.pid}/maps").read_text().count("[perf_event]")
        assert rings == 2 * CPUS
        return agent
    return start


def samples_after(agent, count):
    wanted = agent.metrics().total(SAMPLES) + count
    return agent.wait(lambda metrics: metrics.total(SAMPLES) > wanted, "samples")


def hold_up_often(agent):
    """Each time for longer than the rings go unread, and far less than they hold. Some of the
    stops come while a backlog is being worked off."""
    for turn in range(100):
        with agent.suspended():
            time.sleep(0.015)
        time.sleep(0.0005 if turn % 5 else 0.03)


@needs_two_cpus
@pytest.mark.alone
def test_192_busy_cpus_lose_nothing_and_one_loss_stays_one(cgroups, receiver, large_agent):
    assert cgroups.named("crowd").spawn(workload("sleepers"), 10_000).stdout.readline()
    # Its main thread's stack is deep enough to fill each copy.
    busy = cgroups.named("busy", ["cpu"]).spawn(LEAVES, "deep", 1000, cpus=[0])
    cgroups.outweigh_the_rest()
    agent = large_agent()
    assert not losses(samples_after(agent, CPUS * FREQUENCY))
    hold_up_often(agent)
    assert not losses(samples_after(agent, CPUS * FREQUENCY))

    # The record of this program's start is lost, so only a scan of all threads can name it.
    with agent.suspended():
        cgroups.named("storm").spawn(workload("sleepers"), 5000, cpus=[1]).stdout.readline()
        late = cgroups.named("late", ["cpu"]).spawn(LEAVES, "mangled", 1000, cpus=[1])
        wait_for(lambda: os.readlink(f"/proc/{late.pid}/exe") == LEAVES, "its start")
        os.sched_setaffinity(late.pid, [0])
        time.sleep(0.5)
    agent.fresh()
    # The kernel tells of a loss only with that ring's next record.
    for cpu in 0, 1:
        cgroups.named(f"next{cpu}").spawn("true", cpus=[cpu]).wait()
    first = losses(agent.fresh())
    assert first["ring_full"] > 0
    wait_for(lambda: "shop::cart::sum" in names_of(receiver, "late"), "the scan")
    assert losses(samples_after(agent, CPUS * FREQUENCY)) == first
    assert busy.poll() is None


def test_the_parser_is_no_part_of_the_container_that_runs_the_command(cgroups, tmp_path):
    """As under `kubectl exec`. A parser that ends leaves its last samples in the rings."""
    unit = cgroups.named("app")
    programs = [build_leaves(tmp_path / f"app{number}", "-g", "-static", f"-Dmiddle=m{number}")
                for number in range(4)]
    inside = [workload("enter"), "", *unit.dirs, "--"]
    with Recording(tmp_path / "cpu.folded", frequency=4999, wrapper=inside) as made:
        for program in programs:
            unit.run(program, "split", 0.05)
            parser = made.parser()
            os.kill(int(parser.name), signal.SIGKILL)
            unit.run(program, "kernel", 0.05)
            wait_for(lambda: not parser.exists(), "the parser's end")
    assert made.stacks("cgmeter").having("cgmeter-parser") > 0
    threads = {stack.split(";")[0] for stack in made.stacks("app")}
    assert threads <= {"enter", *(program.name for program in programs)}


def cpu_seconds(pid, thread=""):
    """Of the threads with that in their name. 0 once the process has ended."""
    with contextlib.suppress(OSError):
        return sum(int((task / "schedstat").read_text().split()[0]) / 1e9
                   for task in Path(f"/proc/{pid}/task").iterdir()
                   if thread in (task / "comm").read_text())
    return 0


def test_the_agents_own_cpu_time_includes_the_parsers(cgroups, receiver, start_agent):
    agent = start_agent(config(receiver), args=["--stats"])
    cgroups.named("busy").run(LEAVES, "split", 0.3)
    wait_for(lambda: "heavy" in names_of(receiver, "busy"), "a profile")
    parser = wait_for(lambda: sum(map(cpu_seconds, children_of(agent.process.pid))), "a parser")
    agent.wait(lambda metrics: metrics.total("cgmeter_agent_cpu_seconds_total", source="profile")
               > cpu_seconds(agent.process.pid, "profile") + 0.8 * parser, "the parser's time")
