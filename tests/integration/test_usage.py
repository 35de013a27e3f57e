"""CPU time, throttling, memory and pressure from cgroup files."""

import json
import os
import re
import tempfile
import time
from pathlib import Path

import pytest
from harness import IN_GUEST, NO_BPF, wait_for, workload
from harness.cgroups import LAYOUT, V1
from harness.kubernetes import Node
from harness.network import start_talker, talk

CPU = "cgmeter_cpu_seconds_total"
USAGE_ONLY = {name: {"enabled": False} for name in ("counters", "locks", "sched")}
MIB = 1 << 20
SLACK = 0.15 if IN_GUEST else 0.03


def oom_kills(agent, cgroup):
    answer = agent.ask("why", cgroup.path, "--since", "1h", "--format", "json").stdout
    return sum(event["count"] for event in json.loads(answer)["events"]
               if event["type"] == "oom_kill")


def test_cpu_time_includes_the_life_before_the_agent(cgroups, start_agent):
    unit = cgroups.container()
    earlier = unit.run(workload("burn"), "-c", 0.2)["cpu"]
    agent = start_agent(USAGE_ONLY)
    later = unit.run(workload("burn"), "-c", 0.3)["cpu"]

    assert agent.fresh().value(CPU, id=unit.path) == pytest.approx(earlier + later, abs=SLACK)


@pytest.mark.skipif(LAYOUT == "v1", reason="cgroup v1 does not tell when a cgroup empties")
def test_a_unit_that_lives_between_two_collections_is_read_as_it_empties(
        cgroups, prometheus, start_agent):
    agent = start_agent({**USAGE_ONLY, "interval": "1h", "push": [prometheus.write_url]})
    unit = cgroups.container()
    process = unit.spawn(workload("burn"), "-w", "-c", 0.1)
    process.stdout.readline()
    assert agent.ask("stat", "--duration", "1ms", unit.path).returncode == 0

    def reads():
        with open(f"/proc/{agent.process.pid}/task/{agent.process.pid}/io") as counts:
            return int(counts.read().split("syscr: ")[1].split()[0])

    print(file=process.stdin, flush=True)
    spent = json.loads(process.stdout.readline())["cpu"]
    before = reads()
    process.communicate()
    wait_for(lambda: reads() >= before + 4, "the agent to read the unit's files")
    unit.remove()
    agent.stop()

    assert prometheus.value(f'{CPU}{{id="{unit.path}"}}') == pytest.approx(spent, abs=SLACK)


@pytest.mark.skipif("memory" not in V1, reason="needs a v1 memory hierarchy")
def test_a_kill_is_an_event_though_the_cgroup_is_gone_before_it_is_read(cgroups, start_agent):
    def kill():
        assert unit.spawn(workload("burn"), "-m", 512, "-c", 0).wait() == -9

    unit = cgroups.container(["memory"])
    namesake = cgroups.make("elsewhere/" + os.path.basename(unit.path), ["memory"])
    unit.limit_memory(16 * MIB)
    kill()
    agent = start_agent({**USAGE_ONLY, "memory": False})
    agent.fresh()
    kill()
    agent.fresh()
    with agent.suspended():
        kill()
        unit.remove()
    agent.wait(lambda metrics: not metrics.select(id=unit.path), "the unit's end")

    assert (oom_kills(agent, unit), oom_kills(agent, namesake)) == (2, 0)


@pytest.mark.skipif(LAYOUT != "hybrid" or "memory" not in V1, reason="needs a hybrid host")
def test_a_kill_counts_once_when_a_services_memory_cgroup_is_made_anew(cgroups, start_agent):
    agent = start_agent({**USAGE_ONLY, "memory": False, "interval": "2s"})
    service = cgroups.make("cron.service", ["memory"])
    service.limit_memory(16 * MIB)
    assert service.spawn(workload("burn"), "-m", 512, "-c", 0).wait() == -9
    agent.fresh()
    wait_for(lambda: not Path(service.file("memory", "tasks")).read_text())
    os.rmdir(V1["memory"] + service.path)
    os.mkdir(V1["memory"] + service.path)
    # A cgroup that fills or empties is read at once.
    service.run(workload("burn"), "-c", 0)
    agent.fresh()
    agent.fresh()

    assert oom_kills(agent, service) == 1


