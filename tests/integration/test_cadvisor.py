"""cAdvisor's series, against workloads whose figures are known."""

import json
import os
import time
from pathlib import Path

import pytest
from harness import IN_GUEST, NO_BPF, wait_for, workload
from harness.cgroups import LAYOUT, V1
from harness.kubernetes import Node
from harness.network import start_talker, talk
from harness.pushing import only

MIB = 1 << 20
CPU = "container_cpu_usage_seconds_total"
OOM = "container_oom_events_total"
RECEIVED = "container_network_receive_bytes_total"
QUIET = {"counters": False, "locks": False, "sched": False}
ON = {**QUIET, "cadvisor": True}
needs_v2 = pytest.mark.skipif(LAYOUT == "v1", reason="needs cgroup v2")
needs_v1_memory = pytest.mark.skipif("memory" not in V1, reason="needs a v1 memory hierarchy")


@pytest.fixture
def node(tmp_path, cgroups):
    return Node(tmp_path / "root", cgroups)


def join_network(cgroup, talker):
    namespace = f"/proc/{talker.pid}/ns/net"
    process = cgroup.spawn("nsenter", f"--net={namespace}", "sleep", 600)
    wait_for(lambda: os.readlink(f"/proc/{process.pid}/ns/net") == os.readlink(namespace))


def test_cpu_and_memory_are_those_of_the_workload_and_its_limits(cgroups, start_agent):
    limited, free = cgroups.container(["cpu", "memory"]), cgroups.container(["cpu", "memory"])
    limited.limit_cpu(20_000, 50_000)
    limited.limit_memory(256 * MIB)
    limited.weigh(100)
    spent = limited.run(workload("burn"), "-c", 0.3)["cpu"]
    assert limited.spawn(workload("burn"), "-w", "-m", 64).stdout.readline()
    metrics = start_agent(ON).fresh()

    def of(name, unit=limited, **labels):
        return metrics.value(f"container_{name}", id=unit.path, **labels)

    assert spent <= of("cpu_usage_seconds_total", cpu="total") <= spent + (2 if IN_GUEST else 0.2)
    assert of("cpu_user_seconds_total") + of("cpu_system_seconds_total") == pytest.approx(
        of("cpu_usage_seconds_total"), rel=0.2)
    assert (of("spec_cpu_quota"), of("spec_cpu_period")) == (20_000, 50_000)
    assert of("spec_cpu_shares") == (1024 if "cpu" in V1 else 2597)
    assert 0 < of("cpu_cfs_throttled_periods_total") <= of("cpu_cfs_periods_total") >= 15
    assert of("cpu_cfs_throttled_seconds_total") > 0
    assert 63 * MIB <= of("memory_rss") <= of("memory_working_set_bytes") <= 70 * MIB
    assert of("memory_working_set_bytes") <= of("memory_usage_bytes") <= \
        of("memory_max_usage_bytes")
    assert of("spec_memory_limit_bytes") == 256 * MIB
    assert of("memory_failures_total", failure_type="pgfault", scope="container") > 0
    assert (of("processes"), of("oom_events_total")) == (1, 0)
    assert time.time() - 120 < of("start_time_seconds") <= of("last_seen") <= time.time()
    assert of("spec_memory_limit_bytes", free) == 0
    assert of("spec_cpu_quota", free) is of("cpu_cfs_periods_total", free) is None


def test_the_root_and_the_machine_are_there_and_a_reload_ends_it_all(start_agent):
    agent = start_agent(QUIET)
    assert not agent.fresh().select("container_last_seen")
    agent.reload(ON)
    metrics = agent.fresh()
    memory = int(Path("/proc/meminfo").read_text().split()[1]) * 1024

    [machine] = metrics.select("machine_memory_bytes")
    assert machine.value == memory and "id" not in machine.labels
    assert machine.labels["boot_id"] == Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    assert metrics.value("machine_cpu_cores") == os.cpu_count()
    assert metrics.value(CPU, id="/") > 0
    assert 0 < metrics.value("container_memory_working_set_bytes", id="/") < memory
    agent.reload(QUIET)
    assert not [sample for sample in agent.fresh().select()
                if sample.name.startswith(("container_", "machine_"))]


