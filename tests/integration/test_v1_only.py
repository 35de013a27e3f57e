"""Containers that have v1 cgroups only, on a hybrid host."""

import json
import os
import secrets
from pathlib import Path

import pytest
from harness import IN_GUEST, NO_BPF, workload
from harness.cgroups import LAYOUT, V1
from harness.kubernetes import Node
from harness.locks import held_file, small_writer

pytestmark = pytest.mark.skipif(LAYOUT != "hybrid" or "cpuacct" not in V1,
                                reason="needs a hybrid host")

CPU = "cgmeter_cpu_seconds_total"
CADVISOR_CPU = "container_cpu_usage_seconds_total"
BLAME = "cgmeter_blame_seconds_total"
PROBLEM = "cgmeter_agent_problem"
USAGE_ONLY = {"counters": False, "locks": False, "sched": False}
LAST_CPU = max(os.sched_getaffinity(0))
# What starting a workload costs the service, before the workload has joined its v1 cgroups.
START_SECONDS = 0.3 if IN_GUEST else 0.03


@pytest.fixture
def service(cgroups):
    return cgroups.make("system.slice/containerd.service")


def container_of(service, relative=None, controllers=("cpu", "memory")):
    """Its tasks are in the service's v2 cgroup."""
    container = service.tree.make(relative or f"docker/{secrets.token_hex(32)}",
                                  [name for name in controllers if name in V1], v1_only=True)
    container.dirs.insert(0, service.dir)
    return container


def remove(container, service):
    container.dirs.remove(service.dir)
    container.remove()


def burn_and_stay(container, seconds):
    """The container keeps a task afterwards."""
    container.spawn(workload("pause"))
    return container.run(workload("burn"), "-c", seconds)["cpu"]


@pytest.mark.host_only
@pytest.mark.parametrize("wrapper", [(), NO_BPF], ids=["BPF", "inotify"])
def test_usage_is_the_containers_and_not_the_services(service, start_agent, wrapper):
    early = container_of(service)
    past = burn_and_stay(early, 0.2)
    agent = start_agent(USAGE_ONLY, wrapper=wrapper)
    late = container_of(service, "slurm/uid_7/job_42")
    step = container_of(service, "slurm/uid_7/job_42/step_0")
    spent = [burn_and_stay(early, 0.2), burn_and_stay(step, 0.2)]
    own = service.run(workload("burn"), "-c", 0.1)["cpu"]

    metrics = agent.fresh()
    assert metrics.value(CPU, id=early.path) == pytest.approx(past + spent[0], abs=0.04)
    assert metrics.value(CPU, id=late.path) == pytest.approx(spent[1], abs=0.04)
    assert metrics.value(CPU, id=service.path) == pytest.approx(own, abs=0.05)
    assert metrics.value("cgmeter_memory_bytes", id=early.path) > 0
    assert metrics.select(PROBLEM, source="discovery", reason="v1_only")
    assert "so their pressure" in agent.log
    assert not metrics.select(PROBLEM, reason="counted_twice")

    remove(early, service)
    agent.wait(lambda m: not m.select(id=early.path), "the container's series to end")


@pytest.mark.host_only
def test_a_short_jobs_time_is_whole_and_counted_once(service, start_agent):
    agent = start_agent({**USAGE_ONLY, "cadvisor": True, "interval": "2s"})
    known = container_of(service)
    known.spawn(workload("pause"))
    agent.fresh()
    before = agent.fresh().value(CPU, id=service.path)
    spent = {}
    with agent.suspended():
        unseen = container_of(service)
        for job in (known, unseen):
            job.run(workload("burn"), "-c", 0.5)
            spent[job] = int(Path(job.file("cpuacct", "cpuacct.usage")).read_text()) / 1e9
            remove(job, service)

    metrics = agent.wait(lambda m: m.select(CADVISOR_CPU, id=unseen.path))
    for job, seconds in spent.items():
        assert metrics.value(CADVISOR_CPU, id=job.path) == pytest.approx(seconds, abs=START_SECONDS)
    assert metrics.value(CPU, id=known.path) == pytest.approx(spent[known], abs=START_SECONDS)
    total = sum(metrics.total(CPU, id=unit.path) for unit in (service, known, unseen)) - before
    assert total == pytest.approx(sum(spent.values()), abs=3 * START_SECONDS)


@pytest.mark.host_only
@pytest.mark.parametrize("source", ["sched", "counters"])
def test_jobs_that_no_collection_sees_have_their_own_time(service, start_agent, source):
    agent = start_agent({**USAGE_ONLY, source: True, "interval": "1s"})
    agent.fresh()
    spent, seen = {}, {}
    with agent.suspended():
        for _ in range(20):
            job = container_of(service)
            job.spawn("sleep", 0.01).wait()
            job.run(workload("burn"), "-c", 0.02)
            spent[job.path] = int(Path(job.file("cpuacct", "cpuacct.usage")).read_text()) / 1e9
            remove(job, service)

    def has_all(metrics):
        seen.update((sample.labels["id"], sample.value) for sample in metrics.select(CPU))
        return spent.keys() <= seen.keys()

    agent.wait(has_all, "the jobs' CPU time")
    assert {path: seen[path] for path in spent} == pytest.approx(spent, rel=0.01)


