"""CPUs that are isolated or excluded get no event, interrupt or thread of the agent's."""

import json
import os
import re
import time
from pathlib import Path

import pytest
from harness import wait_for, workload
from harness.agent import cgmeter
from harness.cgroups import LAYOUT
from harness.counters import Sysfs, assert_pages, count, wait_counted

PAGES = 5000
pytestmark = pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0) or LAYOUT == "v1",
                                reason="needs CPUs 0 and 1, and cgroup v2")


def config_file(tmp_path, files, cpus):
    sysfs = Sysfs(tmp_path / "sys")
    for name, text in files.items():
        sysfs.write(f"devices/system/cpu/{name}", text)
    (tmp_path / "config.json").write_text(json.dumps({**sysfs.config, "cpus": cpus}))
    return tmp_path / "config.json"


@pytest.mark.host_only
@pytest.mark.parametrize("command", ["stat", "profile"])
@pytest.mark.parametrize("files, cpus, is_left_alone", [
    ({"isolated": "1"}, {}, True),
    ({"isolated": "", "nohz_full": "1"}, {}, True),
    ({"nohz_full": "(null)"}, {"exclude": "1,4000-4001"}, True),
    ({"isolated": "1"}, {"exclude_isolated": False}, False),
], ids=["isolated", "nohz_full", "listed", "wanted"])
def test_no_system_call_is_aimed_at_such_a_cpu(tmp_path, command, files, cpus, is_left_alone):
    trace = tmp_path / "trace"
    # LeakSanitizer does not work under ptrace.
    result = cgmeter(command, "-c", config_file(tmp_path, files, cpus), "--listen", "off",
                     "--duration", "200ms", errors="replace",
                     wrapper=["strace", "-f", "-o", trace, "-e", "trace=perf_event_open,bpf"],
                     env={"ASAN_OPTIONS": "detect_leaks=0"})
    calls = trace.read_text()
    events = set(re.findall(r"perf_event_open\(.*\}, -?\d+, (\d+), ", calls))
    visits = set(re.findall(r"BPF_F_TEST_RUN_ON_CPU, cpu=(\d+)", calls))

    assert result.returncode == 0, result.stderr
    for aimed_at in (events, visits) if command == "stat" else (events,):
        assert "0" in aimed_at and ("1" in aimed_at) != is_left_alone
    assert ("is isolated or in cpus.exclude" in result.stderr) == is_left_alone


def test_waits_there_have_culprits_and_the_missing_counters_are_said(cgroups, start_agent):
    agent = start_agent({"cpus": {"exclude": [1]}, "locks": False, "sched": {"cpu_budget": "off"},
                         "counters": {"groups": ["page-faults"]}}, wrapper=["taskset", "-c", "1"])
    counted, victim, hog = (cgroups.named(name) for name in ("counted", "victim", "hog"))
    wait_counted(agent, counted)
    counted.run(workload("steps"), f"touch={PAGES}", cpus=[0])
    victim.run(workload("steps"), f"touch={PAGES}", cpus=[1])
    for unit in victim, hog:
        unit.spawn(workload("burn"), cpus=[1])
    metrics = agent.wait(lambda m: m.total("cgmeter_blame_seconds_total", id=victim.path,
                                           culprit_id=hog.path) > 0.1, "the hog's name")

    assert_pages(count(agent.fresh(), counted), PAGES)
    assert count(metrics, victim) < PAGES / 10
    assert metrics.value("cgmeter_agent_problem", reason="cpu_excluded") == 1
    assert not metrics.select("cgmeter_agent_problem", reason="cpu_offline")
    assert "The counters leave out the CPUs" in agent.ask("stat", "--duration", "200ms").stdout
    for thread in Path(f"/proc/{agent.process.pid}/task").iterdir():
        assert 1 not in os.sched_getaffinity(int(thread.name))


@pytest.mark.host_only
@pytest.mark.alone
def test_a_hog_there_from_before_the_agent_is_named(cgroups, start_agent):
    victim, hog = cgroups.named("victim"), cgroups.named("hog")
    waiter = victim.spawn(workload("burn"), "-w", cpus=[1])
    waiter.stdout.readline()
    agent = start_agent({"cpus": {"exclude": [1]}, "sched": False})
    own_cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {0})
    try:
        process = hog.spawn("chrt", "--fifo", 99, workload("burn"), "-s", 5, cpus=[1])
        wait_for(lambda: int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0]) > 2e7)
        print(file=waiter.stdin, flush=True)
        agent.reload({"cpus": {"exclude": [1]}})
        time.sleep(0.3)
        process.kill()
    finally:
        os.sched_setaffinity(0, own_cpus)

    agent.wait(lambda m: m.total("cgmeter_blame_seconds_total", id=victim.path,
                                 culprit_id=hog.path) > 0.2, "the wait")


@pytest.mark.host_only
@pytest.mark.alone
@pytest.mark.parametrize("excluded, is_realtime", [([1], False), ([1], True), ([], True)],
                         ids=["excluded", "excluded and real-time", "real-time"])
def test_a_thread_that_starves_has_its_culprit_while_it_waits(cgroups, start_agent, excluded,
                                                              is_realtime):
    agent = start_agent({"cpus": {"exclude": excluded}})
    # The cpu controller may deny real-time threads.
    controllers = [] if is_realtime else ["cpu"]
    victim, hog = (cgroups.named(name, controllers) for name in ("victim", "hog"))
    if not is_realtime:
        victim.weigh(1)
        hog.weigh(10_000)
    own_cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {0})
    try:
        for unit, priority in (hog, 50), (victim, 10):
            process = unit.spawn(workload("burn"), "-w", "-s", 8, cpus=[0])
            process.stdout.readline()
            if is_realtime:
                os.sched_setscheduler(process.pid, os.SCHED_FIFO, os.sched_param(priority))
            os.sched_setaffinity(process.pid, {1})
            print(file=process.stdin, flush=True)
        agent.wait(lambda m: m.total("cgmeter_blame_seconds_total", id=victim.path,
                                     culprit_id=hog.path) > 0.5, "the hog's name")
        answer = json.loads(
            agent.ask("why", victim.path, "--duration", "1s", "--format", "json").stdout)
    finally:
        for process in cgroups.processes:
            process.kill()
        os.sched_setaffinity(0, own_cpus)

    assert answer["verdict"]["culprit_id"] == hog.path
    assert answer["verdict"]["seconds"] == pytest.approx(answer["duration_seconds"], rel=0.2)
    assert answer["cpu_waits"] <= 2 and not answer["unmeasured"]


@pytest.mark.parametrize("cpus, message", [
    ("0-4000", "every online CPU is isolated or in cpus.exclude"),
    ("3-1", "cpus.exclude: expected numbers of CPUs"),
])
def test_a_list_that_cannot_work_is_refused(tmp_path, cpus, message):
    result = cgmeter("check", "-c", config_file(tmp_path, {}, {"exclude": cpus}))

    assert result.returncode == 2 and message in result.stderr
