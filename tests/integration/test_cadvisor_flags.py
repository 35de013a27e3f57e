"""cAdvisor's command line, as a Compose service passes it."""

import pytest
from harness import free_port
from harness.agent import Agent, cgmeter
from harness.kubernetes import Node

pytestmark = pytest.mark.host_only
CPU = "container_cpu_usage_seconds_total"


def test_cadvisors_flags_make_it_a_drop_in(cgroups, tmp_path, request):
    node = Node(tmp_path / "root", cgroups)
    unit = node.docker_container("web", {"team": "a", "other": "b"}, ["memory"])
    service = node.cgroups.make("cron.service")
    agent = Agent(tmp_path / "agent", {**node.config, "listen": "off"})
    agent.port = free_port()
    agent.command = [word for word in agent.command if word != "run"] + [
        "-listen_ip", "127.0.0.1", f"--port={agent.port}", "--housekeeping_interval=250ms",
        "--docker_only", "--disable_metrics=percpu,memory,tcp", "--store_container_labels=false",
        "--whitelisted_container_labels=team,absent", "--logtostderr", "-v", "2",
        "--storage_duration", "1m", "--logtostderr=true", "-storage_driver_db=cadvisor",
        "--url_base_prefix=/cadvisor", "-prometheus_endpoint", "/series", "-perf_events_config="]
    request.addfinalizer(agent.stop)
    metrics = agent.start().fresh()

    [sample] = metrics.select(CPU, id=unit.path)
    assert {name for name in sample.labels if "_label_" in name} == {"container_label_team"}
    assert not metrics.select("container_memory_rss") and not metrics.select(CPU, id=service.path)
    assert "every 0.25s" in agent.log
    assert [agent.get(path)[0] for path in ("/cadvisor/series", "/cadvisor/healthz", "/series")] \
        == [200, 200, 404]
    assert "no meaning here: --logtostderr, --v, --storage_duration, --storage_driver_db\n" \
        in agent.log


@pytest.mark.parametrize("flag, message", [
    ("--disable_metrics=dsk", '--disable_metrics'), ("--port=http", "--port"),
    ("--store_container_labels=maybe", "--store_container_labels"), ("--port", "needs a value"),
    ("--prometheus_endpoint=metrics", "starts with /")])
def test_a_mistake_in_cadvisors_flags_is_named(flag, message):
    result = cgmeter("metrics", flag)

    assert result.returncode == 2 and message in result.stderr


@pytest.mark.parametrize("words, ignored", [
    (["-v", "10"], "--v"), (["--mesos_agent", "127.0.0.1:5051"], "--mesos_agent"),
    (["-bq_id=1", "--docker_only=t", "--store_container_labels=F"], "--bq_id")])
def test_what_cadvisor_accepts_is_accepted(words, ignored):
    result = cgmeter(*words, "metrics")

    assert result.returncode == 0 and f"no meaning here: {ignored}\n" in result.stderr


def test_a_number_after_our_own_verbose_flag_is_a_unit():
    result = cgmeter("why", "-v", "7", "--input", "/nonexistent")

    assert "/nonexistent" in result.stderr and "no meaning here" not in result.stderr
