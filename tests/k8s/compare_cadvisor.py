"""Our cAdvisor series beside those of the real one in the kubelet. `make test-k8s-cadvisor`."""

import http.client
import time

import objects
import pytest
from harness import remote_write
from harness.exposition import Metrics
from test_cluster import Release

POD = {"namespace": "shop", "pod": "steady"}
# The kubelet's series that cgmeter does not have, as docs/cadvisor.md lists them.
LEFT_OUT = ("blkio_device_usage_total", "cpu_load_", "file_descriptors", "sockets", "tasks_state",
            "ulimits_soft", "memory_kernel_usage", "memory_total_", "health_state")
CLOCKS = {"container_last_seen", "container_start_time_seconds"}
QUERIES = [
    'sum by (namespace, pod, container) '
    '(rate(container_cpu_usage_seconds_total{%s,image!=""}[5m]))',
    'sum by (pod) (rate(container_cpu_usage_seconds_total{%s,container=""}[5m]))',
    *('sum by (namespace, pod, container) (container_memory_' + name +
      '{%s,image!="",container!="",container!="POD"})'
      for name in ("working_set_bytes", "rss", "cache", "swap")),
    'sum by (container) (increase(container_cpu_cfs_throttled_periods_total{%s,container!=""}[5m]))'
    ' / sum by (container) (increase(container_cpu_cfs_periods_total{%s,container!=""}[5m]))',
    *(f'sum by (pod) (rate(container_network_{direction}_{name}_total{{%s}}[5m]))'
      for direction in ("receive", "transmit") for name in ("bytes", "packets", "packets_dropped")),
    *(f'sum by (pod, container) (rate(container_fs_{direction}{unit}_total'
      '{%s,container!="",device=~"(/dev.+)|nvme.+|sd.+|vd.+"}[5m]))'
      for direction in ("reads", "writes") for unit in ("", "_bytes")),
    'sum by (container) (rate(container_cpu_usage_seconds_total{%s,name!=""}[5m])) / sum by '
    '(container) (container_spec_cpu_quota{%s,name!=""} / container_spec_cpu_period{%s,name!=""})',
    'sum by (name) (container_memory_working_set_bytes{%s,name!=""}) / sum by (name) '
    '(container_spec_memory_limit_bytes{%s} > 0)',
]


@pytest.fixture(scope="module")
def release(cluster, prometheus):
    installed = Release(cluster, prometheus)
    installed.config.update(cadvisor=True, counters=False, sched=False, locks=False)
    cluster.apply(*map(objects.namespace, ("cgmeter", "shop")),
                  objects.named("v1", "Secret", "cgmeter/push", stringData={"token": "t0ken"}))
    installed.install()
    limits = {"limits": {"cpu": "0.3", "memory": "128Mi"}}
    pod = objects.named("v1", "Pod", "shop/steady", spec=objects.pod_spec(
        objects.container("main", objects.IDLE, resources=limits),
        objects.container("helper", objects.IDLE, securityContext={"privileged": True})))
    pod["metadata"]["labels"] = {"app": "steady"}
    installed.agent()
    cluster.apply(pod)
    installed.ready_pod("shop", "app=steady")
    return installed


def keyed(samples):
    """The sandbox's image is the one label whose value differs."""
    found = {}
    for name, labels, value in samples:
        labels = {key: text for key, text in labels.items()
                  if text and key not in ("__name__", "node", "cluster")}
        if "image" in labels and "container" not in labels:
            labels["image"] = "pause"
        found[name, tuple(sorted(labels.items()))] = value
    return found