def test_traffic_is_reported_once_for_each_namespace_and_not_for_the_hosts(node, start_agent):
    owner, guest, on_host = (node.docker_container(name) for name in ("owner", "guest", "on-host"))
    talker = start_talker(owner)
    join_network(guest, talker)
    on_host.spawn("sleep", 600)
    talk(talker, 50)
    agent = start_agent({**node.config, **ON})
    agent.fresh()
    samples = [sample for sample in agent.fresh().select(RECEIVED)
               if sample.labels["id"].startswith(node.cgroups.path)]

    assert [(sample.labels["name"], sample.labels["interface"], sample.value)
            for sample in samples] == [("owner", "eth0", 50_000)]
    assert agent.metrics().value("container_network_transmit_packets_total", name="owner") == 50


@pytest.mark.host_only
def test_a_container_that_outlives_its_networks_owner_has_only_the_later_traffic(node, start_agent):
    def sent(unit):
        answer = agent.ask("why", unit.path, "--since", f"@{since:.3f}", "--format", "json")
        return json.loads(answer.stdout)["sent_bytes"] if answer.returncode == 0 else None

    agent, since = start_agent({**node.config, **ON}), time.time()
    agent.fresh()
    owner = node.docker_container("owner")
    talker = start_talker(owner)
    talk(talker, 50)
    guest = node.docker_container("guest")
    join_network(guest, talker)
    agent.fresh()
    Path(guest.dir, "cgroup.procs").write_text(str(talker.pid))
    owner.remove()
    talk(talker, 7)

    assert wait_for(lambda: sent(guest), "its traffic") <= 7000
    assert sent(owner) == 50_000


def test_a_pod_has_the_kubelets_series(node, start_agent):
    pod, hidden = node.pod("shop", "db-0", containers=("main", "helper")), node.pod("vault", "v")
    sandbox = pod.cgroup("POD")
    talker = start_talker(sandbox)
    for name in "main", "helper":
        join_network(pod.start(name), talker)
    hidden.cgroup("POD")
    hidden.start()
    talk(talker, 7)
    agent = start_agent({**node.config, **ON, "namespaces": {"exclude": "vault"}})
    metrics = agent.wait(lambda metrics: metrics.select(RECEIVED, pod="db-0"), "its traffic")

    assert {(sample.labels.get("container"), sample.labels.get("name"), "image" in sample.labels)
            for sample in metrics.select(CPU, namespace="shop", pod="db-0")} == {
        (None, None, False), (None, pod.ids["POD"], True), ("main", pod.ids["main"], True),
        ("helper", pod.ids["helper"], True)}
    assert [(sample.labels["id"], sample.value)
            for sample in metrics.select(RECEIVED, pod="db-0")] == [(sandbox.path, 7000)]
    assert hidden.uid not in metrics.text and "vault" not in metrics.text


@pytest.mark.host_only
def test_a_pods_traffic_goes_on_while_its_container_restarts(node, prometheus, start_agent):
    agent = start_agent({**node.config, **ON, "push": [prometheus.write_url]})
    pod = node.pod("shop", "db-0", containers=("first", "second"))
    talker = start_talker(pod.cgroup("POD"))
    for name, sent in ("first", 5000), ("second", 10_000):
        container = pod.start(name)
        join_network(container, talker)
        talk(talker, 5)
        agent.wait(lambda metrics: metrics.select(CPU, id=container.path)
                   and metrics.value(RECEIVED, pod="db-0") == sent)
        container.remove()
        metrics = agent.wait(lambda metrics: not metrics.select(CPU, id=container.path))
        assert metrics.value(RECEIVED, pod="db-0") == sent
    agent.stop()

    [(_, samples)] = prometheus.history(f'{RECEIVED}{{pod="db-0"}}')
    values = [value for _, value in samples]
    assert values == sorted(values) and values[-1] == 10_000