def test_switched_on_by_a_reload_it_counts_from_the_reload(cgroups, prometheus, start_agent):
    config = {**USAGE_ONLY, "interval": "1h", "push": [prometheus.write_url]}
    unit = cgroups.container()
    unit.run(workload("burn"), "-c", 0.1)
    # A cgroup that fills or empties is read at once, which would hide a late first reading.
    assert unit.spawn(workload("burn"), "-w").stdout.readline()
    agent = start_agent({**config, "usage": {"enabled": False}})
    agent.write_config(config)
    agent.wait_log("config: reloaded")
    spent = unit.run(workload("burn"), "-c", 0.2)["cpu"]
    agent.stop()

    assert prometheus.value(f'{CPU}{{id="{unit.path}"}}') == pytest.approx(spent, abs=SLACK)


def test_throttling(cgroups, start_agent):
    agent = start_agent(USAGE_ONLY)
    limited, free = cgroups.container(["cpu"]), cgroups.container(["cpu"])
    limited.limit_cpu(10_000)
    free.run(workload("burn"), "-c", 0.05)
    truth = limited.run(workload("burn"), "-s", 1, cpus=[max(os.sched_getaffinity(0))])

    metrics = agent.fresh()
    throttled = metrics.value("cgmeter_cpu_throttled_seconds_total", id=limited.path)
    assert 0.3 * truth["wait"] <= throttled <= truth["wait"] + 0.3
    assert metrics.value("cgmeter_cpu_throttled_seconds_total", id=free.path) == 0


def test_memory_leaves_out_nested_units(cgroups, start_agent):
    agent = start_agent(USAGE_ONLY)
    outer = cgroups.make("web.service", ["memory"])
    own = cgroups.make("web.service/main", ["memory"])
    inner = cgroups.make("web.service/runc-app.scope", ["memory"])
    for cgroup, size in ((own, 32), (inner, 96)):
        assert cgroup.spawn(workload("burn"), "-w", "-m", size).stdout.readline() == "ready\n"

    metrics = agent.fresh()
    assert 31 * MIB <= metrics.value("cgmeter_memory_bytes", id=outer.path) <= 36 * MIB
    assert 95 * MIB <= metrics.value("cgmeter_memory_bytes", id=inner.path) <= 100 * MIB


def test_what_is_unknown_is_absent(cgroups, start_agent):
    unit = cgroups.container()
    metrics = start_agent(USAGE_ONLY).fresh()

    assert metrics.value(CPU, id=unit.path) == 0
    assert metrics.value("cgmeter_memory_bytes", id=unit.path) is None
    assert metrics.value("cgmeter_memory_bytes", id="other") is None
    if "cpu" in V1 and LAYOUT == "hybrid":
        assert metrics.value("cgmeter_cpu_throttled_seconds_total", id=unit.path) is None


@pytest.mark.skipif(LAYOUT == "v1" or not os.path.exists("/proc/pressure"), reason="needs PSI")
def test_pressure_agrees_with_the_kernels_file(cgroups, start_agent):
    agent = start_agent(USAGE_ONLY)
    unit = cgroups.container()
    # So that the stall comes after a first reading, and the unit is not read because it empties.
    unit.spawn("sleep", 600)
    before = agent.fresh().select("cgmeter_pressure_seconds_total", id=unit.path)
    assert {sample.labels["resource"] for sample in before} == {"cpu", "memory", "io"}
    for process in [unit.spawn(workload("burn"), "-s", 0.5, cpus=[0]) for _ in range(2)]:
        process.communicate()

    measured = agent.fresh().value("cgmeter_pressure_seconds_total", id=unit.path, resource="cpu")
    with open(f"{unit.dir}/cpu.pressure") as file:
        assert measured == pytest.approx(int(file.readline().split("total=")[1]) / 1e6, abs=0.01)
    assert measured > 0.2


