"""A source that is over its CPU budget samples the unit that causes the load, and stays right."""

import contextlib
import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from harness import wait_for, workload
from harness.agent import WAIT_SOURCES
from harness.cgroups import LAYOUT, Cgroup
from harness.counters import PAGES, STEPS, assert_pages, count
from harness.locks import CONTENTIONS, URGENT, held_file, small_writer
from harness.terminal import Terminal

pytestmark = [pytest.mark.host_only, pytest.mark.alone,
              pytest.mark.skipif(LAYOUT == "v1" or not {0, 1} <= os.sched_getaffinity(0),
                                 reason="needs cgroup v2, and CPUs 0 and 1")]

BLAME = "cgmeter_blame_seconds_total"
SAMPLED = "cgmeter_agent_sampled_seconds_total"
PAUSED = "cgmeter_agent_paused_seconds_total"
LOCKS = Path("/proc/locks")
NOTE_SLOTS = 16384  # as in bpf/stalls_notes.bpf.h


def config(budget=0.02):
    return {**dict.fromkeys(WAIT_SOURCES, {"cpu_budget": budget}),
            "counters": {"cpu_budget": budget,
                         "groups": [["cpu-clock", "page-faults", "context-switches"]]}}


@pytest.fixture
def units(cgroups):
    """They outweigh the machine's other work, but do not starve it or the agent."""
    Cgroup(cgroups, cgroups.path, ["cpu"]).weigh(300)
    return lambda *names: [cgroups.named(name, ["cpu"]) for name in names]


def wait_sampling(agent, *sources):
    """On a large or a busy machine the default allows these storms, so it is lowered as needed."""
    budget = 0.02
    while True:
        deadline = time.monotonic() + 3
        while time.monotonic() < deadline:
            metrics = agent.fresh()
            if all(metrics.total(SAMPLED, source=name) for name in sources):
                return
        budget /= 2
        assert budget > 0.0005, agent.log
        agent.reload(config(budget))


