"""What a reload drops ends in the backends too, and what it brings back starts right."""

import math
import signal

import pytest
from harness import wait_for
from harness.counters import EVENTS, STEPS
from harness.kubernetes import Node
from harness.pushing import COLLECTIONS, collections_stored, lost, only

pytestmark = pytest.mark.host_only

RUNQUEUE = "cgmeter_runqueue_wait_seconds"
EVERYTHING = '{node="test-node"}'


def named(*prefixes, **wanted):
    """Tells whether a series has one of the names and all of the labels."""
    return lambda labels: (labels["__name__"].startswith(prefixes or "") and
                           all(labels.get(key) == text for key, text in wanted.items()))


def counter_of(source):
    return lambda labels: labels["__name__"].endswith("_total") and labels.get("source") == source


def reloads(base, job):
    """[(the keys to change, tests for series that must be there before and gone after)]"""
    def counters(**changes):
        return {"counters": {**base["counters"], **changes}}

    def drop(*patterns):
        return {"metrics": {"drop": list(patterns)}}

    exclude = {"exclude": [*base["cgroups"]["exclude"], job.path]}
    return [
        (drop("*_bucket"), [named(RUNQUEUE + "_bucket")]),
        (drop("*_count", "cgmeter_memory_bytes", "cgmeter_cpu_*", "*_info"),
         [named(RUNQUEUE + "_count"), named("cgmeter_memory_bytes"), named("cgmeter_cpu_"),
          named("cgmeter_container_info")]),
        (drop("*_sum"), [named(RUNQUEUE + "_sum")]),
        (drop(RUNQUEUE, "cgmeter_blame_*"), [named(RUNQUEUE), named("cgmeter_blame_")]),
        ({"usage": False, "stats": False},
         [named("cgmeter_cpu_"), named("cgmeter_memory_"), named("cgmeter_pressure_"),
          counter_of("usage"), named("cgmeter_agent_cpu_"), named("cgmeter_agent_resident_"),
          named("cgmeter_agent_bpf_run")]),
        ({"sched": False, "locks": False},
         [named(RUNQUEUE), named("cgmeter_blame_"), counter_of("sched"), counter_of("locks"),
          named("cgmeter_lock_", "cgmeter_agent_lock_")]),
        (counters(groups=["page-faults"], rules=[]),
         [named(event="context-switches"), named(event="minor-faults")]),
        (counters(per_cpu=True), [named(EVENTS, cpu=None)]),
        ({"counters": False},
         [named("container_perf_"), counter_of("counters"), named("cgmeter_agent_unseen_"),
          named(program="cgmeter_move")]),
        ({"cgroups": exclude}, [named(id=job.path), named(culprit_id=job.path)]),
        ({"namespaces": {"exclude": ["shop"]}},
         [named(namespace="shop"), named(culprit_namespace="shop")]),
        ({"kubernetes": {**base["kubernetes"], "pod_labels": []}}, [named(label_app="db")]),
        ({"kubernetes": False}, [named("cgmeter_agent_kubernetes_")]),
        ({"push": base["push"][:2]},
         [named("cgmeter_agent_profile_"), counter_of("profile"),
          lambda labels: "Pusher" in labels.get("destination", "")]),
    ]


def series_key(labels):
    """Without OTLP's other attributes, and with the bound as a number."""
    return frozenset((key, float(text) if key == "le" else text)
                     for key, text in labels.items() if "." not in key)


def series_in(metrics):
    return [{"__name__": sample.name, **sample.labels} for sample in metrics.select()]


def with_otlp_parts(keys):
    """An OTLP histogram always has its count, which is also its last bucket."""
    keys = set(keys)
    for labels in map(dict, list(keys)):
        stem, _, part = labels["__name__"].rpartition("_")
        if part in ("bucket", "sum", "count"):
            labels.pop("le", None)
            keys.add(series_key({**labels, "__name__": stem + "_count"}))
            keys.add(series_key({**labels, "__name__": stem + "_bucket", "le": "+Inf"}))
    return keys