def test_the_views_have_the_working_set_throttled_periods_and_traffic(cgroups, start_agent):
    unit = cgroups.named("web", ["cpu", "memory"])
    unit.limit_memory(128 * MIB)
    talker = start_talker(unit)
    assert unit.spawn(workload("burn"), "-w", "-m", 32).stdout.readline()
    unit.limit_cpu(2000, 20_000)
    agent = start_agent(USAGE_ONLY)
    agent.fresh()
    since = time.time()
    time.sleep(1)
    talk(talker, 40)
    unit.run(workload("burn"), "-s", 1)
    time.sleep(1)
    agent.fresh()

    def ask(command, *more):
        return agent.ask(command, unit.path, "--since", f"@{since:.3f}", *more).stdout

    wait_for(lambda: '"received_bytes": 40000' in ask("why", "--format", "json"), "the history")
    answer = json.loads(ask("why", "--format", "json"))
    assert 32 * MIB <= answer["working_set_bytes"] <= 36 * MIB
    assert answer["memory_limit_bytes"] == 128 * MIB
    assert answer["throttled_share"] > 0
    assert answer["sent_bytes"] == 40_000
    assert re.search(r"working set was 3\d\.\d MiB, 2\d\.\d% of its memory limit",
                     " ".join(ask("why").split()))
    assert re.search(r"WORKING SET +OF LIMIT +THROTTLED PERIODS +RECEIVED +SENT", ask("stat"))


@pytest.mark.host_only
def test_the_working_set_grows_while_the_memory_stays_at_its_limit(cgroups, start_agent):
    def working_set():
        answer = agent.ask("why", unit.path, "--duration", "1ms", "--format", "json")
        return json.loads(answer.stdout)["working_set_bytes"]

    unit = cgroups.container(["memory"])
    unit.limit_memory(100 * MIB)
    with tempfile.NamedTemporaryFile(dir="/var/tmp", prefix="cgmeter-test-") as file:
        unit.spawn("dd", "if=/dev/zero", f"of={file.name}", "bs=1M", "count=130", "conv=fsync",
                   "status=none").wait()
        agent = start_agent({**USAGE_ONLY, "interval": "1h"})
        assert working_set() < 20 * MIB
        assert unit.spawn(workload("burn"), "-w", "-m", 64).stdout.readline()

        assert 64 * MIB <= working_set() < 84 * MIB


@pytest.mark.host_only
def test_the_kubelets_limit_on_all_pods_is_not_a_containers(cgroups, start_agent, tmp_path):
    node = Node(tmp_path / "root", cgroups)
    cgroups.make("kubepods", ["memory"]).limit_memory(1024 * MIB)
    for name in "free", "limited":
        pod = node.pod("shop", name)
        pod.cgroup(controllers=["memory"])
        pod.link()
    cgroups.make(f"kubepods/besteffort/pod{pod.uid}", ["memory"]).limit_memory(64 * MIB)
    agent = start_agent(node.config)
    answers = [agent.ask("why", f"shop/{name}", "--duration", "1ms", "--format", "json").stdout
               for name in ("free", "limited")]

    assert [json.loads(text)["memory_limit_bytes"] for text in answers] == [None, 64 * MIB]


@pytest.mark.host_only
@pytest.mark.parametrize("wrapper", [(), NO_BPF], ids=["iterator", "files"])
def test_a_slices_limit_is_its_services_too(cgroups, start_agent, wrapper):
    cgroups.make("outer.slice", ["memory"]).limit_memory(96 * MIB)
    service = cgroups.make("outer.slice/outer-inner.slice/worker.service", ["memory"])
    service.limit_memory(128 * MIB)
    agent = start_agent(USAGE_ONLY, wrapper=wrapper)
    answer = agent.ask("why", service.path, "--duration", "1ms", "--format", "json")

    assert json.loads(answer.stdout)["memory_limit_bytes"] == 96 * MIB