def test_a_removed_containers_time_is_split_as_its_file_had_it(service, start_agent):
    agent = start_agent({**USAGE_ONLY, "cadvisor": True, "interval": "2s"})
    with agent.suspended():
        job = container_of(service)
        job.spawn("timeout", 1, "sh", "-c", "while :; do :; done").wait()
        user, system = map(int, Path(job.file("cpuacct", "cpuacct.stat")).read_text().split()[1::2])
        remove(job, service)
    metrics = agent.wait(lambda m: m.select(CADVISOR_CPU, id=job.path))

    share = metrics.value("container_cpu_user_seconds_total", id=job.path) / metrics.value(
        CADVISOR_CPU, id=job.path)
    assert share == pytest.approx(user / (user + system), abs=0.15)


def test_waits_and_counters_are_the_containers(cgroups, service, start_agent):
    agent = start_agent({"counters": {"engine": "shared", "groups": [["task-clock"]]}})
    cgroups.outweigh_the_rest()
    victim, hog = container_of(service), container_of(service)
    victim.weigh(25)
    for container in (victim, hog):
        container.spawn(workload("burn"), cpus=[LAST_CPU])
    agent.wait(lambda m: m.total(BLAME, id=victim.path, culprit_id=hog.path) > 0.5)

    answer = agent.ask("why", victim.path, "--duration", "1s", "--format", "json")
    ours = [(cause["cause"], cause["culprit_id"]) for cause in json.loads(answer.stdout)["causes"]
            if cause["resource"] == "cpu" and (cause["culprit_id"] or "").startswith(cgroups.path)]
    assert ours == [("neighbour", hog.path)]
    metrics = agent.fresh()
    assert metrics.total(BLAME, culprit_id=service.path, id=victim.path) < 2 * START_SECONDS
    clock = {unit: metrics.total("container_perf_events_total", id=unit.path) / 1e9
             for unit in (hog, service)}
    assert clock[hog] > 0.5 and clock[service] < 2 * START_SECONDS


def test_lock_waits_are_the_containers(service, start_agent):
    agent = start_agent()
    holder, waiter = container_of(service), container_of(service)
    with held_file(holder) as path:
        small_writer(waiter, path, seconds=3600)
        agent.wait(lambda m: m.total(BLAME, resource="lock", id=waiter.path,
                                     culprit_id=holder.path) > 0)


@pytest.mark.host_only
@pytest.mark.parametrize("sched", [True, False])
def test_without_the_hosts_pids_sched_tells_the_service(service, start_agent, sched):
    agent = start_agent({**USAGE_ONLY, "sched": sched})
    container = container_of(service)
    agent.fresh()
    # Stopped, the agent finds the container empty, as it would from a PID namespace.
    with agent.suspended():
        spent = container.run(workload("burn"), "-c", 0.2)["cpu"]
    if not sched:
        agent.wait(lambda m: m.select(PROBLEM, source="usage", reason="counted_twice"))
        return
    agent.fresh()
    spent_after = service.run(workload("burn"), "-c", 0.3)["cpu"]
    metrics = agent.fresh()
    assert metrics.value(CPU, id=container.path) == pytest.approx(spent, abs=0.04)
    assert metrics.value(CPU, id=service.path) == pytest.approx(spent_after, abs=0.04)
    assert not metrics.select(PROBLEM, reason="counted_twice")


@pytest.mark.host_only
def test_a_v2_cgroup_that_comes_late_takes_the_unit_over(cgroups, start_agent, tmp_path):
    node = Node(tmp_path / "root", cgroups)
    agent = start_agent(node.config)
    pod = node.pod("shop", "web")
    pause = pod.cgroup("POD", v1_only=True)
    pod.cgroup(v1_only=True)
    pod.link()
    agent.wait(lambda m: m.select(CPU, pod="web"))
    pod.cgroup("POD", controllers=["cpuacct"])
    container = pod.cgroup(controllers=["cpuacct"])
    spent = container.run(workload("burn"), "-c", 0.2)["cpu"]

    metrics = agent.fresh()
    assert metrics.value(CPU, pod="web") == pytest.approx(spent, abs=0.04)
    assert metrics.select("cgmeter_pressure_seconds_total", id=container.path)
    assert not metrics.select(id=pause.path)
    os.rmdir(container.dir)
    agent.wait(lambda m: not m.select(pod="web"), "the v1 cgroup that is left to be no unit")


@pytest.mark.host_only
def test_a_container_with_another_path_in_v1_is_one_unit(cgroups, start_agent):
    def make(name):
        v1 = cgroups.make(f"here/runc-{name}.scope", v1_only=True)
        os.makedirs(f"{V1['memory']}{cgroups.path}/elsewhere/runc-{name}.scope")
        container = cgroups.make(f"there/runc-{name}.scope")
        container.dirs.append(v1.dir)
        return container

    early = make("early")
    agent = start_agent(USAGE_ONLY)
    late = make("late")
    for container in (early, late):
        burn_and_stay(container, 0.05)
    agent.fresh()
    metrics = agent.wait(lambda m: not m.select(CPU, id=f"{cgroups.path}/here/runc-late.scope"))
    for name, container in (("early", early), ("late", late)):
        [sample] = metrics.select(CPU, container=name)
        assert sample.labels["id"] == container.path and sample.value >= 0.05
    assert cgroups.path not in agent.log


@pytest.mark.host_only
def test_a_container_in_the_memory_hierarchy_alone_is_a_problem(cgroups, start_agent):
    stray = f"{V1['memory']}{cgroups.path}/slurm/uid_7/job_42"
    os.makedirs(stray)
    agent = start_agent(USAGE_ONLY)
    assert agent.metrics().select(PROBLEM, source="discovery", reason="no_cpuacct_cgroup")
    assert f"are not measured, {stray} among them" in agent.log
    os.rmdir(stray)
    agent.wait(lambda m: not m.select(PROBLEM, reason="no_cpuacct_cgroup"))