def read_both(release, **labels):
    text = release.cluster.scrape_kubelet("/metrics/cadvisor")
    # Its samples have timestamps.
    lines = (line.rpartition("} ") for line in text.splitlines())
    theirs = Metrics("\n".join(f"{head}}} {rest.split()[0]}" for head, _, rest in lines if head))
    selector = ",".join(f'{key}="{value}"' for key, value in labels.items())
    ours = release.prometheus.query(f'{{__name__=~"container_.*|machine_.*",{selector}}}')
    return keyed(ours), keyed(sample for sample in theirs.select(**labels)
                              if not sample.name.removeprefix("container_").startswith(LEFT_OUT))


def differences(ours, theirs):
    def agree(key):
        if key not in ours or key not in theirs:
            return False
        if key[0] in CLOCKS:
            return ours[key] == pytest.approx(theirs[key], abs=90)
        return ours[key] == pytest.approx(theirs[key], rel=0.01 if "_total" in key[0] else 0.02)
    return {key: (ours.get(key), theirs.get(key)) for key in {*ours, *theirs} if not agree(key)}


def wait_agreement(release):
    """The kubelet reads a cgroup once a minute, so the pod idles until both have caught up."""
    deadline = time.monotonic() + 150
    while True:
        ours, theirs = read_both(release, **POD)
        wrong = differences(ours, theirs)
        if theirs and not wrong:
            return ours, theirs
        assert time.monotonic() < deadline, "\n".join(map(str, sorted(wrong.items())))
        time.sleep(5)


def store(prometheus, job, series, time_ms):
    connection = http.client.HTTPConnection("127.0.0.1", prometheus.port)
    for (name, labels), value in series.items():
        connection.request("POST", "/api/v1/write", remote_write.encode(
            {"__name__": name, **dict(labels), "job": job, "namespace": "copy"}, time_ms, value))
        response = connection.getresponse()
        assert response.status == 204, response.read()
        response.read()
    connection.close()


def test_a_pod_has_the_same_series_and_the_usual_queries_agree(release, cluster, prometheus):
    for number in range(2):
        cluster.kubectl("exec", "-n", "shop", "steady", "-c", "main", "--", "sh", "-c",
                        f"burn -m 16 -c {1 + 3 * number}; echo | nc 10.96.0.4 9090; true")
        cluster.kubectl("exec", "-n", "shop", "steady", "-c", "helper", "--", "sh", "-ec",
                        "dd if=/dev/vda of=/dev/null bs=8k count=300 iflag=direct; "
                        "dd if=/dev/zero of=/dev/vda bs=32k count=200 oflag=direct")
        time.sleep(10)
        both, now_ms = wait_agreement(release), int(time.time() * 1000)
        for job, series in zip(("cgmeter", "kubelet"), both):
            store(prometheus, job, series, now_ms)
    print(f"\n{len(both[0])} series of {len({name for name, _ in both[0]})} metrics agree")
    assert max(value for (name, _), value in both[0].items()
               if name == "container_fs_writes_bytes_total") == 2 * 200 * 32 * 1024

    for query in QUERIES:
        ours, theirs = (keyed(prometheus.query(query.replace("%s", f'job="{job}"')))
                        for job in ("cgmeter", "kubelet"))
        assert theirs and ours == pytest.approx(theirs, rel=0.02), query


def test_the_root_and_the_machine_agree(release):
    ours, theirs = read_both(release, id="/")
    for name in "memory_working_set_bytes", "memory_rss", "spec_memory_limit_bytes":
        key = f"container_{name}", (("id", "/"),)
        assert ours[key] == pytest.approx(theirs[key], rel=0.1)
    assert {key for key in theirs if "_network_" in key[0]} == {
        key for key in ours if "_network_" in key[0]}
    print("\nof the root, only the kubelet's:", sorted({key[0] for key in theirs.keys() - ours}))
    [machine] = release.prometheus.query("machine_memory_bytes")
    ours, theirs = read_both(release, boot_id=machine.labels["boot_id"])
    for name in "machine_memory_bytes", "machine_cpu_cores":
        assert [value for key, value in ours.items() if key[0] == name] == [
            value for key, value in theirs.items() if key[0] == name]
