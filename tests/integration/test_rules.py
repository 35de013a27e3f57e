"""The rules and alerts, by `promtool test rules`. test_dashboard.py gives them real data."""

import json
import subprocess

import pytest
import yaml
from harness import REPO, server_program

pytestmark = pytest.mark.host_only

RULES = [str(REPO / "deploy/prometheus" / name) for name in ("rules.yaml", "alerts.yaml")]
CASES = REPO / "tests/data/rules/alerts_test.yaml"
BUSY = 1e9


def promtool(*arguments):
    result = subprocess.run([server_program("promtool"), *arguments], capture_output=True,
                            text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def replica(name, number, cpi, instructions=BUSY, container="main"):
    """The series of one container of the Deployment of that name, on a node of its own."""
    unit = (f'node="n{number}", id="/{name}/{container}", namespace="shop", '
            f'pod="{name}-{number}", container="{container}"')
    return [{"series": f'cgmeter_container_info{{{unit}, workload="Deployment/{name}"}}',
             "values": "1x20"},
            *({"series": f'container_perf_events_total{{{unit}, event="{event}"}}',
               "values": f"0+{rate * 60:.0f}x20"}
              for event, rate in (("instructions", instructions), ("cycles", instructions * cpi)))]


def replicas(name, *cpis, **options):
    return [series for number, cpi in enumerate(cpis)
            for series in replica(name, number, cpi, **options)]


def slow(number, times):
    return {"exp_labels": {"severity": "info", "namespace": "shop", "workload": "Deployment/web",
                           "container": "main", "pod": f"web-{number}", "node": f"n{number}"},
            "exp_annotations": {
                "summary": "A pod needs more cycles per instruction than its workload's other "
                           "replicas.",
                "description": f"shop/web-{number} on n{number} needs {times} times the cycles per "
                               "instruction of the rest of Deployment/web. Look for a neighbour "
                               "that fills the cache or the memory bus."}}


def check(directory, series, **expectations):
    (directory / "test.json").write_text(json.dumps({"rule_files": RULES, "tests": [
        {"interval": "1m", "input_series": series, **expectations}]}))
    promtool("test", "rules", directory / "test.json")


def test_the_alerts_fire_when_they_should():
    promtool("check", "rules", "--lint=all", "--lint-fatal", *RULES)
    promtool("test", "rules", CASES)


def test_every_alert_has_a_case():
    with open(RULES[1]) as file:
        alerts = {rule["alert"] for rule in yaml.safe_load(file)["groups"][0]["rules"]}
    fired = {check["alertname"] for case in yaml.safe_load(CASES.read_text())["tests"]
             for check in case["alert_rule_test"] if "exp_alerts" in check}

    assert alerts - fired == {"CgmeterSlowReplica"}


@pytest.mark.parametrize("series, alerts", [
    pytest.param(replicas("web", 1, 1, 2), [slow(2, "2.0")], id="one of three"),
    pytest.param(replicas("web", *[1] * 8, 2, 2), [slow(8, "1.8"), slow(9, "1.8")],
                 id="two of ten"),
    pytest.param(replicas("web", 1, 2), [], id="too few to tell"),
    pytest.param(replicas("web", 1, 1, 1.2), [], id="a small difference"),
    pytest.param(replicas("web", 1, 1, 0.4), [], id="a fast one"),
    pytest.param(replicas("web", 1, 1, 1, 1.8, 1.8, 1.8), [], id="two kinds of node"),
    pytest.param(replicas("web", *[1] * 9) + replicas("db", 3, 3, 3), [], id="another workload"),
    pytest.param(replicas("web", *[1] * 9) + replicas("web", 3, container="proxy"), [],
                 id="a sidecar"),
    pytest.param(replicas("web", 1, 1) + replica("web", 2, 5, instructions=1e6), [], id="idle"),
])
def test_a_replica_is_held_against_the_others_of_its_workload(tmp_path, series, alerts):
    check(tmp_path, series, alert_rule_test=[
        {"eval_time": "14m", "alertname": "CgmeterSlowReplica"},
        {"eval_time": "20m", "alertname": "CgmeterSlowReplica", "exp_alerts": alerts}])


def test_a_workloads_ipc_weighs_its_replicas_by_their_work(tmp_path):
    check(tmp_path, replica("web", 0, 1, 3 * BUSY) + replica("web", 1, 5), promql_expr_test=[{
        "expr": "sum(workload:cgmeter_instructions_per_cycle:ratio_rate5m)", "eval_time": "10m",
        "exp_samples": [{"labels": "{}", "value": 0.5}]}])
