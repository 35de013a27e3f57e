"""Names from the node's files, on real cgroups."""

import secrets

import pytest
from harness import workload
from harness.cgroups import LAYOUT
from harness.kubernetes import SECRET, Node

pytestmark = pytest.mark.host_only

CPU = "cgmeter_cpu_seconds_total"
INFO = "cgmeter_container_info"
TASKS = "run/containerd/io.containerd.runtime.v2.task"


@pytest.fixture
def node(tmp_path, cgroups):
    return Node(tmp_path / "root", cgroups)


def first_labels(agent, cgroup, metric=CPU):
    """The labels with which a cgroup first shows."""
    [sample] = agent.wait(lambda metrics: metrics.select(metric, id=cgroup.path),
                          cgroup.path).select(metric, id=cgroup.path)
    return sample.labels


def names_of(labels):
    return tuple(labels.get(key) for key in ("namespace", "pod", "container"))


def test_links_name_old_new_and_short_lived_containers(node, start_agent):
    old, new, short = (node.pod("shop", name) for name in ("old", "new", "short"))
    old_cgroup = old.start()
    agent = start_agent(node.config)
    assert agent.metrics().select(CPU, id=old_cgroup.path, pod="old")

    new.cgroup("POD")
    cgroup = new.cgroup()
    cgroup.run(workload("burn"), "-c", 0.1)
    assert not agent.fresh().select(id=cgroup.path)
    new.link()
    assert names_of(first_labels(agent, cgroup)) == ("shop", "new", "main")
    assert agent.metrics().value(CPU, id=cgroup.path) >= 0.1

    cgroup = short.cgroup()
    agent.fresh()
    cgroup.remove()
    short.link().unlink()
    assert names_of(first_labels(agent, cgroup, INFO)) == ("shop", "short", "main")


def test_sandboxes_and_containers_that_nobody_names(node, start_agent):
    agent = start_agent(node.config)
    plain, gvisor, kata, late = (node.pod("shop", name, containers=("main", "side"))
                                 for name in ("plain", "gvisor", "kata", "late"))
    pause, sentry, vmm, late_pause = (pod.cgroup("POD") for pod in (plain, gvisor, kata, late))
    overhead = node.cgroups.make(f"kata_overhead/{kata.ids['POD']}")
    for cgroup in (pause, sentry, late_pause, vmm, vmm, overhead, overhead):
        cgroup.spawn(workload("pause"))
    agent.fresh()
    plain.start()
    late.start()
    gvisor.link()
    kata.link()
    unnamed = late.cgroup("side")
    agent.fresh()
    sentry.run(workload("burn"), "-c", 0.2)

    assert names_of(first_labels(agent, sentry)) == ("shop", "gvisor", None)
    assert agent.fresh().value(CPU, id=sentry.path) >= 0.2
    for cgroup in (vmm, overhead):
        assert names_of(first_labels(agent, cgroup)) == ("shop", "kata", None)
    assert names_of(first_labels(agent, unnamed)) == ("shop", "late", None)
    assert not agent.metrics().select(id=pause.path)

    late.link("side")
    pause.remove()
    agent.fresh()
    metrics = agent.fresh()
    assert [names_of(sample.labels) for sample in metrics.select(CPU, id=unnamed.path)] == [
        ("shop", "late", "side")]
    assert not metrics.select(id=pause.path) and not metrics.select(id=late_pause.path)


@pytest.mark.parametrize("was_pushed", [False, True])
def test_a_late_name_loses_no_work(node, prometheus, start_agent, was_pushed):
    """With no names to wait for, a container is tagged at once; it is pushed if it is old."""
    node.links.rmdir()
    pod = node.pod("shop", "late")
    cgroup = pod.cgroup() if was_pushed else None
    agent = start_agent({**node.config, "interval": "1h", "push": [prometheus.write_url]})
    cgroup = cgroup or pod.cgroup()
    cgroup.run(workload("burn"), "-c", 0.1)
    assert agent.ask("stat", cgroup.path, "--duration", "50ms").returncode == 0
    node.links.mkdir()
    pod.link()
    assert agent.ask("stat", "shop/late", "--duration", "50ms").returncode == 0
    agent.stop()
    totals = {labels.get("pod"): samples[-1][1]
              for labels, samples in prometheus.history(f'{CPU}{{id="{cgroup.path}"}}')}
    assert totals.keys() == ({None, "late"} if was_pushed else {"late"})
    assert 0.1 <= sum(totals.values()) < 0.2
    stalls = prometheus.history(f'cgmeter_pressure_seconds_total{{id="{cgroup.path}",pod="late"}}')
    assert len(stalls) == (0 if LAYOUT == "v1" else 3)