@pytest.mark.host_only
def test_a_sandbox_that_does_the_work_is_counted_once_at_its_end(node, prometheus, start_agent):
    agent = start_agent({**node.config, **ON, "push": [prometheus.write_url]})
    pod = node.pod("shop", "gvisor")
    sentry = pod.cgroup("POD")
    sentry.spawn(workload("pause"))
    # The agent takes a sandbox for set up when it sees a container come after it.
    agent.fresh()
    agent.fresh()
    main = pod.start()
    agent.wait(lambda metrics: metrics.select(CPU, id=main.path, pod="gvisor"))
    agent.fresh()
    spent = sentry.run(workload("burn"), "-c", 0.3)["cpu"]
    agent.wait(lambda metrics: metrics.total(CPU, id=sentry.path, pod="gvisor") >= spent
               and metrics.select("cgmeter_cpu_seconds_total", id=sentry.path))
    sentry.remove()
    agent.wait(lambda metrics: not metrics.select(CPU, id=sentry.path))
    agent.stop()

    [(_, samples)] = prometheus.history(f'{CPU}{{id="{sentry.path}"}}')
    assert spent <= max(value for _, value in samples) < 1.5 * spent


@pytest.mark.host_only
def test_a_pod_and_a_unit_with_one_cgroup_do_not_mix(node, start_agent):
    """The first pod's runtime does not use the kubelet's cgroup driver."""
    odd, included = node.pod("shop", "odd"), node.pod("shop", "included")
    runtime = node.cgroups.make("containerd.service")
    pod_slice = f"kubepods-besteffort-pod{odd.uid.replace('-', '_')}.slice"
    odd_main = node.cgroups.make(f"containerd.service/{pod_slice}:cri-containerd:{odd.ids['main']}")
    odd.link()
    main = included.start()
    of_pod = main.path.rsplit("/", 1)[0]
    spent = [unit.run(workload("burn"), "-c", 0.2)["cpu"] for unit in (odd_main, main)]
    agent = start_agent({**node.config, **ON, "cgroups": {"include": of_pod}})
    metrics = agent.wait(lambda m: m.select(CPU, pod="odd")
                         and m.select(CPU, id=of_pod, pod="included"))

    for path, pod, seconds in zip((runtime.path, of_pod), (None, "included"), spent):
        [sample] = metrics.select(CPU, id=path)
        assert sample.labels.get("pod") == pod and seconds <= sample.value < 1.5 * seconds


@pytest.mark.host_only
def test_a_node_with_its_own_pid_namespace_has_traffic(node, start_agent):
    init = node.cgroups.make("init.scope").spawn("unshare", "--pid", "--kill-child", "--mount-proc",
                                                 "sh", "-c", "echo; read line")
    init.stdout.readline()
    inside = ["nsenter", f"--pid=/proc/{init.pid}/ns/pid_for_children"]
    unit = node.docker_container("web")
    talk(start_talker(unit, inside), 50)
    paths = {**node.config["paths"], "proc": f"/proc/{init.pid}/root/proc"}
    agent = start_agent({**node.config, **ON, "paths": paths})

    agent.wait(lambda metrics: metrics.total(RECEIVED, id=unit.path) == 50_000, "its traffic")


@pytest.mark.skipif(LAYOUT != "v2", reason="only cgroup v2 switches controllers off")
def test_a_controller_that_is_switched_off_takes_its_series_along(cgroups, start_agent):
    unit = cgroups.container(["cpu", "memory"])
    unit.limit_cpu(20_000)
    agent = start_agent(ON)
    names = ["container_spec_cpu_quota", "container_cpu_cfs_periods_total", "container_memory_rss"]
    agent.wait(lambda metrics: all(metrics.select(name, id=unit.path) for name in names))
    Path(unit.dir).with_name("cgroup.subtree_control").write_text("-cpu -memory")
    metrics = agent.wait(lambda m: not any(m.select(name, id=unit.path) for name in names))

    assert metrics.select(CPU, id=unit.path)


