"""The chart on a real kubelet. The tests share one cluster and run in this order."""

import base64
import fcntl
import json
import os
import struct
import subprocess
import termios
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import objects
import pytest
from cluster import CHART, NODE, PATIENCE, POSSIBLE_CPUS, PUSH_URL, START_PATIENCE, TEST_IMAGE
from harness import REPO
from harness.agent import WAIT_SOURCES, cgmeter
from harness.exposition import Metrics

CPU = "cgmeter_cpu_seconds_total"
INFO = "cgmeter_container_info"
EVENTS = "container_perf_events_total"
COLLECTIONS = "cgmeter_agent_collections_total"
VICTIM = 'namespace="shop",pod="db-0",container="postgres"'
NOISY = 'namespace="batch",pod=~"noisy-.*",container="hog"'
TENANT = "shop", "db-0"
SCRAPER = "default", f"static-{NODE}"


class Release:
    """The installed chart, and questions to the Prometheus that it pushes to."""

    def __init__(self, cluster, prometheus):
        self.cluster, self.prometheus = cluster, prometheus
        # The guest has no PMU, so the extra events are software ones. An emulated CPU would also
        # be over any budget.
        self.config = {
            "interval": "4s",
            "labels": {"cluster": "test"},
            "kubernetes": {"pod_labels": ["app"]},
            "counters": {"presets": {"faults": [["minor-faults"]], "secret": [["cpu-clock"]]},
                         "allowed_presets": ["faults"]},
            **{source: {"cpu_budget": "100%"} for source in WAIT_SOURCES},
            "push": [{"url": PUSH_URL, "bearer_token_file": "/run/secrets/push/token"}],
        }
        self.values = {"config": self.config, "secrets": ["push"], "minReadySeconds": 0}

    def install(self):
        self.cluster.helm("upgrade", "--install", "cgmeter", CHART, "--namespace=cgmeter",
                          "--values=-", input=json.dumps(self.values))

    def pods(self, namespace, selector):
        return self.cluster.get("pods", "-n", namespace, "-l", selector)["items"]

    def ready_pod(self, namespace, selector, other_than=None):
        def find():
            for pod in self.pods(namespace, selector):
                ready = [status["ready"] for status in pod["status"].get("containerStatuses", [])]
                if ready and all(ready) and pod["metadata"]["name"] != other_than:
                    return pod
        return self.cluster.wait(find, f"{selector} in {namespace} to be ready", START_PATIENCE)

    def agent(self, other_than=None):
        return self.ready_pod("cgmeter", "app.kubernetes.io/name=cgmeter", other_than)

    def noisy_name(self):
        return self.ready_pod("batch", "app=noisy")["metadata"]["name"]

    def wait(self, query):
        return self.cluster.wait(lambda: self.prometheus.query(query), query)

    def wait_gone(self, query):
        self.cluster.wait(lambda: not self.prometheus.query(query), f"the end of {query}")

    def seen(self, selector):
        """The series that there have been, once there is one."""
        return self.cluster.wait(lambda: self.prometheus.history(selector), selector)

    def ask(self, *arguments, **options):
        return self.cluster.kubectl("cgmeter", *arguments, **options)

    def fetch(self, client, *paths, token=None):
        """What a pod gets from the agent's address: a status and a body for each path."""
        header = f"Authorization: Bearer {token}\\r\\n" if token else ""
        address = self.agent()["status"]["podIP"]
        script = "".join(f"printf 'GET {path} HTTP/1.0\\r\\n{header}\\r\\n' | nc {address} 9746;"
                         "echo '<end>';" for path in paths)
        output = self.cluster.kubectl("exec", "-n", *client, "--", "sh", "-c", script).stdout
        return [(int(reply.split()[1]), reply.partition("\n\n")[2])
                for reply in output.split("<end>\n")[:-1]]

    def statuses(self, client, *paths, **options):
        return [status for status, _ in self.fetch(client, *paths, **options)]

    def refresh_volumes(self):
        """A change to the pod makes the kubelet do that now, and not within a minute."""
        self.cluster.kubectl("annotate", "--overwrite", "-n", "cgmeter", "pod",
                             self.agent()["metadata"]["name"], f"refresh={time.time()}")


