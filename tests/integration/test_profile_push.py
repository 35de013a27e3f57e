"""Continuous profiling. tests/profile reads the same requests with Google's pprof."""

import pytest
from harness import wait_for, workload
from harness.profiles import children_of, pprof_texts, pushed_series
from harness.receiver import status

pytestmark = pytest.mark.host_only

SOURCES_OFF = {"counters": False, "locks": False, "sched": False}
PATH = "/push.v1.PusherService/Push"


def config(receiver, enabled=True):
    return {**SOURCES_OFF, "profile": {"enabled": enabled, "frequency": 99}, "labels": {"a": "b"},
            "push": [{"url": receiver.origin, "protocol": "pyroscope"}, receiver.url]}


def await_stack(receiver, container):
    def find():
        for request in receiver.accepted():
            for labels, raw in pushed_series(request.body) if request.path == PATH else ():
                if labels.get("container") == container and "heavy" in pprof_texts(raw):
                    return request, labels
    return wait_for(find, f"a profile of {container}")


def test_an_ended_containers_profile_outlasts_an_outage_and_a_restart(receiver, start_agent,
                                                                      cgroups):
    receiver.fault = status(503)
    agent = start_agent(config(receiver))
    agent.wait(lambda metrics: metrics.value("cgmeter_agent_profile_samples_total") >= 0)
    job = cgroups.named("job")
    job.run(workload("leaves"), "split", 0.5)
    job.remove()
    agent.stop()
    receiver.fault = None
    agent.start()
    request, labels = await_stack(receiver, "job")
    assert request.headers["Content-Type"] == "application/proto"
    assert labels == {"__name__": "process_cpu", "service_name": "job", "container": "job",
                      "id": job.path, "node": "test-node", "a": "b"}
    assert all(request.headers["Content-Encoding"] == "snappy"
               for request in receiver.requests if request.path != PATH)


def test_a_reload_starts_and_stops_it_and_off_costs_nothing(receiver, start_agent, cgroups):
    def is_off():
        with open(f"/proc/{pid}/maps") as maps:
            return "perf_event" not in maps.read() and not children_of(pid)

    agent = start_agent(config(receiver, enabled=False))
    pid = agent.process.pid
    assert is_off()
    cgroups.named("web").spawn(workload("leaves"), "split", 100)
    agent.reload(config(receiver))
    await_stack(receiver, "web")
    assert not is_off()
    agent.wait(lambda metrics: metrics.value("cgmeter_agent_profile_samples_total") > 0)
    agent.reload(config(receiver, enabled=False))
    wait_for(is_off, "the profiler's end")