def test_a_waiting_container_is_pushed_at_shutdown(node, prometheus, start_agent):
    agent = start_agent({**node.config, "interval": "1h", "push": [prometheus.write_url]})
    pod = node.pod("shop", "unnamed")
    pod.cgroup("POD")
    cgroup = pod.cgroup()
    cgroup.run(workload("burn"), "-c", 0.05)
    agent.stop()
    [(_, samples)] = prometheus.history(f'{CPU}{{id="{cgroup.path}"}}')
    assert samples[-1][1] >= 0.05


def test_runtimes_files_name_containers_outside_kubernetes(node, start_agent):
    docker, podman, nerdctl = (secrets.token_hex(32) for _ in range(3))
    node.write(f"var/lib/docker/containers/{docker}/config.v2.json", {
        "Name": "/web", "Config": {"Env": [f"A={SECRET}"], "Image": "localhost/web:2"}})
    node.write("var/lib/containers/storage/overlay-containers/containers.json", [
        {"id": podman, "names": ["cache"], "metadata": '{"image-name":"localhost/cache:3"}'}])
    node.write(f"{TASKS}/default/{nerdctl}/config.json", {
        "process": {"env": [f"A={SECRET}"]}, "annotations": {"nerdctl/name": 'a "b"\n'}})
    agent = start_agent(node.config, args=["--verbose"])
    for path, name, image in ((f"docker-{docker}.scope", "web", "localhost/web:2"),
                              (f"libpod-{podman}.scope", "cache", "localhost/cache:3"),
                              (f"default/{nerdctl}", 'a "b"\n', None)):
        labels = first_labels(agent, node.cgroups.make(path), INFO)
        assert (labels["container"], labels.get("image")) == (name, image)
    assert SECRET not in agent.metrics().text + agent.log


@pytest.mark.parametrize("runtime", ["docker", "libpod"])
def test_containers_that_swap_their_names_are_followed(node, start_agent, runtime):
    def name(*texts):
        if runtime == "libpod":
            node.write("var/lib/containers/storage/overlay-containers/containers.json",
                       [{"id": each, "names": [text]} for each, text in zip(ids, texts)])
            return
        for each, text in zip(ids, texts):
            node.write(f"var/lib/docker/containers/{each}/config.v2.json", {"Name": f"/{text}"})

    ids = [secrets.token_hex(32) for _ in range(2)]
    name("web", "web-new")
    old, new = (node.cgroups.make(f"{runtime}-{container_id}.scope") for container_id in ids)
    agent = start_agent(node.config)
    assert first_labels(agent, old)["container"] == "web"
    name("web-old", "web")
    agent.wait(lambda m: m.select(CPU, id=old.path, container="web-old"), "the new name")

    agent.wait(lambda m: [one.labels["id"] for one in m.select(CPU, container="web")] == [new.path])


def test_namespaces_and_dropped_metrics_follow_a_reload(node, start_agent):
    shop, test, system = (node.pod(name, "app").start() for name in ("shop", "shop-test", "system"))
    config = {**node.config, "namespaces": {"include": ["shop*"], "exclude": ["*-test"]}}
    agent = start_agent(config)
    before = agent.metrics().total(CPU, id="other")
    test.run(workload("burn"), "-c", 0.2)
    metrics = agent.fresh()
    assert metrics.select(INFO, id=shop.path)
    assert not metrics.select(id=test.path) and not metrics.select(id=system.path)
    assert metrics.total(CPU, id="other") - before >= 0.2

    agent.reload({**config, "namespaces": {"exclude": ["shop"]}, "metrics": {"drop": ["*_info"]}})
    metrics = agent.fresh()
    assert not metrics.select(id=shop.path) and not metrics.select(INFO)
    assert metrics.select(CPU, namespace="system")
    assert metrics.value(CPU, id=test.path) < 0.1, "what `other` took is not counted again"
