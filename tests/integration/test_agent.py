"""The agent as a process: routes, signals, reloads, limits."""

import json
import os
import re
import signal
import socket
from pathlib import Path

import pytest
from harness import BUILD, workload
from harness.agent import cgmeter
from harness.cgroups import LAYOUT

CPU = "cgmeter_cpu_seconds_total"
RELOADS = "cgmeter_agent_config_reloads_total"
USAGE_ONLY = {name: {"enabled": False} for name in ("counters", "locks", "sched")}


def test_every_source_runs_and_a_busy_unit_has_under_60_series(cgroups, start_agent):
    agent = start_agent()
    units = [cgroups.container(["cpu", "memory"]) for _ in range(6)]
    for process in [unit.spawn(workload("burn"), "-s", 0.5, cpus=[0]) for unit in units]:
        process.communicate()

    metrics = agent.fresh()
    for source in ("usage", "counters") + (() if LAYOUT == "v1" else ("locks", "sched")):
        assert metrics.value("cgmeter_agent_source_up", source=source) == 1, agent.log
    assert 5 < len(metrics.select(id=units[0].path)) < 60


@pytest.mark.host_only
def test_routes(start_agent):
    agent = start_agent(USAGE_ONLY)

    assert agent.get("/healthz") == agent.get("/readyz") == (200, "ok\n")
    assert agent.get("/metrics", "HEAD") == (200, "")
    assert agent.get("/metrics?x=1")[0] == 200
    assert agent.get("/metrics", "POST")[0] == 405
    assert agent.get("/nothing")[0] == 404