@pytest.fixture(scope="module")
def release(cluster, prometheus):
    installed = Release(cluster, prometheus)
    cluster.apply(*map(objects.namespace, ("cgmeter", "shop", "batch")),
                  objects.named("v1", "Secret", "cgmeter/push", stringData={"token": "t0ken"}))
    cluster.apply(objects.custom_resource("monitoring.coreos.com", "PodMonitor", "podmonitors",
                                          "Namespaced"))
    installed.install()
    installed.agent()
    cluster.apply(objects.victim(), objects.noisy(), objects.blink())
    cluster.on_node(f"cat >/tmp/static.json <<'END'\n{json.dumps(objects.static_pod())}\nEND\n"
                    "mv /tmp/static.json /etc/manifests")
    installed.ready_pod("shop", "app=db")
    installed.noisy_name()
    return installed


def container_id(status):
    return status["containerID"].removeprefix("containerd://")


def permissions(cluster, account):
    table = cluster.kubectl("auth", "can-i", "--list", "--no-headers",
                            f"--as=system:serviceaccount:cgmeter:{account}").stdout
    return {" ".join(line.split()) for line in table.splitlines()}


def test_every_source_is_active_without_privileged(release, cluster):
    for source in ("usage", "counters", *WAIT_SOURCES, "names", "kubernetes"):
        release.wait(f'cgmeter_agent_source_up{{source="{source}",node="{NODE}"}} == 1')
    assert not release.agent()["spec"]["containers"][0]["securityContext"]["privileged"]
    assert cluster.on_node("cat /proc/sys/kernel/perf_event_paranoid") == "3\n"
    profile = cluster.on_node("cat /proc/$(busybox pidof cgmeter)/attr/current")
    assert profile == "cri-containerd.apparmor.d (enforce)\n"


def test_by_default_a_tenants_pod_reads_only_the_probes(release):
    """This cluster's network ignores the NetworkPolicy, so the refusals are the agent's."""
    release.wait(f"{CPU}{{{NOISY}}}")
    replies = release.fetch(TENANT, "/healthz", "/readyz", "/metrics", "/collection", "/snapshot",
                            "/snapshot/history")
    assert [status for status, _ in replies] == [200, 200, 403, 403, 403, 403]
    assert not [body for _, body in replies if "noisy" in body or "kubepods" in body]


def test_counters_lock_waits_and_blame_arrive_under_the_right_names(release, cluster):
    noisy = release.noisy_name()

    def write(namespace, pod, size):
        cluster.kubectl("exec", "-n", namespace, pod, "--", "pwriter", "/shared/file", size, 10)
    with ThreadPoolExecutor() as pool:
        list(pool.map(write, ("shop", "batch"), ("db-0", noisy), (64, 8 << 20)))

    for pod in (VICTIM, NOISY):
        release.wait(f'{EVENTS}{{{pod},event="context-switches",cluster="test"}} > 10')
    release.wait(f"{CPU}{{{NOISY}}} > 1")
    release.wait(f"sum(cgmeter_lock_wait_seconds_total{{{VICTIM}}}) > 1")
    culprit = f'cause="neighbour",culprit_namespace="batch",culprit_pod="{noisy}"'
    release.wait(f'cgmeter_blame_seconds_total{{{VICTIM},resource="lock",{culprit}}} > 1')
    release.wait(f'cgmeter_blame_seconds_total{{{VICTIM},resource="cpu",{culprit}}} > 0')


def test_the_plugin_asks_the_agent_on_the_pods_node(release):
    assert "shop/db-0" in release.ask("why", "shop/db-0/postgres", "--duration=1s").stdout
    locks = release.ask("locks", "-n", "shop", "db-0", "--duration", "1s", "--format", "json")
    assert json.loads(locks.stdout)
    assert "db-0" in release.ask("stat", "--node", NODE, "--duration", "1s").stdout
    missing = release.ask("why", "shop/db-9", check=False)
    assert missing.returncode == 1 and '"db-9" not found' in missing.stderr
    no_agent = release.ask("top", "--node", "elsewhere", check=False)
    assert no_agent.returncode == 1 and "no cgmeter agent is running" in no_agent.stderr


