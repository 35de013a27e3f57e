"""`why`, as a person uses it. tests/unit/test_incidents.c has more, from recordings."""

import json
import os
import re
import subprocess
import tempfile
import time

import pytest
from harness import wait_for, workload
from harness.agent import cgmeter

pytestmark = pytest.mark.host_only

CPU = max(os.sched_getaffinity(0))
AT_ITS_LIMIT = "limited waits for a CPU because of its CPU limit of 0.04 CPUs."


@pytest.fixture
def noisy(cgroups):
    """A victim, and a hog that outweighs whatever else runs on this machine."""
    cgroups.outweigh_the_rest()
    for name, weight in (("victim", 2500), ("hog", 10_000)):
        unit = cgroups.named(name, ["cpu"])
        unit.weigh(weight)
        unit.spawn(workload("burn"), cpus=[CPU])


def why(agent, unit):
    result = agent.ask("why", unit, "--duration", "1s", "--format", "json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_why_names_the_neighbour(noisy, start_agent):
    agent = start_agent()
    answer = why(agent, "victim")
    assert (answer["verdict"]["cause"], answer["verdict"]["culprit"]) == ("neighbour", "hog")
    assert sum(cause["seconds"] for cause in answer["causes"] if cause["resource"] == "cpu") == \
        pytest.approx(answer["cpu_wait_seconds"], rel=0.02)

    text = cgmeter("why", "victim", "--duration", "1s", "--listen", "off").stdout
    assert text.startswith("victim waits for a CPU because of neighbour hog.\n")
    assert re.search(r"^  CPU +neighbour hog +[#█]{10,} ", text, re.M)
    assert "What to try: Raise this unit's CPU weight" in text
    assert max(map(len, text.splitlines())) <= 80


def test_an_nspawn_container_is_one_unit_and_a_neighbour(cgroups, start_agent):
    box = "machine.slice/systemd-nspawn@box.service"
    cgroups.outweigh_the_rest()
    victim = cgroups.named("victim", ["cpu"])
    victim.weigh(2500)
    victim.spawn(workload("burn"), cpus=[CPU])
    inner = cgroups.make(f"{box}/payload/system.slice/nginx.service", ["cpu"])
    cgroups.make("machine.slice", ["cpu"]).weigh(10_000)
    inner.spawn(workload("burn"), cpus=[CPU])
    cgroups.make(f"{box}/supervisor")
    agent = start_agent()

    verdict = why(agent, "victim")["verdict"]
    assert (verdict["cause"], verdict["culprit"]) == ("neighbour", "box")
    assert why(agent, f"{cgroups.path}/machine.slice")["ids"] == [f"{cgroups.path}/{box}"]


def test_why_names_the_limit_and_the_own_threads(cgroups, start_agent):
    limited, crowded = cgroups.named("limited", ["cpu"]), cgroups.named("crowded", ["cpu"])
    cgroups.outweigh_the_rest()
    limited.limit_cpu(2_000, 50_000)
    limited.weigh(10_000)
    limited.spawn(workload("burn"))
    crowded.weigh(10_000)
    for _ in range(3):
        crowded.spawn(workload("burn"), cpus=[CPU])
    agent = start_agent()

    assert why(agent, "limited")["summary"].startswith(AT_ITS_LIMIT)
    assert why(agent, "crowded")["verdict"]["cause"] == "self"


def test_why_names_the_cgroup_whose_cpu_limit_was_reached(cgroups, start_agent):
    """The siblings use up the slice's limit. Lower ones were reached only before they came."""
    cgroups.make("batch.slice", ["cpu"]).limit_cpu(5_000, 50_000)
    cgroups.make("batch.slice/job0.slice", ["cpu"]).limit_cpu(70_000, 1_000_000)
    cgroups.outweigh_the_rest()
    for number in range(6):
        unit = cgroups.make(f"batch.slice/job{number}.slice/runc-job{number}.scope", ["cpu"])
        unit.limit_cpu(60_000, 1_000_000)
        unit.spawn(workload("burn"), cpus=[CPU])
        if number == 0:
            wait_for(unit.throttled, "its own limit")
    agent = start_agent()
    agent.fresh()
    result = agent.ask("why", "job0", "--duration", "2s", "--format", "json")
    answer = json.loads(result.stdout)

    assert answer["summary"].startswith(
        "job0 waits for a CPU because of the CPU limit of 0.1 CPUs on batch.slice.")
    assert "those who share it" in answer["advice"]


@pytest.mark.alone
def test_why_names_the_cgroup_whose_memory_limit_was_reached(cgroups, start_agent):
    """A sibling has filled most of the slice's limit, though it is the higher one."""
    cgroups.outweigh_the_rest()
    cgroups.make("batch.slice", ["memory"]).limit_memory(128 << 20)
    filler, reader = (cgroups.make(f"batch.slice/runc-{name}.scope", ["cpu", "memory"])
                      for name in ("filler", "reader"))
    reader.limit_memory(96 << 20)
    assert filler.spawn(workload("burn"), "-w", "-m", 100).stdout.readline()
    with tempfile.NamedTemporaryFile(dir="/var/tmp", prefix="cgmeter-test-") as file:
        subprocess.run(["dd", "if=/dev/zero", f"of={file.name}", "bs=1M", "count=64",
                        "oflag=direct", "status=none"], check=True)
        reader.spawn("sh", "-c", f"while cat {file.name}; do :; done >/dev/null")
        agent = start_agent()
        agent.fresh()
        summary = why(agent, "reader")["summary"]

    assert "because of the memory limit of 128 MiB on batch.slice." in summary


@pytest.mark.skipif(not os.path.exists("/proc/pressure"), reason="needs PSI")
def test_why_sees_a_unit_that_starves_throughout(cgroups, start_agent):
    agent = start_agent()
    starved, hog = cgroups.named("starved", ["cpu"]), cgroups.named("hog", ["cpu"])
    burner = starved.spawn(workload("burn"), "-w", cpus=[CPU])
    burner.stdout.readline()
    starved.weigh(1)
    hog.weigh(10_000)
    hog.spawn(workload("burn"), cpus=[CPU])
    print(file=burner.stdin, flush=True)
    verdict = why(agent, "starved")["verdict"]
    hog.remove()

    assert verdict["resource"] == "cpu"


def test_why_names_the_holder_of_a_lock(cgroups, start_agent, tmp_path):
    path = f"/dev/shm{cgroups.path}"
    try:
        for name, size in (("big", 64 << 20), ("small", 1)):
            cgroups.named(name).spawn(workload("pwriter"), path, size, 60, 200, cpus=[CPU])
        answer = why(start_agent(), "small")
    finally:
        os.unlink(path)

    [holder, *_] = [cause for cause in answer["causes"] if cause["resource"] == "lock"]
    assert holder["culprit"] == "big"
    assert "write" in answer["top_lock_caller"]["caller"]


def test_why_says_when_nothing_is_wrong_and_when_it_cannot_tell(cgroups, start_agent):
    sleeper = cgroups.named("idle").spawn(workload("burn"), "-w")
    sleeper.stdout.readline()
    cgroups.named("vacant")
    agent = start_agent()
    assert why(agent, "vacant")["summary"].startswith("vacant has no processes.")
    answer = why(agent, "idle")
    assert answer["verdict"] is None and answer["events"] == []
    # Other work on the node can make the sources lose waits or pause.
    assert answer["summary"].startswith("Nothing is wrong with idle") != bool(answer["unmeasured"])
    assert {spot["reason"] for spot in answer["unmeasured"]} <= {"lost", "paused", "unavailable"}
    assert " it did not run." in agent.ask("why", "idle", "--duration", "1ms").stdout

    blind = start_agent({"sched": {"enabled": False}, "locks": {"enabled": False}})
    assert why(blind, "idle")["summary"].startswith(
        "Cannot tell what idle waits for: CPU, lock, I/O, memory,")


def test_without_sched_why_goes_by_the_cgroups_files(cgroups, noisy, start_agent):
    limited = cgroups.named("limited", ["cpu"])
    limited.limit_cpu(2_000, 50_000)
    limited.weigh(10_000)
    limited.spawn(workload("burn"))
    agent = start_agent({"sched": {"enabled": False}})

    assert why(agent, "limited")["summary"].startswith(AT_ITS_LIMIT + " But CPU, I/O, memory,")
    if os.path.exists("/proc/pressure"):
        answer = why(agent, "victim")
        assert answer["summary"].startswith("victim waits for a CPU, and the cause is unknown.")
        assert answer["verdict"]["stand_in"] and answer["cpu_wait_seconds"] is None
        assert "sched" in answer["advice"]


def test_a_unit_goes_by_several_names(cgroups, start_agent):
    first, second = (cgroups.make(f"docker/abcdef{digit * 58}") for digit in "12")
    agent = start_agent()

    def ask(name):
        return agent.ask("why", name, "--duration", "1ms", "--format", "json")

    for name in ("abcdef1", first.path, first.dir + "/"):
        assert json.loads(ask(name).stdout)["ids"] == [first.path]
    assert json.loads(ask(cgroups.path).stdout)["ids"] == [first.path, second.path]
    for name, message in (("abcdef", "fits 2 units"), ("nobody", 'no unit "nobody"')):
        assert ask(name).returncode == 1 and message in ask(name).stderr


def test_with_an_agent_running_the_commands_load_no_programs(noisy, start_agent):
    agent = start_agent()
    powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    result = agent.ask("why", "victim", "--duration", "500ms", wrapper=powerless)

    assert "neighbour hog" in result.stdout and result.stderr == ""


def test_units_that_have_ended_are_found_in_the_past(cgroups, start_agent):
    agent = start_agent()
    cgroups.outweigh_the_rest()
    since = f"@{time.time():.3f}"
    for _ in range(2):
        victim, hog = (cgroups.named(name, ["cpu"]) for name in ("victim", "hog"))
        victim.weigh(2500)
        hog.weigh(10_000)
        hog.spawn(workload("burn"), cpus=[CPU])
        victim.run(workload("burn"), "-s", 1, cpus=[CPU])
        for unit in victim, hog:
            unit.remove()
        agent.fresh()

    def ask(*arguments):
        result = agent.ask("why", *arguments, "--format", "json")
        return json.loads(result.stdout) if result.returncode == 0 else None

    def has_ended_twice():
        answer = ask("victim", "--since", since)
        ends = [event["count"] for event in answer["events"] if event["type"] == "ended"] \
            if answer else []
        return answer if ends == [2] else None

    answer = wait_for(has_ended_twice, "both runs in the history")
    assert answer["verdict"]["culprit"] == "hog"
    assert answer["since"] <= answer["trouble"]["began"] < answer["trouble"]["ended"]

    covered = ["--since", f"@{answer['since']}", "--until", f"@{answer['until']}"]
    again = ask("victim", *covered)
    for key in ("since", "until", "duration_seconds", "cpu_wait_seconds", "cpu_wait_max_seconds"):
        assert again[key] == answer[key]
    [found] = [one for one in ask(*covered)["victims"] if one["ids"] == [victim.path]]
    assert found["verdict"]["culprit_id"] == hog.path


def test_why_alone_triages_the_node_and_dates_the_trouble(cgroups, start_agent):
    agent = start_agent()
    cgroups.outweigh_the_rest()
    victim, hog = (cgroups.named(name, ["cpu"]) for name in ("victim", "hog"))
    victim.weigh(2500)
    hog.weigh(10_000)
    victim.spawn(workload("burn"), cpus=[CPU])
    why(agent, victim.path)
    before = time.time()
    hog.spawn(workload("burn"), cpus=[CPU])
    # On its way into its cgroup it is starved by the victim.
    agent.wait(lambda metrics: metrics.total("cgmeter_blame_seconds_total", id=victim.path,
                                             culprit_id=hog.path) > 0.1)
    under_way = why(agent, victim.path)["until"]

    node = json.loads(agent.ask("why", "--duration", "1s", "--format", "json").stdout)
    [found] = [one for one in node["victims"] if one["ids"] == [victim.path]]
    assert found["verdict"]["culprit_id"] == hog.path
    assert before - 1 <= found["trouble"]["began"] < under_way and found["trouble"]["goes_on"]
