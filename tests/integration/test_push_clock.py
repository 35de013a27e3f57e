"""A wall clock that jumps, or is wrong. Only the agent's own clock is changed."""

import gzip
import time

import pytest
from harness import otlp, preloading, remote_write, spool, wait_for, workload
from harness.profiles import fields, pushed_series
from harness.pushing import (COLLECTIONS, collections_in, collections_stored, lost, only, problems,
                             push_config, wait_complete)
from harness.receiver import Receiver, status

pytestmark = pytest.mark.host_only

HALF_DAY = 12 * 3600
CPU = "cgmeter_cpu_seconds_total"


class Clock:
    def __init__(self, directory):
        self.file = directory / "clock-step"
        self.env = preloading("clock_step", CLOCK_STEP=self.file)

    def set(self, wall, boot=0):
        """By how many seconds the clocks are off."""
        draft = self.file.with_suffix(".new")
        draft.write_text(f"{wall} {boot}")
        draft.rename(self.file)


@pytest.fixture
def clock(tmp_path):
    return Clock(tmp_path)


def wait_problem(agent, reason):
    agent.wait(lambda metrics: reason in problems(metrics), reason)


def wait_no_problem(agent):
    return agent.wait(lambda metrics: not problems(metrics), "the problems to end")


def collections_of(prometheus, node="test-node"):
    return [int(value) for _, samples in prometheus.history(f'{COLLECTIONS}{{node="{node}"}}')
            for _, value in samples]


def times_in(requests):
    return [point.time_ms / 1000 for request in requests
            for point in remote_write.decode(request.body)
            if point.labels["__name__"] == COLLECTIONS]


def assert_in_order(times, earliest, latest):
    """A second is allowed for the readings' rounding; the jumps are far larger."""
    assert times == sorted(set(times)) and earliest - 1 < times[0] and times[-1] < latest + 1


@pytest.mark.parametrize("jump", [HALF_DAY, -60])
def test_a_jump_that_comes_back_harms_no_node(prometheus, start_agent, clock, jump):
    config = push_config(prometheus.write_url, interval="200ms")
    agents = {"stepped": start_agent({**config, "node": "stepped"}, env=clock.env),
              "healthy": start_agent({**config, "node": "healthy"})}
    agents["stepped"].fresh()
    clock.set(jump)
    wait_problem(agents["stepped"], "clock_jump")
    agents["stepped"].fresh()
    clock.set(0)
    for node, agent in agents.items():
        wait_no_problem(agent)
        wait_complete(agent, lambda: collections_of(prometheus, node))
        assert lost(agent.fresh()) == 0
    assert f"clock jumped {'forward' if jump > 0 else 'back'} by" in agents["stepped"].log


def test_a_suspend_is_no_jump(receiver, start_agent, clock):
    receiver.sends_date = False
    agent = start_agent(push_config(receiver.url), env=clock.env)
    clock.set(HALF_DAY, HALF_DAY)
    wait_for(lambda: max(times_in(receiver.accepted(1)), default=0) > time.time() + HALF_DAY - 60)
    wait_complete(agent, lambda: collections_in(receiver.accepted()))
    assert "clock" not in agent.log.replace(str(agent.directory), "").replace("cpu-clock", "")


def runs_in(numbers):
    """How long each run of the agent was. Each must be whole."""
    starts = [at for at, number in enumerate(numbers) if number == 1] + [len(numbers)]
    lengths = [end - start for start, end in zip(starts, starts[1:])]
    assert numbers == [number for length in lengths for number in range(1, length + 1)]
    return lengths


def interrupt(agent, config, reason, between=lambda: None):
    """SIGTERM, kill -9 and a reload that moves the spool. Returns the collections of each run."""
    seen = []
    for end in (agent.stop, agent.kill):
        wait_problem(agent, reason)
        seen.append(agent.metrics().value(COLLECTIONS))
        # The spool's figures in a later collection show that this one has reached it.
        waiting = agent.fresh().value("cgmeter_agent_spool_samples")
        agent.wait(lambda metrics: metrics.value("cgmeter_agent_spool_samples") > waiting)
        end()
        between()
        agent.start()
    agent.reload({**config, "spool": {"dir": str(agent.directory / "moved"), "max_age": "1h"}})
    wait_problem(agent, reason)
    return seen