def test_the_plugin_looks_back_in_the_users_time_zone(release, tmp_path):
    zone, file = ZoneInfo("Asia/Kolkata"), tmp_path / "incident.cgm"
    since = (datetime.now(zone) - timedelta(seconds=5)).strftime("%H:%M:%S")
    local = "--timezone", zone.key

    assert "shop/db-0" in release.ask("why", "--since", since, "shop/db-0", *local).stdout
    assert release.ask("why", "--node", NODE, "--since", "10s ago").stdout
    outside = release.ask("stat", "--node", NODE, "--since", "2001-02-03 04:05", "--duration", "1m",
                          *local, check=False)
    assert outside.returncode == 1
    assert "2001-02-03 04:05:00 to 04:06:00 IST is outside the history" in outside.stderr
    release.ask("record", "shop/db-0", "--since", "1m", "--output", str(file))
    assert "shop/db-0" in cgmeter("stat", "--input", file).stdout


def test_the_plugin_gives_top_a_terminal(release, cluster):
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 160, 0, 0))
    with open(ours, "r+b", buffering=0) as terminal:
        top = subprocess.Popen(["kubectl", "cgmeter", "top", "shop/db-0"], env=cluster.env,
                               stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        os.set_blocking(ours, False)
        screen = bytearray()
        cluster.wait(lambda: screen.extend(terminal.read(65536) or b"") or b"db-0" in screen, "top")
        terminal.write(b"q")
        assert top.wait(PATIENCE) == 0
    assert b"\x1b[" in screen


def test_the_api_adds_workload_image_and_labels(release, cluster):
    pod = release.ready_pod("shop", "app=db")
    [info] = release.wait(f'{INFO}{{{VICTIM},workload="StatefulSet/db"}}')
    expected = {"image": TEST_IMAGE, "label_app": "db", "qos": "BestEffort",
                "pod_uid": pod["metadata"]["uid"],
                "container_id": container_id(pod["status"]["containerStatuses"][0])}
    assert expected.items() <= info.labels.items()
    assert "label_tier" not in info.labels
    assert info.labels["id"].endswith(".scope") == (cluster.driver == "systemd")
    release.wait(f'{INFO}{{{NOISY},workload="Deployment/noisy"}}')
    release.wait(f'{INFO}{{namespace="cgmeter",container="cgmeter",workload="DaemonSet/cgmeter"}}')


def test_an_annotation_turns_on_an_allowed_preset(release, cluster):
    cluster.kubectl("annotate", "-n", "batch", "pod", release.noisy_name(),
                    "cgmeter/presets=secret,major-faults,faults")
    [sample] = release.wait(f'{EVENTS}{{event="minor-faults"}}')
    assert sample.labels["container"] == "hog"
    assert not release.prometheus.query(f'{EVENTS}{{event=~"cpu-clock|major-faults"}}')


def test_a_label_rule_in_the_configmap_takes_effect_without_a_restart(release, cluster):
    before = release.agent()
    release.config["counters"]["rules"] = [
        {"match": {"labels": {"tier": "hot"}}, "groups": [["task-clock"]]}]
    release.install()
    release.refresh_volumes()
    release.wait(f'{EVENTS}{{{VICTIM},event="task-clock"}}')
    cluster.kubectl("exec", "-n", "shop", "db-0", "--", "burn", "-s", "0.2")
    release.wait(f'{EVENTS}{{{VICTIM},event="task-clock"}} > 1e8')
    assert len(release.prometheus.query(f'{EVENTS}{{event="task-clock"}}')) == 1
    [status] = release.agent()["status"]["containerStatuses"]
    assert container_id(status) == container_id(before["status"]["containerStatuses"][0])


def test_init_and_ephemeral_containers_are_named(release, cluster):
    cluster.kubectl("debug", "-n", "shop", "db-0", f"--image={TEST_IMAGE}", "--container=debugger",
                    "--profile=baseline", "--image-pull-policy=Never", "--", "burn", "-s", "0.05")
    for name in ("migrate", "debugger"):
        release.seen(f'{INFO}{{pod="db-0",container="{name}",image="{TEST_IMAGE}"}}')


def test_a_static_pod_and_its_restarted_container_are_named(release, cluster):
    def restarted():
        pod = release.ready_pod("default", "app=static")
        return pod if pod["status"]["containerStatuses"][0]["restartCount"] else None

    pod = cluster.wait(restarted, "the static pod's restart", START_PATIENCE)
    [status] = pod["status"]["containerStatuses"]
    config_hash = pod["metadata"]["annotations"]["kubernetes.io/config.hash"]
    labels = (f'namespace="default",pod="static-{NODE}",container="main",label_app="static",'
              f'qos="Guaranteed",pod_uid="{config_hash}",workload=""')
    # The status does not always keep the id of the run before.
    for match in "=", "!=":
        release.seen(f'{INFO}{{{labels},container_id{match}"{container_id(status)}"}}')


def test_a_scraper_that_is_named_by_its_address_reads_the_metrics_and_no_more(release, cluster):
    address = release.ready_pod("default", "app=static")["status"]["podIP"]
    release.config["access"] = {"metrics_from": address}
    release.install()
    release.refresh_volumes()
    cluster.wait(lambda: release.statuses(SCRAPER, "/metrics") == [200], "the reload")
    (_, metrics), (snapshot, _) = release.fetch(SCRAPER, "/metrics", "/snapshot")
    assert 'pod="db-0"' in metrics and snapshot == 403
    assert release.statuses(TENANT, "/metrics", "/collection") == [403, 403]


def test_a_job_that_lives_under_a_second_arrives_named(release):
    job = 'namespace="batch",pod=~"blink-.*",container="once"'
    release.seen(f'{INFO}{{{job},workload="CronJob/blink"}}')
    release.wait(f'max_over_time({EVENTS}{{{job},event="page-faults"}}[30m]) > 0')
    [(_, samples)] = release.seen(f'{EVENTS}{{{job},event="page-faults"}}')
    assert samples[0][1] == 0


def test_a_deleted_pods_series_go_stale(release, cluster):
    release.wait(f"{CPU}{{{NOISY}}}")
    cluster.kubectl("delete", "-n", "batch", "deployment/noisy", "--wait=false")
    release.wait_gone(f"{{{NOISY}}}")
    # Without markers, Prometheus would have shown the last samples for five minutes.
    assert release.prometheus.query(f"last_over_time({CPU}{{{NOISY}}}[4m])")


def test_no_pause_container_was_ever_pushed(release):
    def paths(selector):
        return {labels["id"] for labels, _ in release.prometheus.history(selector)}
    # By path: under emulation a container's start can outlast its wait for a name.
    assert paths('{id=~".*kubepods.*"}') == paths(f'{INFO}{{container!=""}}')


def test_the_memory_limit_holds_with_the_maps_of_a_large_node(release, cluster):
    assert cluster.on_node("cat /sys/devices/system/cpu/possible") == f"0-{POSSIBLE_CPUS - 1}\n"
    [info] = release.wait(f'{INFO}{{container="cgmeter"}}')
    peak, limit = map(int, cluster.on_node(
        f"cd '/sys/fs/cgroup{info.labels['id']}'; cat memory.peak memory.max").split())
    print(f"peak {peak >> 20} MiB of {limit >> 20} MiB")
    assert peak < limit / 2
    assert release.agent()["status"]["containerStatuses"][0]["restartCount"] == 0


def test_the_agent_may_only_list_and_watch_pods_and_logs_no_secret(release, cluster):
    granted = permissions(cluster, "cgmeter") - permissions(cluster, "default")
    assert granted == {"pods [] [] [list watch]"}
    log = cluster.kubectl("logs", "-n", "cgmeter", "daemonset/cgmeter").stdout
    assert "kubernetes" in log and objects.SECRET not in log and "t0ken" not in log


def test_a_rolling_update_loses_no_spooled_batch(release, cluster, prometheus):
    def collections():
        [(_, metrics)] = release.fetch(SCRAPER, "/metrics")
        return Metrics(metrics).value(COLLECTIONS)

    old = release.agent()["metadata"]["name"]
    prometheus.stop()
    undelivered = collections() + 1
    cluster.wait(lambda: collections() > undelivered, "a collection that only the spool holds")
    del release.config["access"]
    release.values.update(rollOnConfigChange=True, sysAdmin=False, profile={"enabled": True},
                          podMonitor={"enabled": True})
    release.config.update(namespaces={"exclude": ["default"]}, metrics={"drop": ["*_bucket"]})
    release.install()
    release.agent(other_than=old)
    prometheus.start()

    release.wait(f"resets({COLLECTIONS}[30m]) == 1")
    [(_, samples)] = release.seen(COLLECTIONS)
    counts = [int(value) for _, value in samples]
    spooled_until = counts.index(1, 1)
    assert spooled_until >= undelivered, "the old pod's last batches came by the spool"
    assert counts == [*range(1, spooled_until + 1), *range(1, len(counts) - spooled_until + 1)]


def test_excluded_namespaces_and_dropped_metrics_are_no_longer_pushed(release):
    since = "time() - timestamp({}) < time() - " + str(release.seen(COLLECTIONS)[0][1][-1][0])
    release.wait(since.format(f"cgmeter_runqueue_wait_seconds_count{{{VICTIM}}}"))
    for selector in (f'{CPU}{{namespace="default"}}', "cgmeter_runqueue_wait_seconds_bucket"):
        assert release.prometheus.history(selector)
        assert not release.prometheus.query(since.format(selector))


def test_only_the_pod_monitors_token_reads_the_metrics_and_it_outlives_an_upgrade(release, cluster):
    def token():
        monitor = cluster.get("podmonitor", "-n", "cgmeter", "cgmeter")
        reference = monitor["spec"]["podMetricsEndpoints"][0]["authorization"]["credentials"]
        secret = cluster.get("secret", "-n", "cgmeter", reference["name"])
        return base64.b64decode(secret["data"][reference["key"]]).decode()

    first = token()
    release.install()
    assert token() == first
    (status, metrics), (snapshot, _) = release.fetch(SCRAPER, "/metrics", "/snapshot", token=first)
    assert status == 200 and 'pod="db-0"' in metrics and snapshot == 403
    assert release.statuses(TENANT, "/metrics", "/collection", "/snapshot") == [401, 401, 403]
    own = cluster.kubectl("create", "token", "-n", "shop", "default").stdout.strip()
    assert release.statuses(TENANT, "/metrics", token=own) == [401]
    assert permissions(cluster, "cgmeter-scraper") == permissions(cluster, "default")


def test_without_sys_admin_only_a_paranoid_kernels_counters_are_missing(release, cluster):
    for source in WAIT_SOURCES:
        release.wait(f'cgmeter_agent_source_up{{source="{source}"}} == 1')
    assert "perf_event_paranoid" in release.ask("check", "--node", NODE).stdout
    cluster.on_node("echo 2 >/proc/sys/kernel/perf_event_paranoid")
    report = release.ask("check", "--node", NODE).stdout
    assert "perf_event_paranoid" not in report and "page-faults" in report


def test_the_plugin_fetches_a_profile_across_apparmor_profiles(release, cluster, tmp_path):
    cluster.kubectl("exec", "-n", "shop", "db-0", "--",
                    "sh", "-c", "leaves split 600 >/dev/null 2>&1 &")

    def profile(*flags):
        release.ask("profile", *flags, "shop/db-0", "--duration", "3s", "--output",
                    tmp_path / "db.folded")
        return (tmp_path / "db.folded").read_text().splitlines()
    # On a starved host the guest may not run the workload at all in those seconds.
    stacks = cluster.wait(profile, "a profile with samples")
    assert any(line.startswith("shop/db-0/postgres;") and ";main;" in line for line in stacks)

    # More threads than the node has CPUs.
    cluster.kubectl("exec", "-n", "shop", "db-0", "--",
                    "sh", "-c", "for _ in 1 2 3; do leaves split 600 >/dev/null 2>&1 & done")
    stacks = cluster.wait(lambda: profile("--off-cpu"), "a profile of waits")
    cluster.on_node("kill $(busybox pidof leaves)")
    assert any(";main;" in line and ";[wait cpu];" in line for line in stacks)


def test_the_api_server_accepts_the_plain_manifest(release, cluster):
    cluster.kubectl("apply", "--dry-run=server", "--validate=strict", "-f",
                    REPO / "deploy/cgmeter.yaml")