def is_live(samples, at):
    past = [value for time, value in samples if time <= at]
    return past and not math.isnan(past[-1])


def growth(labels, samples):
    """Of a counter, which after a stale marker must count on or begin with a zero."""
    total, last, has_ended = 0, 0, False
    for _, value in samples:
        if not math.isnan(value):
            # VictoriaMetrics stores decimals, so one value can come back with another last bit.
            assert value >= last * (1 - 1e-12) or (has_ended and value == 0), (labels, samples)
            total, last = total + max(value - last, 0), value
        has_ended = math.isnan(value)
    return total


def test_backends_have_just_the_live_series_after_each_reload(prometheus, victoria, receiver, api,
                                                              tmp_path, start_agent, cgroups):
    node = Node(tmp_path / "root", cgroups)
    pod = node.pod("shop", "db-0", {"app": "db"})
    api.pods.append(pod.report_started())
    job, rivals = cgroups.named("job", ["memory"]), [pod.start(), cgroups.named("victim")]
    base = {"interval": "100ms", "paths": node.config["paths"], "cgroups": only(cgroups.path),
            "stats": True, "profile": {"enabled": True, "frequency": 1},
            "kubernetes": {**api.config, "pod_labels": ["app"]},
            "locks": {"cpu_budget": "off"}, "sched": {"cpu_budget": "off"},
            "counters": {"groups": [["page-faults", "context-switches"]],
                         "rules": [{"match": {"pod": "db-0"}, "groups": ["minor-faults"]}]},
            "push": [prometheus.write_url, victoria.otlp_url,
                     {"url": receiver.origin, "protocol": "pyroscope"}]}
    agent = start_agent(base)

    def reach(config, condition, with_work):
        def has_reached(metrics):
            # They wait for each other, and so have histograms and culprits.
            for process in [cgroup.spawn(STEPS, "loop=9000000", "sleep=2", cpus=[0])
                            for cgroup in (job, *rivals) if with_work]:
                process.communicate()
            return condition(series_in(metrics))
        agent.write_config(config)
        agent.process.send_signal(signal.SIGHUP)
        return agent.wait(has_reached, lambda: f"the series of {config}:\n{agent.metrics().text}")

    scrapes = []
    for changes, tests in reloads(base, job):
        scrapes.append(reach(base, lambda series: all(any(map(test, series)) for test in tests),
                             with_work=True))
        scrapes.append(reach({**base, **changes},
                             lambda series: not any(any(map(test, series)) for test in tests),
                             with_work=False))
    last = agent.fresh().value(COLLECTIONS)
    for backend in prometheus, victoria:
        wait_for(lambda: last in collections_stored(backend), "the last push")
    assert lost(agent.metrics()) == 0 and victoria.ignored_samples() == 0

    stored = victoria.history(EVERYTHING)
    times = [{number: at for at, number in backend.history(COLLECTIONS)[0][1]}
             for backend in (prometheus, victoria)]
    for metrics in scrapes:
        expected = set(map(series_key, series_in(metrics)))
        in_prometheus, in_victoria = (known[metrics.value(COLLECTIONS)] for known in times)
        rows = prometheus.api("query", query=EVERYTHING, time=in_prometheus)["result"]
        assert {series_key(row["metric"]) for row in rows} == expected
        live = [series_key(labels) for labels, samples in stored if is_live(samples, in_victoria)]
        assert set(live) == with_otlp_parts(expected) and len(live) == len(set(live))
    grown = {}
    for labels, samples in stored:
        if labels["__name__"].endswith(("_total", "_bucket", "_sum", "_count")):
            grown[series_key(labels)] = growth(labels, samples)

    # The count is marked stale for a moment when its buckets go. That must not look like a reset.
    (count,) = [key for key in grown
                if key >= {("__name__", RUNQUEUE + "_count"), ("container", "victim")}]
    (increase,) = victoria.query(f'increase({RUNQUEUE}_count{{container="victim"}}[1h])',
                                 max(times[1].values()))
    assert increase.value == grown[count] > 0
