"""OTLP in VictoriaMetrics, which makes a label of every attribute, and backends' label limits."""

import json
import math
import re

import pytest
from harness import wait_for
from harness.agent import cgmeter
from harness.counters import STEPS
from harness.kubernetes import Node
from harness.pushing import COLLECTIONS, collections_stored, only
from harness.victoria import VictoriaMetrics

pytestmark = pytest.mark.host_only

CPU = "cgmeter_cpu_seconds_total"
INFO = "cgmeter_container_info"
RUNQUEUE = "cgmeter_runqueue_wait_seconds"


@pytest.fixture
def node(tmp_path, cgroups):
    return Node(tmp_path / "root", cgroups)


def numbered(prefix, count):
    return {f"{prefix}{number:02}": "a" for number in range(count)}


def config_of(node, api, url, labels, pod_labels):
    return {**node.config, "interval": "100ms", "cgroups": only(node.cgroups.path), "push": [url],
            "labels": {"cluster": "prod", **numbered("own", labels - 1)},
            "kubernetes": {**api.config, "pod_labels": list(numbered("key", pod_labels))}}


def start(node, pod):
    """The runtime's file gives the info its `runtime`."""
    node.write(f"run/containerd/io.containerd.runtime.v2.task/k8s.io/{pod.ids['main']}/config.json",
               {"annotations": {"io.kubernetes.cri.container-type": "container"}})
    return pod.start()


def announce(api, pod):
    """The API gives it the rest: image, workload and pod labels."""
    pod.metadata["ownerReferences"] = [{"kind": "StatefulSet", "name": "db", "controller": True}]
    api.pods.append(pod.report_started())
    wait_for(api.watches, "the watch")
    api.send("ADDED", pod)


def problems(agent):
    return [(sample.labels["subject"], sample.labels["reason"])
            for sample in agent.metrics().select("cgmeter_agent_problem", source="config")]


def wait_stored(victoria, agent):
    """Until a collection that began after this call has arrived whole. Returns its time."""
    number = agent.fresh().value(COLLECTIONS)
    wait_for(lambda: number + 1 in collections_stored(victoria), "a push")
    return max(at for _, samples in victoria.history(COLLECTIONS) for at, value in samples
               if value == number)


def test_what_changes_about_a_pod_forks_only_its_info(victoria, api, node, start_agent):
    config = {**config_of(node, api, victoria.otlp_url, 3, 5), "sched": {"cpu_budget": "off"}}
    agent = start_agent(config)
    pod = node.pod("shop", "db-0", numbered("key", 5))
    cgroup = start(node, pod)

    def work_until(**labels):
        agent.wait(lambda metrics: metrics.select(INFO, pod="db-0", **labels), f"{labels}")
        cgroup.run(STEPS, "loop=20000000", "sleep=3")

    work_until(workload=None)
    announce(api, pod)
    work_until(workload="StatefulSet/db", label_key00="a")
    pod.metadata["labels"]["key00"] = "b"
    api.send("MODIFIED", pod)
    work_until(label_key00="b")
    agent.reload({**config, "metrics": {"drop": [INFO]}})
    agent.wait(lambda metrics: not metrics.select(INFO))
    agent.reload({**config, "kubernetes": {**api.config, "pod_labels": ["key00"]}})
    work_until(label_key00="b", label_key01=None)
    at = wait_stored(victoria, agent)

    with open(f"{cgroup.dir}/cpu.stat") as stat:
        used = int(stat.readline().removeprefix("usage_usec ")) / 1e6
    (increase,) = victoria.query(f'increase({CPU}{{pod="db-0"}}[10m])', at)
    assert increase.value == pytest.approx(used, abs=1e-6) and used > 0
    assert increase.labels == {
        "cluster": "prod", "own00": "a", "own01": "a", "node": "test-node", "id": cgroup.path,
        "namespace": "shop", "pod": "db-0", "container": "main", "service.name": "cgmeter",
        "service.instance.id": f"test-node:{cgroup.path}", "host.name": "test-node",
        "k8s.node.name": "test-node", "k8s.cluster.name": "prod", "k8s.namespace.name": "shop",
        "k8s.pod.name": "db-0", "k8s.pod.uid": pod.uid, "k8s.container.name": "main",
        "container.id": pod.ids["main"], "cgmeter.cgroup.path": cgroup.path,
        "cgmeter.pod.qos": "BestEffort"}

    infos = sorted(victoria.history(f'{INFO}{{pod="db-0"}}'), key=lambda row: row[1][0][0])
    assert [(labels.get("label_key00"), labels.get("label_key04"), math.isnan(samples[-1][1]))
            for labels, samples in infos] == [(None, None, True), ("a", "a", True),
                                              ("b", "a", True), ("b", None, False)]
    assert infos[1][0].items() >= {
        **increase.labels, "k8s.statefulset.name": "db", "container.image.name": "localhost/main",
        "container.runtime.name": "containerd"}.items()

    def parts(samples):
        return {(sample.name, float(sample.labels.get("le", 0))): sample.value
                for sample in samples if sample.name.startswith(RUNQUEUE)}
    histogram = parts(agent.metrics().select(pod="db-0"))
    assert parts(victoria.query('{pod="db-0"}', at)) == pytest.approx(histogram)
    assert histogram[RUNQUEUE + "_count", 0] >= 12
    assert victoria.ignored_samples() == 0
    assert not problems(agent)