@pytest.mark.host_only
def test_a_container_that_a_reload_excludes_does_not_linger(cgroups, start_agent):
    unit, agent = cgroups.container(), start_agent(ON)
    agent.wait(lambda metrics: metrics.select("container_last_seen", id=unit.path))
    agent.reload({**ON, "cgroups": {"exclude": unit.path}})

    agent.wait(lambda metrics: not metrics.select(id=unit.path), "its series to end")


@pytest.mark.host_only
def test_a_pod_that_a_reload_excludes_goes_although_a_container_has_just_ended(node, start_agent):
    config = {**node.config, **ON, "interval": "1s"}
    pod = node.pod("vault", "v")
    pod.cgroup("POD")
    main, agent = pod.start(), start_agent(config)
    agent.wait(lambda metrics: len(metrics.select(CPU, pod="v")) == 3)
    main.remove()
    agent.reload({**config, "namespaces": {"exclude": "vault"}})

    agent.wait(lambda metrics: not metrics.select(CPU, pod="v"), "its series to end")


@pytest.mark.host_only
def test_a_cgroup_that_a_reload_lets_in_gets_no_leading_zero(cgroups, prometheus, start_agent):
    config = {**QUIET, "push": [prometheus.write_url]}
    agent = start_agent({**config, "cadvisor": {"enabled": True, "containers_only": True}})
    time.sleep(1)
    service = cgroups.make("cron.service")
    service.run(workload("burn"), "-c", 0.1)
    agent.fresh()
    agent.reload({**config, **ON})

    [(_, samples)] = wait_for(lambda: prometheus.history(f'{CPU}{{id="{service.path}"}}'), "a push")
    assert samples[0][1] >= 0.1


@pytest.mark.host_only
def test_chosen_labels_of_a_docker_container_are_exported(node, start_agent):
    labels = {"com.docker.compose.service": 'caf\u00e9 "1"', "secret": "hunter2",
              **{f"many.{number:02}": "x" for number in range(30)}}
    unit = node.docker_container("web", labels, ["memory"])
    config = {**node.config, **QUIET, "labels": {"device": "ours", "site": "north"}}
    agent = start_agent({**config, "cadvisor": {"enabled": True,
                                                "container_labels": "com.docker.compose.*"}})
    [sample] = agent.fresh().select("container_last_seen", id=unit.path)

    assert sample.labels == {"id": unit.path, "name": "web", "image": "nginx:1", "site": "north",
                             "node": "test-node",
                             "container_label_com_docker_compose_service": 'caf\u00e9 "1"'}
    agent.reload({**config, "cadvisor": {"enabled": True, "container_labels": "many.*"}})
    metrics = agent.fresh()
    assert max(1 + len(sample.labels) for sample in metrics.select(id=unit.path)) == 30
    assert metrics.value("cgmeter_agent_problem", source="cadvisor", reason="too_many_labels")


@pytest.mark.parametrize("sources", [
    pytest.param({"memory": True}, marks=needs_v2, id="traced"),
    pytest.param({"memory": False}, marks=needs_v1_memory, id="at removal"),
    pytest.param({"memory": False, "usage": False}, marks=needs_v1_memory, id="without usage")])
def test_a_container_that_dies_of_an_oom_kill_keeps_its_count(cgroups, prometheus, start_agent,
                                                              sources):
    agent = start_agent({"cadvisor": True, "counters": False, "push": [prometheus.write_url],
                         **sources})
    with agent.suspended():
        unit = cgroups.container(["memory"])
        unit.limit_memory(16 * MIB)
        assert unit.spawn(workload("burn"), "-m", 512, "-c", 0).wait() == -9
        unit.remove()
    agent.wait(lambda metrics: metrics.value(OOM, id=unit.path), "the kill")
    metrics = agent.wait(lambda metrics: not metrics.select(CPU, id=unit.path), "the unit's end")

    assert {sample.name for sample in metrics.select(id=unit.path)} == {OOM, "container_last_seen"}
    assert metrics.value(OOM, id=unit.path) == 1
    [(_, samples)] = wait_for(lambda: prometheus.history(f'{OOM}{{id="{unit.path}"}}'), "the push")
    assert samples[0][1] == 0