def assert_all_arrived(agent, prometheus, seen):
    wait_no_problem(agent)
    seen = [*seen, agent.metrics().value(COLLECTIONS)]

    def is_whole():
        lengths = runs_in(collections_stored(prometheus))
        return len(lengths) == len(seen) and all(a >= b for a, b in zip(lengths, seen))
    wait_for(is_whole, lambda: f"{seen} in {collections_stored(prometheus)}:\n{agent.log}")
    assert lost(agent.fresh()) == 0


def test_the_doubt_outlasts_restarts_and_a_reload(prometheus, start_agent, clock, tmp_path):
    with Receiver(prometheus) as proxy:
        proxy.sends_date = False
        config = push_config(proxy.url, interval="300ms",
                             spool={"dir": str(tmp_path / "spool"), "max_age": "1h"})
        agent = start_agent(config, env=clock.env)
        proxy.accepted(1)
        clock.set(HALF_DAY)
        # Each further jump renews the doubt, however slow the machine is.
        jumps = iter([-HALF_DAY, 2 * HALF_DAY])
        seen = interrupt(agent, config, "clock_jump", lambda: clock.set(next(jumps)))
        assert len(runs_in(collections_stored(prometheus))) == 1
        clock.set(0)
        assert_all_arrived(agent, prometheus, seen)
        agent.stop()


def test_a_destination_that_is_added_in_the_doubt_shares_it(receiver, start_agent, clock):
    with Receiver() as added:
        receiver.sends_date = added.sends_date = False
        agent = start_agent(push_config(receiver.url, interval="500ms"), env=clock.env)
        clock.set(HALF_DAY)
        wait_problem(agent, "clock_jump")
        agent.reload(push_config(receiver.url, added.url, interval="500ms"))
        agent.wait_log(f"clock for {added.url}")
        clock.set(0)
        wait_for(lambda: times_in(added.accepted()))
        agent.stop()
    assert max(times_in(added.accepted())) < time.time() + 1


def test_without_a_disk_the_held_data_goes_out_at_the_exit(receiver, start_agent, clock):
    receiver.sends_date = False
    agent = start_agent(push_config(receiver.url, interval="500ms", spool={"dir": "off"}),
                        env=clock.env)
    clock.set(HALF_DAY)
    wait_problem(agent, "clock_jump")
    last = agent.fresh().value(COLLECTIONS)
    agent.stop()
    assert runs_in(collections_in(receiver.accepted()))[0] > last
    assert max(times_in(receiver.accepted())) < time.time() + 1


def test_a_jump_that_stays_is_believed_without_a_second_opinion(receiver, start_agent, clock):
    began = time.time()
    receiver.sends_date, receiver.fault = False, status(503)
    clock.set(-HALF_DAY)
    agent = start_agent(push_config(receiver.url), env=clock.env)
    agent.fresh()
    clock.set(0)
    wait_problem(agent, "clock_jump")
    receiver.fault = None
    wait_no_problem(agent)
    wait_complete(agent, lambda: collections_in(receiver.accepted()))
    assert_in_order(times_in(receiver.accepted()), began, time.time())


def test_otlp_start_times_and_profiles_ignore_a_jump(receiver, start_agent, cgroups, clock):
    began = time.time()
    with Receiver() as profiles:
        agent = start_agent(push_config(
            {"url": receiver.otlp_url, "protocol": "otlp"},
            {"url": profiles.origin, "protocol": "pyroscope"}, interval="200ms",
            profile={"enabled": True, "frequency": 99}, cgroups=only(cgroups.path)), env=clock.env)
        for jump in (0, HALF_DAY, 0, -HALF_DAY, 0):
            clock.set(jump)
            job = cgroups.container()
            job.spawn(workload("leaves"), "split", 0.3 if jump else 100)
            agent.wait(lambda metrics: metrics.select(CPU, id=job.path))
            agent.fresh()
        wait_no_problem(agent)
        agent.stop()
    assert_right_times(receiver, profiles, began, 5)


def assert_right_times(metrics, profiles, began, jobs):
    series = {}
    for point in otlp.decode(metrics.accepted()):
        if point.name == CPU and point.attributes["id"].count("/") > 1:
            series.setdefault(point.attributes["id"], []).append(point.fields)
    assert len(series) == jobs
    for points in series.values():
        times = [int(point["timeUnixNano"]) / 1e9 for point in points]
        (start,) = {int(point["startTimeUnixNano"]) / 1e9 for point in points}
        assert began - 1 < start <= times[0]
        assert_in_order(times, began, time.time())
    for request in profiles.accepted(1):
        for _, raw in pushed_series(request.body):
            profile = fields(gzip.decompress(raw))
            start, duration = profile[9][0] / 1e9, profile[10][0] / 1e9
            assert began - 1 < start < start + duration < time.time() + 1


