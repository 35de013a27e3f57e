"""Units come and go."""

import os
import resource
import secrets
import subprocess

import pytest
from harness import NO_BPF, server_program, wait_for, workload
from harness.cgroups import V1, result_of
from harness.runc import Runc

CPU = "cgmeter_cpu_seconds_total"
INFO = "cgmeter_container_info"
PROBLEM = "cgmeter_agent_problem"
USAGE_ONLY = {name: {"enabled": False} for name in ("counters", "locks", "sched")}
UID = "06645a9d-c467-40d4-b416-801bf990ea4b"


@pytest.fixture(params=["BPF", "inotify"])
def start(request, start_agent):
    def start(config=None):
        agent = start_agent({**USAGE_ONLY, **(config or {})},
                            wrapper=NO_BPF if request.param == "inotify" else ())
        agent.wait_log(f"watched with {request.param}")
        return agent
    return start


def ids(metrics, cgroups):
    return {sample.labels["id"] for sample in metrics.select(CPU)
            if sample.labels["id"].startswith(cgroups.path)}


def burn(cgroup, seconds):
    """What that cost, with the workload's start and exit, which are long in a guest."""
    before = cgroup.charged()
    cgroup.run(workload("burn"), "-c", seconds)
    spent = cgroup.charged() - before
    assert spent >= seconds
    return spent


def about(seconds):
    """The last moments of a process are counted after its parent has seen it exit."""
    return pytest.approx(seconds, abs=0.02)


def test_units_are_found_at_the_start_and_later_and_leave(cgroups, start):
    early = cgroups.container()
    cgroups.make("plain/no-unit")
    agent = start()
    assert ids(agent.metrics(), cgroups) == {early.path}

    late = cgroups.make("deep/er/system.slice/web.service")
    agent.wait(lambda m: ids(m, cgroups) == {early.path, late.path})
    early.remove()
    agent.wait(lambda m: ids(m, cgroups) == {late.path})


def test_a_pods_container_carries_what_its_path_says(cgroups, start_agent):
    container_id = secrets.token_hex(32)
    unit = cgroups.make(f"kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod"
                        f"{UID.replace('-', '_')}.slice/cri-containerd-{container_id}.scope")
    agent = start_agent({**USAGE_ONLY, "labels": {"cluster": "prod"}})

    [info] = agent.metrics().select(INFO, id=unit.path)
    assert info.labels == {"id": unit.path, "node": "test-node", "cluster": "prod", "pod_uid": UID,
                           "container_id": container_id, "qos": "Burstable",
                           "runtime": "containerd"}


def test_include_exclude_and_roll_up(cgroups, start):
    agent = start({"cgroups": {"include": [f"{cgroups.path}/batch/*"],
                               "exclude": [f"{cgroups.path}/batch/skip*", "*/hidden.service"]}})
    job, child = cgroups.make("batch/job"), cgroups.make("batch/job/step/1")
    skipped = cgroups.make("batch/skipped/runc-inner.scope")
    cgroups.make("hidden.service")
    before = agent.fresh()
    spent = burn(job, 0.1) + burn(child, 0.2)
    burn(skipped, 0.3)

    after = agent.fresh()
    assert ids(after, cgroups) == {job.path}
    assert after.value(CPU, id=job.path) == about(spent)
    assert after.value(CPU, id="other") - before.value(CPU, id="other") >= 0.29


def test_a_unit_leaves_out_the_units_nested_in_it(cgroups, start):
    agent = start()
    service, inner = cgroups.make("k3s.service"), cgroups.make("k3s.service/runc-app.scope")
    own, nested = burn(service, 0.1), burn(inner, 0.4)

    metrics = agent.fresh()
    assert metrics.value(CPU, id=service.path) == about(own)
    assert metrics.value(CPU, id=inner.path) == about(nested)


def test_a_path_that_is_made_again_is_one_series(cgroups, start):
    agent = start({"interval": "1s"})
    spent = 0
    for _ in range(2):
        unit = cgroups.make("web.service")
        spent += burn(unit, 0.2)
        agent.wait(lambda m: m.total(CPU, id=unit.path) >= spent * 0.99)
        unit.remove()

    [sample] = agent.metrics().select(CPU, id=unit.path)
    assert sample.value == about(spent)