def why(agent, unit, duration="1s"):
    result = agent.ask("why", unit.path, "--duration", duration, "--format", "json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def waited(metrics, unit, resource="cpu"):
    """The blame for a CPU has so many culprits that their series come and go."""
    if resource == "cpu":
        return metrics.total("cgmeter_runqueue_wait_seconds_sum", id=unit.path)
    return metrics.total(BLAME, id=unit.path, resource=resource)


def freeze(*units):
    """A frozen unit's figures stand still, so that two readers can be compared."""
    for unit in units:
        Path(unit.dir, "cgroup.freeze").write_text("1")
    for unit in units:
        wait_for(lambda: "frozen 1" in Path(unit.dir, "cgroup.events").read_text())


def schedstat(process):
    """Seconds on a CPU, seconds waiting for one, and turns, of all threads."""
    threads = [path.read_text().split()
               for path in Path(f"/proc/{process.pid}/task").glob("*/schedstat")]
    ran, queued, turns = (sum(map(int, column)) for column in zip(*threads))
    return ran / 1e9, queued / 1e9, turns


def test_a_storm_of_switches_leaves_waits_and_counters_right(units, start_agent, tmp_path):
    agent = start_agent(config())
    victim, hog, first, second, visitor = units("victim", "hog", "first", "second", "visitor")
    storm = [unit.spawn(workload("storm"), "yield", 1, cpus=[1]) for unit in (first, second)]
    wait_sampling(agent, "sched", "counters")
    hog.spawn(workload("burn"), cpus=[0])
    waiter = victim.spawn(workload("burn"), "-b", 2000, "-i", 1000, cpus=[0])
    visitor.run(STEPS, f"touch={PAGES}", cpus=[1])
    answers = [why(agent, unit) for unit in (victim, first, victim, first)]
    text = agent.ask("why", first.path, "--duration", "1s").stdout
    table = agent.ask("stat", first.path, "--duration", "1s").stdout
    with Terminal(tmp_path, "--listen", agent.listen, "--filter", victim.tree.path) as top:
        screen = top.shows(r"^first .* ~\d").string
    freeze(victim, first, second)
    metrics = agent.fresh()

    for answer, culprit in zip(answers, (hog, second) * 2):
        named = [cause["culprit_id"] for cause in answer["causes"]
                 if (cause["culprit_id"] or "").startswith(victim.tree.path)]
        assert named[0] == culprit.path, answer["summary"]
        assert answer["cpu_wait_is_estimate"] == (culprit is second), agent.log
        assert answer["counters_are_estimates"] == (culprit is second), agent.log
    assert re.search(r"~[\d.]+ m?s ", table) and re.search(r"~[\d.]+k", table), table
    assert "That is an estimate" in " ".join(text.split())
    assert re.search(r"^victim [^~\n]*$", screen, re.MULTILINE), screen
    assert metrics.total(PAUSED) == 0
    assert waited(metrics, victim) == pytest.approx(schedstat(waiter)[1], rel=0.05)
    assert_pages(count(metrics, visitor), PAGES)
    for unit, process in zip((first, second), storm):
        ran, queued, turns = schedstat(process)
        assert waited(metrics, unit) == pytest.approx(queued, rel=0.05)
        assert metrics.total("cgmeter_runqueue_wait_seconds_count", id=unit.path) == pytest.approx(
            turns, rel=0.15)
        assert count(metrics, unit, "context-switches") == pytest.approx(turns, rel=0.15)
        assert count(metrics, unit, "cpu-clock") == pytest.approx(ran * 1e9, rel=0.15)
    agent.wait_log("sched: every event is measured again")


def test_a_storm_that_is_spread_over_child_cgroups_is_sampled(cgroups, units, start_agent):
    """No one of them has enough switches."""
    [unit] = units("many")
    agent = start_agent(config())
    children = [cgroups.make(f"{Path(unit.path).name}/{number}") for number in range(1000)]
    crowd = unit.spawn(workload("crowd"), 2000, 0, cpus=[1])
    crowd.stdin.write("".join(f"{child.dir}\n" for child in children))
    crowd.stdin.close()
    crowd.stdout.readline()
    wait_sampling(agent, "counters")
    wait_for(lambda: why(agent, unit)["counters_are_estimates"], "sampled counters")
    freeze(unit)
    turns = sum(int(Path(f"/proc/{pid}/schedstat").read_text().split()[2]) for child in children
                for pid in Path(child.dir, "cgroup.procs").read_text().split())

    assert count(agent.fresh(), unit, "context-switches") == pytest.approx(turns, rel=0.15)


def test_turns_that_are_not_short_keep_their_counters_while_others_are_sampled(units, start_agent):
    agent = start_agent(config())
    server, *storm = units("server", "first", "second")
    for unit in storm:
        unit.spawn(workload("storm"), "yield", 1, cpus=[1])
    wait_sampling(agent, "counters")
    process = server.spawn(workload("burn"), "-b", 120, "-i", 10, cpus=[0])
    time.sleep(2)
    freeze(server)

    assert count(agent.fresh(), server, "context-switches") == pytest.approx(schedstat(process)[2],
                                                                             rel=0.05)


@pytest.mark.parametrize("resource", ["cpu", "file_lock"])
def test_a_source_that_pauses_counts_a_long_wait_only_while_it_runs(units, start_agent, tmp_path,
                                                                    resource):
    source = "sched" if resource == "cpu" else resource
    agent = start_agent({**config("off"), source: {"cpu_budget": "0.0001%"}})
    victim, culprit = units("victim", "culprit")
    if resource == "cpu":
        victim.weigh(1)
        culprit.weigh(10_000)
        for unit in culprit, victim:
            unit.spawn(workload("burn"), cpus=[1])
    else:
        for unit in culprit, victim:
            unit.spawn(workload("waiter"), "-l", tmp_path / "lock", "-u", 3600_000_000, "flock",
                       "sleep")
            wait_for(lambda: f":{(tmp_path / 'lock').stat().st_ino} " in LOCKS.read_text()
                     if (tmp_path / "lock").exists() else False)
    culprit.spawn(workload("burn"), "-b", 1, "-i", 1, cpus=[0])
    agent.wait(lambda m: m.value("cgmeter_agent_source_state", source=source, state="paused"))
    answer = why(agent, victim, "4s")
    [spot] = [spot for spot in answer["unmeasured"]
              if (spot["reason"], spot["resource"]) == ("paused", resource)]
    measured = answer["duration_seconds"] - spot["seconds"]

    assert measured < 2
    assert 0.3 * measured < answer[f"{resource}_wait_seconds"] < 1.5 * measured


def test_a_wait_of_more_turns_than_the_ring_holds_has_its_culprits(units, start_agent):
    agent = start_agent(config())
    victim, first, second = units("victim", "first", "second")
    for unit in first, second:
        unit.weigh(500)
        unit.spawn(workload("storm"), "yield", 1, cpus=[1])
    wait_sampling(agent, "sched")
    victim.spawn(workload("burn"), cpus=[1])
    metrics = agent.wait(lambda metrics: waited(metrics, victim) > 2, "waits")
    whole = waited(metrics, victim)

    assert metrics.total(BLAME, id=victim.path, cause="unknown") <= 0.05 * whole
    assert metrics.total(BLAME, id=victim.path, cause="self") <= 0.01 * whole
    for unit in first, second:
        assert metrics.total(BLAME, id=victim.path, culprit_id=unit.path) >= 0.2 * whole


def test_a_storm_of_locks_leaves_a_bystanders_wait_and_its_holder(units, start_agent):
    agent = start_agent(config())
    victim, holder, storm = units("victim", "holder", "storm")
    storm.spawn(workload("storm"), "pipe", 4, cpus=[0, 1])
    wait_sampling(agent, "locks")
    victim.weigh(10_000)
    with held_file(holder) as path:
        writer = small_writer(victim, path, 3, URGENT)
        answer = why(agent, victim)
        in_call = json.loads(writer.communicate()[0])["seconds_in_call"]
    metrics = agent.fresh()

    assert (answer["verdict"]["resource"], answer["verdict"]["culprit_id"]) == ("lock", holder.path)
    assert not answer["lock_wait_is_estimate"]
    assert metrics.total("cgmeter_lock_wait_seconds_total", id=victim.path) == pytest.approx(
        in_call, rel=0.05)
    assert metrics.total(PAUSED) == 0


@contextlib.contextmanager
def quick_disk():
    with tempfile.NamedTemporaryFile(dir="/dev/shm", prefix="cgmeter-test-") as file:
        file.truncate(16 << 20)
        device = subprocess.check_output(["losetup", "--find", "--show", file.name], text=True)
        try:
            yield device.strip()
        finally:
            subprocess.run(["losetup", "--detach", device.strip()], check=True)


def test_asynchronous_reads_wait_for_their_limit(cgroups, start_agent):
    reader = cgroups.container(["io"])
    with quick_disk() as disk:
        number = os.stat(disk).st_rdev
        reader.limit_reads(f"{os.major(number)}:{os.minor(number)}", 400)
        process = reader.spawn(workload("deep_reader"), 1000, disk)
        agent = start_agent(config("off"))
        agent.wait(lambda m: m.total("cgmeter_blame_seconds_total", id=reader.path, cause="quota"))
        answer = json.loads(
            agent.ask("why", reader.path, "--duration", "1s", "--format", "json").stdout)
        process.kill()
        process.wait()

    assert (answer["verdict"]["resource"], answer["verdict"]["cause"]) == ("io", "quota")
    assert answer["verdict"]["seconds"] == pytest.approx(answer["duration_seconds"], rel=0.3)
    assert answer["io_wait_max_seconds"] > 0.1


def test_thousands_of_requests_in_flight_are_counted(units, start_agent):
    agent = start_agent(config("off"))
    reader, rival = units("reader", "rival")
    with contextlib.ExitStack() as stack:
        disks = [stack.enter_context(quick_disk()) for _ in range(32)]
        # This slows the disks' workers, so that the requests pile up.
        hog = rival.spawn(*URGENT, workload("burn"), "-s", 2, cpus=[0])
        process = reader.spawn(*URGENT, workload("deep_reader"), 20, *disks, cpus=[1])
        size = int(process.communicate()[0])
        hog.kill()

    assert agent.fresh().total("cgmeter_io_bytes_total", id=reader.path) == pytest.approx(
        size, rel=0.003)


def test_threads_with_ids_of_one_slot_each_know_their_disk(units, start_agent):
    agent = start_agent(config("off"))
    readers = units("first", "second")
    with quick_disk() as disk:
        low = next(pid for pid in range(9000, 16000) if not any(
            os.path.exists(f"/proc/{each}") for each in (pid, pid + NOTE_SLOTS)))
        for cpu, unit in enumerate(readers):
            unit.spawn(workload("with_pid"), low + cpu * NOTE_SLOTS, workload("waiter"), "-f", disk,
                       "direct", cpus=[cpu])
        agent.wait(lambda m: all(waited(m, unit, "io") > 0.5 for unit in readers), "their waits")
        metrics = agent.fresh()
        for unit in readers:
            unit.remove()

    for unit in readers:
        unknown = metrics.total(BLAME, id=unit.path, resource="io", cause="unknown")
        assert unknown < 0.01 * waited(metrics, unit, "io")


@pytest.mark.parametrize("kind, source, resource", [
    ("pipe", "locks", "cpu"), ("mutex", "mutex", "mutex"), ("io", "io", "io"),
    ("packets", "interrupt", "cpu"), ("fork", None, "cpu")])
def test_an_agent_that_samples_agrees_with_one_that_does_not(units, start_agent, tmp_path, kind,
                                                             source, resource):
    agent, exact = start_agent(config()), start_agent(config("off"))
    storm, victim, holder = units("storm", "victim", "holder")
    with quick_disk() as disk:
        command = ([workload("waiter"), "-t", 4, "-f", disk, "direct"] if kind == "io"
                   else [workload("storm"), kind, 4])
        processes = [storm.spawn(*command, cpus=[0, 1])]
        if source:
            wait_sampling(agent, source)
        processes += [
            unit.spawn(workload("waiter"), "-l", tmp_path / "lock", "-u", held_us, "-p", 1000,
                       "flock", "sleep") for unit, held_us in ((holder, 20_000), (victim, 100))]
        verdict, of_storm = why(agent, victim)["verdict"], why(agent, storm)
        for process in processes:
            process.kill()
            process.wait()
    ours, truth = agent.fresh(), exact.fresh()

    assert (verdict["resource"], verdict["culprit_id"]) == ("file_lock", holder.path)
    assert ours.total(PAUSED) == 0, agent.log
    assert of_storm["requests_are_estimates"] == (kind == "io")
    if kind == "pipe":
        # These waits are so short that one agent's programs lengthen them for the other.
        assert ours.total(CONTENTIONS, id=storm.path) == pytest.approx(
            truth.total(CONTENTIONS, id=storm.path), rel=0.15)
    for unit, name, tolerance in (victim, "file_lock", 0.05), (storm, resource, 0.15):
        assert waited(truth, unit, name) > 0.05
        assert waited(ours, unit, name) == pytest.approx(waited(truth, unit, name), rel=tolerance)