@pytest.mark.parametrize("attributes", [0, 30])
def test_the_largest_configuration_loses_no_series(victoria, api, node, start_agent, attributes):
    extra = ",".join(f"{key}={text}" for key, text in numbered("extra.", attributes).items())
    agent = start_agent({**config_of(node, api, victoria.otlp_url, 16, 12), "sched": True},
                        env={"OTEL_RESOURCE_ATTRIBUTES": extra})
    pod = node.pod("shop", "db-0", numbered("key", 12))
    start(node, pod).run(STEPS, "sleep=3")
    announce(api, pod)
    agent.wait(lambda metrics: metrics.select(INFO, label_key11="a"))
    at = wait_stored(victoria, agent)
    (info,) = victoria.query(f'{INFO}{{pod="db-0"}}', at)
    assert len(info.labels) == 40 and info.labels["label_key11"] == "a"
    (cpu,) = victoria.query(f'{CPU}{{pod="db-0"}}', at)
    assert victoria.ignored_samples() == 0
    if not attributes:
        assert not problems(agent) and cpu.labels["k8s.pod.uid"] == pod.uid
        return
    assert "extra.09" in cpu.labels and "extra.10" not in cpu.labels
    assert problems(agent) == [("OTEL_RESOURCE_ATTRIBUTES", "too_many_labels")]
    assert "extra.10 and the attributes that sort after it are left out of the units'" in agent.log


def test_the_problem_begins_where_old_backends_cut_labels_off(tmp_path, api, node, start_agent):
    pod = node.pod("shop", "db-0", numbered("key", 12))
    start(node, pod)
    with VictoriaMetrics(tmp_path / "old") as victoria:
        agent = start_agent(config_of(node, api, victoria.write_url, 8, 11))
        announce(api, pod)

        def is_stored_whole(**labels):
            (info,) = agent.wait(lambda metrics: metrics.select(INFO, **labels)).select(INFO)
            wait_stored(victoria, agent)
            return {"__name__": INFO, **info.labels} in [row[0] for row in victoria.history(INFO)]

        assert not is_stored_whole(label_key10="a")
        assert problems(agent) == [("Remote-Write", "too_many_labels")]
        agent.reload(config_of(node, api, victoria.write_url, 8, 10))
        # A new series is found some time after its samples are stored.
        wait_for(lambda: is_stored_whole(label_key09="a", label_key10=None), "the whole series")
        assert not problems(agent)
        agent.stop()
    assert f"Remote-Write: {INFO} can have 31 labels" in agent.log


@pytest.mark.parametrize("protocol, more, with_cadvisor, expected", [
    ("remote-write", {}, False, "can have 40 labels with its name"),
    ("remote-write", {"metrics": {"drop": ["*_info"]}}, False, None),
    ("otlp", {}, False, None),
    ("otlp", {}, True, "can have 41 labels with its name"),
    ("otlp", {"labels": {"note": "x" * 4097}}, False, "every series with the label note"),
])
def test_check_says_what_cannot_fit(tmp_path, receiver, protocol, more, with_cadvisor, expected):
    (tmp_path / "perf.json").write_text('{"core": {"events": ["page-faults"]}}')
    (tmp_path / "config.json").write_text(json.dumps({
        "listen": "off", "spool": "off", "locks": False, "sched": False,
        "counters": {"engine": "cgroup"}, "cgroups": {"exclude": ["/*"]},
        "labels": numbered("own", 16), "kubernetes": {"pod_labels": list(numbered("key", 12))},
        "push": [{"url": receiver.url, "protocol": protocol}], **more}))
    flags = ["--perf_events_config", tmp_path / "perf.json"] if with_cadvisor else []
    result = cgmeter("check", "-c", tmp_path / "config.json", *flags)
    assert result.returncode == 0, result.stderr
    lines = re.findall(r"^config +problem .*", result.stdout, re.MULTILINE)
    assert [expected in line for line in lines] == ([True] if expected else []), result.stdout