@pytest.mark.skipif("cpuacct" not in V1, reason="only cgroup v1 can rename")
def test_a_renamed_cgroup_takes_its_units_along(cgroups, start):
    old = cgroups.make("old/runc-app.scope", v1_only=True)
    old.run(workload("burn"), "-c", 0.2)
    agent = start()
    top = V1["cpuacct"] + cgroups.path
    assert ids(agent.metrics(), cgroups) == {old.path}
    os.rename(f"{top}/old", f"{top}/new")

    agent.fresh()
    assert agent.fresh().value(CPU, id=f"{cgroups.path}/new/runc-app.scope") == 0
    agent.wait(lambda m: old.path not in ids(m, cgroups))


def test_a_rescan_finds_what_lost_notifications_would_have_said(cgroups, start):
    doomed = cgroups.container()
    agent = start()
    churn = os.path.dirname(doomed.dir) + "/" + "x" * 200
    with agent.suspended():
        for _ in range(2500 if "with BPF" in agent.log else 1 + int(
                open("/proc/sys/fs/inotify/max_queued_events").read()) // 2):
            os.mkdir(churn)
            os.rmdir(churn)
        doomed.remove()
        unseen = cgroups.container()

    metrics = agent.wait(lambda m: ids(m, cgroups) == {unseen.path})
    assert metrics.value("cgmeter_agent_lost_total", source="discovery", reason="notification") > 0


@pytest.mark.host_only
def test_a_reload_changes_which_cgroups_are_units(cgroups, start_agent):
    job, service = cgroups.make("batch/job"), cgroups.make("web.service")
    burn(job, 0.3)
    agent = start_agent(USAGE_ONLY)
    agent.reload({**USAGE_ONLY, "cgroups": {"include": [job.path], "exclude": [service.path]}})
    spent = burn(job, 0.1)

    agent.wait(lambda m: ids(m, cgroups) == {job.path})
    assert agent.fresh().value(CPU, id=job.path) == about(spent)


@pytest.mark.parametrize("docker_style", [True, False])
def test_containers_of_real_runc_are_found(cgroups, start_agent, tmp_path, docker_style):
    name = secrets.token_hex(32) if docker_style else f"web-{secrets.token_hex(4)}"
    path = f"{cgroups.path}/docker/{name}" if docker_style else f"{cgroups.path}/{name}"
    agent = start_agent(USAGE_ONLY)
    with Runc(tmp_path / "bundle", name, path, ["burn", "-w", "-c", 0.3]) as container:
        assert container.process.stdout.readline() == "ready\n"
        print(file=container.process.stdin, flush=True)
        metrics = agent.wait(lambda m: m.total(CPU, id=path) >= 0.3)
        result_of(container.process)

    [info] = metrics.select(INFO, id=path)
    assert info.labels["container_id"] == name
    assert info.labels["runtime"] == ("docker" if docker_style else "runc")
    agent.wait(lambda m: not m.select(id=path), "the container's series to end")


@pytest.mark.host_only
def test_runtimes_state_marks_and_names_what_the_path_does_not(cgroups, start_agent, tmp_path):
    (tmp_path / "run/containerd/io.containerd.runtime.v2.task/default/redis").mkdir(parents=True)
    (tmp_path / "run/systemd/machines").mkdir(parents=True)
    (tmp_path / "run/systemd/machines/unit:build.service").symlink_to("bookworm")
    task, machine = cgroups.make("default/redis"), cgroups.make("build.service/payload")
    cgroups.make("default/stopped")
    cgroups.make("build.service/payload/redis/default/redis")
    agent = start_agent({**USAGE_ONLY, "paths": {"root": str(tmp_path)}})

    assert {sample.labels["id"]: (sample.labels["container"], sample.labels["runtime"])
            for sample in agent.metrics().select(INFO)
            if sample.labels["id"].startswith(cgroups.path)} == {
        task.path: ("redis", "containerd"), machine.path: ("bookworm", "nspawn")}


@pytest.mark.host_only
def test_cgroups_that_cannot_be_read_are_a_problem_and_not_gone(cgroups, start_agent):
    known, hidden = cgroups.named("known"), cgroups.make("closed/runc-hidden.scope")
    closed = os.path.dirname(hidden.dir)
    os.chmod(closed, 0)
    # The BPF iterator would read them all the same.
    agent = start_agent(USAGE_ONLY, wrapper=[
        "setpriv", "--bounding-set=-dac_override,-dac_read_search,-bpf,-sys_admin"])
    assert agent.metrics().select(PROBLEM, source="discovery", reason="cgroup_unreadable")
    assert f"cannot read {closed}, so the containers in it may be missing: Permission" in agent.log
    assert "cannot read some cgroups" in agent.ask("why", "hidden").stderr

    os.chmod(closed, 0o755)
    agent.wait(lambda m: ids(m, cgroups) == {known.path, hidden.path})
    os.chmod(known.dir, 0)
    agent.wait(lambda m: m.select(PROBLEM, source="usage", reason="cgroup_unreadable"))
    assert f"of {known.path}, so some figures stand still: Permission denied; run as" in agent.log
    spent = burn(known, 0.1)
    assert known.path in ids(agent.fresh(), cgroups)

    os.chmod(known.dir, 0o755)
    metrics = agent.wait(lambda m: not m.select(PROBLEM, reason="cgroup_unreadable"))
    assert metrics.value(CPU, id=known.path) == about(spent)


@pytest.mark.host_only
def test_no_unit_or_name_is_lost_while_descriptors_are_short(cgroups, start, tmp_path):
    unit, container_id = cgroups.named("old"), secrets.token_hex(32)
    files = tmp_path / f"var/lib/docker/containers/{container_id}"
    files.mkdir(parents=True)
    (files / "config.v2.json").write_text('{"Name": "/new"}')
    agent = start({"paths": {"root": str(tmp_path)}})
    limits = resource.prlimit(agent.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(agent.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    agent.wait_log("so some figures stand still: too few file descriptors")
    new = cgroups.make(f"deep/er/docker-{container_id}.scope")
    spent = burn(unit, 0.1)
    resource.prlimit(agent.process.pid, resource.RLIMIT_NOFILE, limits)

    agent.wait(lambda m: m.select(CPU, id=new.path, container="new"))
    assert agent.fresh().value(CPU, id=unit.path) == about(spent)


@pytest.mark.host_only
def test_odd_names_stay_text_and_spoil_no_batch(cgroups, prometheus, start_agent):
    names = {'say "hi"': 'say "hi"', "back\\slash\\n": "back\\slash\\n", "é\x1b[2J": "é\x1b[2J",
             "a\udcff": "a\ufffdff", "a\udcfe": "a\ufffdfe", '"} 1 #': '"} 1 #', "%s%n": "%s%n"}
    agent = start_agent({"cgroups": {"include": [f"{cgroups.path}/*"]},
                         "push": [prometheus.write_url]})
    for name in names:
        burn(cgroups.make(name), 0.01)
    expected = {f"{cgroups.path}/{name}" for name in names.values()}

    metrics = agent.fresh()
    assert ids(metrics, cgroups) == expected
    lint = subprocess.run([server_program("promtool"), "check", "metrics"], input=metrics.text,
                          text=True, capture_output=True)
    assert (lint.returncode, lint.stdout + lint.stderr) == (0, "")
    wait_for(lambda: expected <= {s.labels["id"] for s in prometheus.query(f"{CPU} > 0")})
    assert "\x1b" not in agent.ask("stat", "--duration", "100ms").stdout + agent.log


def test_a_brief_unit_has_a_leading_zero_and_goes_stale(cgroups, prometheus, start_agent):
    agent = start_agent({**USAGE_ONLY, "push": [prometheus.write_url]})
    unit = cgroups.container()
    spent = burn(unit, 0.05)
    agent.fresh()
    unit.remove()
    selector = f'{CPU}{{id="{unit.path}"}}'
    wait_for(lambda: prometheus.history(selector) and not prometheus.query(selector), "staleness")

    [(_, samples)] = prometheus.history(selector)
    assert samples[0][1] == 0
    assert [value for _, value in samples[-3:]] == [about(spent)] * 3