@needs_v1_memory
def test_oom_kills_in_child_cgroups_count_without_bpf(cgroups, start_agent):
    unit = cgroups.container(["memory"])
    unit.limit_memory(16 * MIB)
    agent = start_agent(ON, wrapper=NO_BPF)
    for kills in 1, 2:
        child = cgroups.make(f"{Path(unit.path).name}/system.slice/worker.service", ["memory"])
        assert child.spawn(workload("burn"), "-m", 512, "-c", 0).wait() == -9
        assert agent.fresh().value(OOM, id=unit.path) == kills
        child.remove()
        assert agent.fresh().value(OOM, id=unit.path) == kills


@needs_v2
def test_user_and_system_time_are_the_kernels_and_outlast_a_restart(cgroups, start_agent):
    def times(metrics):
        return [round(1e6 * metrics.value(f"container_cpu_{name}_seconds_total", id=unit.path))
                for name in ("user", "system")]

    unit, agent = cgroups.container(), start_agent(ON)
    # After time in the kernel, a short burst in user space lowers that share by the ticks.
    unit.spawn("dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=500", "status=none").wait()
    for _ in range(3):
        unit.run(workload("burn"), "-c", 0.015)
        agent.fresh()
    before = times(agent.fresh())
    agent.stop()
    of_kernel = dict(map(str.split, Path(unit.dir, "cpu.stat").read_text().splitlines()))
    after = times(start_agent(ON).fresh())

    assert after == [int(of_kernel["user_usec"]), int(of_kernel["system_usec"])]
    assert all(0 <= late - early <= 10_000 for early, late in zip(before, after))


def test_short_jobs_are_counted_whole(cgroups, prometheus, start_agent):
    """Every second job has the path of the one before, as when a container is started again."""
    agent = start_agent({**ON, "interval": "1h", "cgroups": only(cgroups.path),
                         "push": [prometheus.write_url]})
    spent = 0
    with agent.suspended():
        for number in range(10 if IN_GUEST else 200):
            job = cgroups.named(f"job{number // 2}")
            job.run(workload("burn"), "-c", 0.008)
            spent += job.charged()
            job.remove()
    agent.stop()

    for metrics in (["cgmeter_cpu_seconds_total"], [CPU],
                    ["container_cpu_user_seconds_total", "container_cpu_system_seconds_total"]):
        assert sum(prometheus.value(f'{metric}{{id=~"{cgroups.path}/.*"}}')
                   for metric in metrics) == pytest.approx(spent, rel=0.05)


@pytest.mark.skipif(LAYOUT != "hybrid", reason="needs a hybrid host")
def test_cpu_time_goes_on_when_a_services_v1_cgroup_comes_and_goes(cgroups, start_agent):
    def assert_counted():
        agent.fresh()
        assert spent <= agent.fresh().value(CPU, id=service.path) < 1.5 * spent

    service = cgroups.make("cron.service")
    spent = service.run(workload("burn"), "-c", 0.2)["cpu"]
    agent = start_agent(ON)
    on_v1 = cgroups.make("cron.service", ["cpuacct"])
    assert_counted()
    spent += on_v1.run(workload("burn"), "-c", 0.1)["cpu"]
    assert_counted()
    # Between two readings.
    with agent.suspended():
        os.rmdir(V1["cpuacct"] + service.path)
        os.mkdir(V1["cpuacct"] + service.path)
    assert_counted()
    spent += on_v1.run(workload("burn"), "-c", 0.05)["cpu"]
    assert_counted()
    os.rmdir(V1["cpuacct"] + service.path)
    assert_counted()


@pytest.mark.host_only
def test_otlp_keeps_the_names_and_labels(victoria, cgroups, start_agent):
    unit = cgroups.container(["memory"])
    unit.spawn(workload("burn"), "-w", "-m", 8)
    start_agent({**ON, "push": [{"url": victoria.otlp_url, "protocol": "otlp"}]})

    [(labels, _)] = wait_for(
        lambda: victoria.history(f'container_memory_rss{{id="{unit.path}"}}'), "the push")
    assert labels["image"] == "unknown"