@pytest.mark.parametrize("error", [HALF_DAY, -50 * 365 * 24 * 3600])
def test_a_clock_that_is_wrong_from_the_start_harms_no_node(prometheus, start_agent, clock,
                                                            tmp_path, error):
    healthy = start_agent(push_config(prometheus.write_url, node="healthy",
                                      metrics={"drop": [COLLECTIONS]}))
    clock.set(error)
    config = push_config(prometheus.write_url,
                         spool={"dir": str(tmp_path / "spool"), "max_age": "1h"})
    agent = start_agent(config, env=clock.env)
    seen = interrupt(agent, config, "clock_skew")
    assert not collections_stored(prometheus)
    clock.set(0)
    assert_all_arrived(agent, prometheus, seen)
    assert lost(healthy.metrics()) == 0


def test_a_correction_moves_otlp_and_profiles_too(receiver, start_agent, cgroups, clock):
    began = time.time()
    clock.set(HALF_DAY)
    with Receiver() as profiles:
        agent = start_agent(push_config(
            {"url": receiver.otlp_url, "protocol": "otlp"},
            {"url": profiles.origin, "protocol": "pyroscope"}, interval="200ms",
            profile={"enabled": True, "frequency": 99}, cgroups=only(cgroups.path)), env=clock.env)
        job = cgroups.container()
        job.spawn(workload("leaves"), "split", 100)
        agent.wait(lambda metrics: metrics.select(CPU, id=job.path))
        wait_problem(agent, "clock_skew")
        agent.wait(lambda metrics: all(sample.value for sample in
                                       metrics.select("cgmeter_agent_spool_samples")))
        corrected = time.time()
        clock.set(0)
        wait_no_problem(agent)
        agent.fresh()
        agent.stop()
    assert_right_times(receiver, profiles, began, 1)
    ((_, raw), *_) = pushed_series(profiles.accepted()[0].body)
    assert fields(gzip.decompress(raw))[9][0] / 1e9 < corrected


def test_a_correction_behind_what_prometheus_has_loses_nothing(prometheus, start_agent, clock):
    def stored():
        history = prometheus.api("query", query=f"{COLLECTIONS}[30m]", time=time.time() + 600)
        return [int(value) for row in history["result"] for _, value in row["values"]]

    clock.set(300)
    agent = start_agent(push_config(prometheus.write_url), env=clock.env)
    wait_complete(agent, stored)
    clock.set(0)
    agent.wait_log("timestamps creep forward")
    wait_complete(agent, stored)
    assert lost(agent.fresh()) == 0


@pytest.mark.parametrize("error", [0, HALF_DAY + 60])
def test_what_an_earlier_boot_stamped_ahead_is_moved_back(prometheus, start_agent, clock, error):
    clock.set(HALF_DAY)
    agent = start_agent(push_config(prometheus.write_url), env=clock.env)
    wait_problem(agent, "clock_skew")
    seen = [agent.fresh().value(COLLECTIONS)]
    agent.stop()
    spool.set_boot_id(agent.directory / "spool" / spool.name_for(prometheus.write_url), "0" * 36)
    clock.set(error)
    agent.start()
    agent.fresh()
    clock.set(0)
    assert_all_arrived(agent, prometheus, seen)


def test_a_jump_expires_no_unused_spool(receiver, start_agent, clock, tmp_path):
    unused = tmp_path / "spool" / spool.name_for("http://127.0.0.1:1/former")
    spool.write_segment(unused, 1, [spool.Record(int(time.time() * 1000), b"")])
    agent = start_agent(push_config(receiver.url, spool={"dir": str(unused.parent),
                                                         "max_age": "1h"}), env=clock.env)
    clock.set(HALF_DAY)
    wait_problem(agent, "clock_jump")
    # Unused spools are visited every six intervals.
    later = agent.metrics().value(COLLECTIONS) + 14
    assert lost(agent.wait(lambda metrics: metrics.value(COLLECTIONS) > later)) == 0
    assert unused.exists()