@pytest.mark.host_only
def test_a_stalled_scraper_delays_nothing(cgroups, start_agent):
    for _ in range(300):
        cgroups.container()
    agent = start_agent(USAGE_ONLY)
    with socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stalled.connect(("127.0.0.1", agent.port))
        stalled.sendall(b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n" * 50)

        assert len(agent.fresh().select(CPU)) >= 300
        agent.stop()


@pytest.mark.host_only
def test_a_port_that_is_taken_is_named(start_agent):
    agent = start_agent(USAGE_ONLY)
    second = cgmeter("run", "--listen", agent.listen)

    assert second.returncode == 1
    assert f"cannot listen on {agent.listen}: Address already in use" in second.stderr


@pytest.mark.host_only
def test_the_log_names_the_port_that_the_kernel_chose(start_agent):
    agent = start_agent({**USAGE_ONLY, "listen": "127.0.0.1:0"}, wait=False)
    agent.wait_log("/metrics")
    agent.port = int(re.search(r"http://127.0.0.1:(\d+)/metrics", agent.log)[1])

    assert agent.port != 0
    assert agent.get("/readyz") == (200, "ok\n")


def test_sigterm_takes_a_last_reading_and_flushes(cgroups, prometheus, start_agent):
    agent = start_agent({"interval": "1h", "push": [prometheus.write_url]})
    unit = cgroups.container()
    process = unit.spawn(workload("burn"), "-w", "-c", 0.2)
    print(file=process.stdin, flush=True)
    assert process.stdout.readline() and process.stdout.readline()
    agent.stop()

    assert prometheus.value(f'{CPU}{{id="{unit.path}"}}') >= 0.2


@pytest.mark.host_only
def test_metrics_drop(start_agent):
    metrics = start_agent({"metrics": {"drop": ["*_bucket", "cgmeter_cpu_*"]}}).fresh()

    assert "_bucket" not in metrics.text and CPU not in metrics.text
    assert metrics.select("cgmeter_runqueue_wait_seconds_count", id="other")


@pytest.mark.host_only
class TestReload:
    def test_sighup(self, start_agent):
        agent = start_agent(USAGE_ONLY)
        agent.process.send_signal(signal.SIGHUP)
        agent.wait(lambda m: m.value(RELOADS, result="success") == 1)

    def test_a_broken_file_is_reported_and_the_old_one_stays(self, cgroups, start_agent):
        job = cgroups.make("job")
        config = {**USAGE_ONLY, "cgroups": {"include": [job.path]}}
        agent = start_agent(config)
        spent = job.run(workload("burn"), "-c", 0.1)["cpu"]
        metrics = agent.reload({"intervall": "1s"})

        assert metrics.value(RELOADS, result="failure") == 1
        assert metrics.value("cgmeter_agent_problem", source="config", subject="reload") == 1
        assert f"{agent.config_file}:1" in agent.log and "old configuration stays" in agent.log
        metrics = agent.reload(config)
        assert not metrics.select("cgmeter_agent_problem", source="config")
        assert metrics.value(CPU, id=job.path) >= spent

    def test_a_configmaps_symlink_swap(self, start_agent):
        agent = start_agent(USAGE_ONLY)

        def publish(version, config):
            agent.write_config(config)
            (agent.directory / version).mkdir()
            agent.config_file.rename(agent.directory / version / "config.json")
            agent.config_file.symlink_to("..data/config.json")

        agent.stop()
        publish("v2", {**USAGE_ONLY, "metrics": {"drop": [CPU]}})
        publish("v1", USAGE_ONLY)
        (agent.directory / "..data").symlink_to("v1")
        assert agent.start().metrics().select(CPU)
        (agent.directory / "..new").symlink_to("v2")
        os.rename(agent.directory / "..new", agent.directory / "..data")

        agent.wait(lambda m: not m.select(CPU))

    def test_totals_go_on_when_sources_start_again(self, cgroups, start_agent):
        unit = cgroups.container()
        agent = start_agent()
        unit.run(workload("burn"), "-c", 0.1)
        before = agent.fresh()
        agent.reload({name: {"map_entries": 5000} for name in ("counters", "locks", "sched")})

        after = agent.fresh()
        for name in (CPU, "container_perf_events_total", "cgmeter_runqueue_wait_seconds_count"):
            assert after.value(name, id=unit.path) == before.value(name, id=unit.path) > 0

    def test_the_series_of_a_source_that_is_switched_off_end(self, cgroups, start_agent):
        sources = ("usage", "counters", "locks", "sched")
        unit = cgroups.container()
        agent = start_agent()
        unit.run(workload("burn"), "-c", 0.1)
        agent.reload({name: {"enabled": False} for name in sources})
        agent.wait(lambda m: [sample.name for sample in m.select(id=unit.path)]
                   == ["cgmeter_container_info"])

        agent.reload({})
        metrics = agent.fresh()
        assert metrics.value(CPU, id=unit.path) == 0
        assert all(metrics.value("cgmeter_agent_source_up", source=name) for name in sources)

    def test_the_server_knows_a_longer_interval_before_its_first_batch(self, start_agent):
        """/healthz judges by the interval that /collection shows, but only after a minute."""
        agent = start_agent(USAGE_ONLY)
        agent.write_config({**USAGE_ONLY, "interval": "1h"})
        agent.wait_log("config: reloaded")
        head = json.loads(agent.get("/collection")[1].splitlines()[0])

        assert head["interval_ns"] == 3600 * 10**9

    def test_a_reload_opens_no_port(self, start_agent):
        agent = start_agent({**USAGE_ONLY, "listen": "off"}, wait=False)
        agent.wait_log("usage: ")
        agent.write_config(USAGE_ONLY)
        agent.wait_log("config: reloaded")

        assert "listen: the new value takes effect when the agent is restarted" in agent.log
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", agent.port)).close()

    def test_a_key_that_needs_a_restart_says_so(self, start_agent):
        agent = start_agent(USAGE_ONLY)
        metrics = agent.reload({**USAGE_ONLY, "node": "renamed"})

        assert metrics.value("cgmeter_agent_problem", subject="node", node="test-node") == 1


@pytest.mark.host_only
def test_descriptors_do_not_grow_with_units_or_their_churn(cgroups, start_agent):
    # The history opens files by the clock. The stress tests count those.
    agent = start_agent({"history": False})

    def descriptors():
        return min(len(os.listdir(f"/proc/{agent.process.pid}/fd"))
                   for _ in range(3) if agent.fresh())

    before = descriptors()
    units = [cgroups.container() for _ in range(200)]
    assert descriptors() <= before + 1
    for unit in units:
        unit.remove()
    agent.wait(lambda m: not m.select(id=units[-1].path))
    assert descriptors() <= before + 1


def test_code_that_only_the_start_needed_is_not_resident(start_agent):
    """Linking the TLS libraries and setting them up touches 4 MiB. Only https needs them again."""
    agent = start_agent({}, program=BUILD / "cgmeter")
    agent.fresh()
    mappings = re.findall(r" r-.p .*/lib(?:crypto|gnutls)\.so.*\n(?:.*\n)*?Rss: +(\d+) kB",
                          Path(f"/proc/{agent.process.pid}/smaps").read_text())
    assert mappings and sum(map(int, mappings)) < 2048
