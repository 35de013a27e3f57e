"""Nobody gets another's name by copying a cgroup's path."""

import json
import os
import secrets

import pytest
from harness import NO_BPF, workload
from harness.cgroups import remove_directory
from harness.kubernetes import Node

CPU = "cgmeter_cpu_seconds_total"
INFO = "cgmeter_container_info"
ANN, BOB = 61001, 61002
HOME = f"user.slice/user-{ANN}.slice/user@{ANN}.service/"
LAST_CPU = max(os.sched_getaffinity(0))


@pytest.fixture
def node(tmp_path, cgroups):
    cgroups.make(HOME[:-1]).delegate(ANN)
    return Node(tmp_path / "root", cgroups)


def open_to_all(cgroup):
    for directory in cgroup.dirs:
        os.chmod(directory, 0o777)


def names(metrics, cgroup):
    """All that its series say about who it is."""
    keys = ("namespace", "pod", "container", "container_id", "pod_uid")
    return {key: sample.labels[key] for sample in metrics.select(id=cgroup.path)
            for key in keys if key in sample.labels}


def named(agent, cgroup):
    return names(agent.wait(lambda m: m.select(id=cgroup.path), cgroup.path), cgroup)


def found_by(agent, name):
    result = agent.ask("why", name, "--duration", "50ms", "--format", "json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["ids"]


@pytest.mark.host_only
@pytest.mark.parametrize("when", ["before the agent", "BPF", "inotify"])
def test_a_user_cannot_copy_a_pod(node, start_agent, when):
    config = {**node.config, "namespaces": {"exclude": ["hidden"]}}
    pod, hidden = node.pod("shop", "db"), node.pod("hidden", "db")
    pod.cgroup("POD")
    real = pod.start()
    hidden.start()
    node.cgroups.make("system.slice/ci.service").delegate(ANN)
    open_to_all(node.cgroups.make("open"))
    if when != "before the agent":
        agent = start_agent(config, wrapper=NO_BPF if when == "inotify" else ())
    copies = {pod.cgroup(below=below, user=ANN): pod.ids["main"]
              for below in (HOME, "system.slice/ci.service/", "open/")}
    copies[hidden.cgroup(below=HOME, user=ANN)] = hidden.ids["main"]
    copies[pod.cgroup("POD", below=HOME, user=ANN)] = pod.ids["POD"]
    if when == "before the agent":
        agent = start_agent(config)

    for copy, container_id in copies.items():
        assert named(agent, copy) == {"container": f"user-{ANN}:{container_id[:12]}"}
    for name in ("shop/db", "db", "main", pod.ids["main"][:12]):
        assert found_by(agent, name) == [real.path]


def test_a_copy_that_is_gone_before_it_is_seen_is_the_users_too(node, start_agent):
    pod = node.pod("shop", "db")
    pod.link()
    agent = start_agent({**node.config, "interval": "2s"})
    with agent.suspended():
        node.cgroups.make("ci.service").delegate(ANN)
        open_to_all(node.cgroups.make("open"))
        real = pod.cgroup()
        copies = [pod.cgroup(below=below, user=ANN) for below in ("ci.service/", "open/")]
        remove_directory(real.dir.removesuffix(real.path) + node.cgroups.path)

    metrics = agent.wait(lambda m: m.select(INFO, id=real.path))
    assert names(metrics, real)["pod"] == "db"
    for copy in copies:
        assert names(metrics, copy) == {"container": f"user-{ANN}:{pod.ids['main'][:12]}"}


@pytest.mark.host_only
def test_rootless_containers_keep_their_own_names_and_no_others(node, start_agent):
    make = node.cgroups.make
    docker, own, namesake, poser = (secrets.token_hex(32) for _ in range(4))
    (node.root / "etc").mkdir()
    (node.root / "etc/passwd").write_text(f"ann:x:{ANN}:{ANN}::/home/ann:/bin/sh\n")
    node.write(f"var/lib/docker/containers/{docker}/config.v2.json", {"Name": "/wiki"})
    for container_id, name in ((own, "blog"), (namesake, "wiki"), (poser, "shop/db-0")):
        node.write(f"home/ann/.local/share/docker/containers/{container_id}/config.v2.json",
                   {"Name": f"/{name}"})
    (node.root / "run/runc/cache").mkdir(parents=True)
    real = {"wiki": make(f"docker-{docker}.scope"), "mailer.service": make("mailer.service"),
            "box": make("systemd-nspawn@box.service"), "cache": make("cache")}
    make("ci.service").delegate(ANN)
    make("bob.service").delegate(BOB)
    expected = {
        make(f"{HOME}docker-{own}.scope", user=ANN): "blog",
        make(f"{HOME}runc-later.scope", user=ANN): "later",
        make(f"{HOME}docker-{namesake}.scope", user=ANN): f"user-{ANN}:wiki",
        make(f"{HOME}docker-{poser}.scope", user=ANN): f"user-{ANN}:shop/db-0",
        make(f"{HOME}lxc.payload.wiki", user=ANN): f"user-{ANN}:wiki",
        make(f"{HOME}mailer.service", user=ANN): f"user-{ANN}:mailer.service",
        make(f"{HOME}systemd-nspawn@box.service", user=ANN): f"user-{ANN}:box",
        make(f"ci.service/docker-{docker}.scope", user=ANN): f"user-{ANN}:{docker[:12]}",
        make("bob.service/runc-later.scope", user=BOB): f"user-{BOB}:later",
    }
    no_unit = make(f"{HOME}cache", user=ANN)
    agent = start_agent(node.config)

    metrics = agent.metrics()
    assert {copy.path: names(metrics, copy).get("container") for copy in expected} == \
        {copy.path: name for copy, name in expected.items()}
    assert not metrics.select(id=no_unit.path)
    assert len(metrics.select(INFO, container_id=docker)) == 1
    for name, cgroup in (*real.items(), (docker[:12], real["wiki"])):
        assert found_by(agent, name) == [cgroup.path]

    later = node.cgroups.named("later")
    agent.wait(lambda m: [sample.labels["id"] for sample in m.select(CPU, container="later")]
               == [later.path], "the name to go to root's container")


@pytest.mark.host_only
def test_a_copy_is_no_pod_as_a_culprit_or_to_a_counter_rule(node, start_agent):
    pod = node.pod("shop", "db")
    real = pod.start()
    node.cgroups.outweigh_the_rest()
    victim = node.cgroups.named("victim")
    copies = [pod.cgroup(below=HOME, user=ANN), node.cgroups.make(f"{HOME}cron.service", user=ANN)]
    for cgroup in (victim, *copies):
        cgroup.spawn(workload("burn"), cpus=[LAST_CPU])
    agent = start_agent({"paths": node.config["paths"], "counters": {"groups": [], "rules": [
        {"match": match, "groups": [["cs"]]}
        for match in ({"namespace": "shop"}, {"container": "main"}, {"container": "cron.service"})
    ]}})

    answer = json.loads(agent.ask("why", "victim", "--duration", "1s", "--format", "json").stdout)
    culprits = {cause.get("culprit_id"): (cause.get("culprit"), cause.get("culprit_pod"))
                for cause in answer["causes"]}
    assert [culprits[copy.path] for copy in copies] == [
        (f"user-{ANN}:{pod.ids['main'][:12]}", None), (f"user-{ANN}:cron.service", None)]
    assert {sample.labels["id"] for sample in agent.fresh().select("container_perf_events_total")
            if sample.labels["id"].startswith(node.cgroups.path)} == {real.path}


@pytest.mark.host_only
@pytest.mark.parametrize("outer", ["runc-tenant.scope", "systemd-nspawn@tenant.service", "tenant"])
def test_a_container_cannot_copy_the_nodes_units(node, start_agent, outer):
    (node.root / "run/runc/tenant").mkdir(parents=True)
    pod = node.pod("shop", "db")
    pod.cgroup("POD")
    copy = pod.cgroup(below=f"{outer}/")
    service = node.cgroups.make(f"{outer}/system.slice/mailer.service")
    real = pod.start()
    metrics = start_agent(node.config).metrics()

    assert names(metrics, real)["pod"] == "db"
    assert names(metrics, copy) == {"container": f"tenant:{pod.ids['main'][:12]}"}
    assert not metrics.select(id=service.path)


def only_our_tree(node):
    """Whether the node has a kubelet must not depend on what else runs on this machine."""
    config = {**node.config, "paths": {**node.config["paths"], "cgroup": node.cgroups.make("").dir}}
    return config, lambda cgroup: cgroup.path.removeprefix(node.cgroups.path)


@pytest.mark.host_only
def test_pods_in_a_container_are_believed_only_if_the_node_has_no_other(node, start_agent):
    config, id_of = only_our_tree(node)
    pod = node.pod("shop", "db")
    pod.link()
    in_kind = pod.cgroup(below="runc-kind.scope/")
    copy = pod.cgroup(below="runc-tenant.scope/")
    agent = start_agent(config)
    metrics = agent.metrics()
    assert [sample.labels["id"] for sample in metrics.select(CPU, pod="db")] == [id_of(in_kind)]
    assert metrics.select(CPU, id=id_of(copy), container=f"tenant:{pod.ids['main'][:12]}")

    node.cgroups.make("kubepods")
    agent.wait(lambda m: not m.select(pod="db"), "the name to be withdrawn")
    agent.stop()
    assert not agent.start().metrics().select(pod="db")


@pytest.mark.host_only
@pytest.mark.parametrize("below, user", [(HOME, ANN), ("runc-kind.scope/", None)])
def test_the_kubelet_that_runs_the_agent_is_believed(node, start_agent, below, user):
    node.cgroups.make("kubepods")
    node.cgroups.make("bob.service").delegate(BOB)
    own, pod = node.pod("system", "cgmeter"), node.pod("shop", "db")
    pod.link()
    real = pod.cgroup(below=below, user=user)
    pod.cgroup(below="bob.service/", user=BOB)
    pod.cgroup(below="runc-tenant.scope/")
    agent = start_agent(node.config, wrapper=[
        workload("enter"), "", own.cgroup(below=below, user=user).dir, "--"])
    assert [sample.labels["id"] for sample in agent.metrics().select(CPU, pod="db")] == [real.path]
