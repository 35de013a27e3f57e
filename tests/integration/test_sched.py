"""Run-queue waits and CPU blame, against what the kernel tells each workload about itself."""

import os
import signal
import time
from pathlib import Path

import pytest
from harness import IN_GUEST, wait_for, workload
from harness.cgroups import LAYOUT

pytestmark = [pytest.mark.alone, pytest.mark.skipif(LAYOUT == "v1", reason="needs cgroup v2")]

WAIT = "cgmeter_runqueue_wait_seconds"
BLAME = "cgmeter_blame_seconds_total"
# The one that the rest of the machine is least likely to prefer.
CPU = max(os.sched_getaffinity(0))
SLOWNESS = 5 if IN_GUEST else 1
ONLY_SCHED = {"locks": {"enabled": False}, "counters": {"enabled": False},
              "sched": {"cpu_budget": "off"}}


@pytest.fixture
def agent(cgroups, start_agent):
    cgroups.outweigh_the_rest()
    return start_agent(ONLY_SCHED, wrapper=["taskset", "-c", str(min(os.sched_getaffinity(0)))])


class Burner:
    """A workload that sleeps but between start() and stop()."""

    def __init__(self, cgroup, *options, cpus=(CPU,)):
        self.id = cgroup.path
        self.process = cgroup.spawn(workload("burn"), "-w", *options, cpus=cpus)
        self.first = self.schedstat()

    def schedstat(self):
        """Seconds on a CPU and waiting for one, once it has printed a line and gone to sleep."""
        proc = Path(f"/proc/{self.process.pid}")
        assert self.process.stdout.readline()
        wait_for(lambda: (proc / "stat").read_text().split()[2] == "S")
        return [int(ns) / 1e9 for ns in (proc / "schedstat").read_text().split()[:2]]

    def start(self):
        print(file=self.process.stdin, flush=True)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        self.cpu, self.wait = (now - first for now, first in zip(self.schedstat(), self.first))


class Race:
    """Runs the victims, and the rivals within that time. Gives what grew for the victims' unit."""

    def __init__(self, agent, seconds, victims, rivals=(), delay=0, limited=None):
        self.id = victims[0].id
        self.before = agent.fresh()
        time.sleep(delay)
        for burner in (*victims, *rivals):
            burner.start()
        earlier = limited and limited.throttled()
        time.sleep(seconds)
        # All the victims are ready between these two readings.
        self.throttled = limited and limited.throttled() - earlier
        for burner in (*rivals, *victims):
            burner.stop()
        self.true_wait = sum(victim.wait for victim in victims)
        self.after = agent.fresh()
        self.wait = self.grown(WAIT + "_sum")

    def grown(self, metric, **labels):
        return (self.after.total(metric, id=self.id, **labels)
                - self.before.total(metric, id=self.id, **labels))

    def blame(self, **labels):
        return self.grown(BLAME, resource="cpu", **labels)

    @property
    def our_wait(self):
        """Less the turns of whatever else this machine runs, which the test cannot control."""
        return self.wait - self.blame(cause="system") - self.strangers

    @property
    def strangers(self):
        parent = self.id.rsplit("/", 1)[0]
        named = self.after.select(BLAME, id=self.id, resource="cpu", cause="neighbour")
        return sum(self.blame(cause="neighbour", culprit_id=sample.labels["culprit_id"])
                   for sample in named if sample.labels["culprit_id"] != "other"
                   and not sample.labels["culprit_id"].startswith(parent))


def test_hogs_are_blamed_by_their_share_and_the_chatty_neighbour_is_not(cgroups, agent):
    groups = [cgroups.container(["cpu"]) for _ in range(4)]
    for group, weight in zip(groups, (1000, 3000, 1000, 1000)):
        group.weigh(weight)
    victim = Burner(groups[0])
    rivals = [Burner(groups[1]), Burner(groups[2]), Burner(groups[3], "-b", 20, "-i", 500)]
    race = Race(agent, 2, [victim], rivals)

    assert race.wait == pytest.approx(race.true_wait, rel=0.03)
    # The victim was ready all along, so it waited for every moment that another one ran.
    misplaced = sum(abs(race.blame(cause="neighbour", culprit_id=rival.id) - rival.cpu)
                    for rival in rivals)
    assert misplaced <= 0.05 * race.wait
    assert rivals[0].cpu > 1.5 * rivals[1].cpu and rivals[2].cpu > 0


def test_a_wait_of_hundreds_of_turns_is_split_by_their_time(cgroups, agent):
    """The two that take turns have equally many, but those of one are much longer."""
    groups = [cgroups.container(["cpu"]) for _ in range(3)]
    for group, weight in zip(groups, (300, 3000, 1000)):
        group.weigh(weight)
    victim = Burner(groups[0])
    rivals = [Burner(groups[1]), Burner(groups[2], "-b", 30 * SLOWNESS, "-i", 150 * SLOWNESS)]
    race = Race(agent, 2, [victim], rivals)

    assert race.wait == pytest.approx(race.true_wait, rel=0.03)
    misplaced = sum(abs(race.blame(cause="neighbour", culprit_id=rival.id) - rival.cpu)
                    for rival in rivals)
    assert misplaced <= 0.1 * race.wait + race.blame(cause="unknown")
    assert race.blame(cause="unknown") <= 0.25 * race.wait
    assert rivals[0].cpu > 1.5 * rivals[1].cpu


@pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0), reason="needs CPUs 0 and 1")
def test_total_and_blame_hold_when_a_waiting_task_is_moved(cgroups, agent):
    hogs = [Burner(cgroups.container(), cpus=[cpu]) for cpu in (0, 0, 1, 1)]
    victim = Burner(cgroups.container(), cpus=[0])
    mover = cgroups.make("mover").spawn(workload("mover"), victim.process.pid)
    race = Race(agent, 2, [victim], hogs)
    mover.terminate()

    assert int(mover.stdout.read()) > 50
    assert race.wait == pytest.approx(race.true_wait, rel=0.03)
    assert race.blame(cause="unknown") <= 0.05 * race.wait


@pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0), reason="needs CPUs 0 and 1")
def test_the_sleep_of_a_task_that_is_moved_while_still_queued_is_no_wait(cgroups, agent):
    """Linux 6.12 counts such a sleep in the task's own schedstat."""
    victim, hog = cgroups.container(), cgroups.container()
    sleeper = victim.spawn(workload("moved_sleeper"), 64)
    Path(hog.dir, "cgroup.procs").write_text(sleeper.stdout.readline())
    before = agent.fresh().total(WAIT + "_sum", id=victim.path)
    print(file=sleeper.stdin, flush=True)
    at_most = float(sleeper.stdout.readline())
    waited = agent.fresh().total(WAIT + "_sum", id=victim.path) - before

    # The upper bound includes any time for which a guest's host has stopped it.
    assert 0.005 < waited < at_most + 0.04


@pytest.mark.parametrize("beside_a_hog", [False, True])
def test_a_tight_limit_is_quota(cgroups, agent, beside_a_hog):
    limited = cgroups.container(["cpu"])
    limited.weigh(1000)
    victim = Burner(limited)
    hogs = [Burner(cgroups.container(["cpu"]))] if beside_a_hog else []
    limited.limit_cpu(10_000)
    race = Race(agent, 2, [victim], hogs, limited=limited)

    assert race.wait == pytest.approx(race.true_wait, rel=0.03)
    assert 0 < 0.95 * race.throttled <= race.blame(cause="quota") <= 1.05 * limited.throttled()


def test_the_pods_limit_is_quota_for_each_of_its_threads(cgroups, agent):
    pod = cgroups.make("pod", ["cpu"])
    pod.weigh(1000)
    container = cgroups.make("pod/runc-app.scope", ["cpu"])
    victims = [Burner(container) for _ in range(3)]
    pod.limit_cpu(10_000)
    race = Race(agent, 1.5, victims, limited=pod)

    assert 0 < 0.95 * race.throttled <= race.blame(cause="quota") / 3 <= 1.05 * pod.throttled()


def test_a_limit_that_is_not_reached_is_not_blamed(cgroups, agent):
    limited = cgroups.container(["cpu"])
    limited.limit_cpu(10_000)
    limited.run(workload("burn"), "-c", 0.03, cpus=[CPU])
    limited.limit_cpu(90_000)
    earlier = limited.throttled()
    hog = Burner(cgroups.container(["cpu"]))
    race = Race(agent, 1, [Burner(limited)], [hog])

    # A guest that its host stops for a moment overruns any limit.
    assert race.blame(cause="quota") <= 0.02 * race.wait + limited.throttled() - earlier
    assert race.blame(culprit_id=hog.id) >= 0.9 * (race.our_wait - race.blame(cause="quota"))


def test_a_units_own_threads_are_self_also_in_child_cgroups(cgroups, agent):
    unit = cgroups.named("app", ["cpu"])
    unit.weigh(10_000)
    child = cgroups.make("runc-app.scope/child")
    victims = [Burner(unit), Burner(unit), Burner(child)]
    race = Race(agent, 1.5, victims)

    assert race.wait == pytest.approx(race.true_wait, rel=0.03)
    assert race.blame(cause="self") >= 0.9 * race.our_wait > 1


def test_a_sleeper_on_an_idle_cpu_blames_no_neighbour(cgroups, agent):
    elsewhere = [Burner(cgroups.container(), cpus=[CPU - 1])] if CPU else []
    race = Race(agent, 1, [Burner(cgroups.container(), "-b", 10, "-i", 2000)], elsewhere)

    assert race.grown(WAIT + "_count") >= 20
    assert not any(race.blame(culprit_id=burner.id) for burner in elsewhere)
    # Slight waits for the other containers of this machine have no name.
    assert race.blame(cause="neighbour") == pytest.approx(race.strangers, abs=1e-3)


def test_a_host_service_is_system(cgroups, agent):
    service = Burner(cgroups.make("backup.service"))
    race = Race(agent, 1, [Burner(cgroups.container())], [service])

    assert race.blame(cause="system") >= 0.95 * service.cpu > 0.05


@pytest.mark.host_only
def test_blame_adds_up_in_every_interval_and_stays_bounded(cgroups, prometheus, start_agent):
    agent = start_agent({**ONLY_SCHED, "push": [prometheus.write_url]})
    victim = cgroups.container()
    victim.spawn(workload("burn"), cpus=[CPU])
    for wave in range(3):
        hogs = [cgroups.container() for _ in range(5)]
        for hog in hogs:
            hog.spawn(workload("burn"), cpus=[CPU])
        ids = {hog.path for hog in hogs}
        metrics = agent.wait(lambda m: len(ids & {s.labels.get("culprit_id") for s in m.select(
            BLAME, id=victim.path)}) >= 2, f"wave {wave} to lead")
        assert len(metrics.select(BLAME, id=victim.path, cause="neighbour")) <= 4
        for hog in hogs:
            hog.remove()
    agent.stop()

    def increases(selector):
        grown = {}
        for _, samples in prometheus.history(selector):
            assert samples[0][1] == 0
            for (_, earlier), (moment, later) in zip(samples, samples[1:]):
                # Only the leading zero of a culprit that returns is lower.
                assert later >= earlier or later == 0
                grown[moment] = grown.get(moment, 0) + (later and later - earlier)
        return {moment: amount for moment, amount in grown.items() if amount > 0}

    waits = increases(f'{WAIT}_sum{{id="{victim.path}"}}')
    assert len(waits) >= 3
    assert increases(f'{BLAME}{{id="{victim.path}"}}') == pytest.approx(waits, abs=1e-6)


def test_a_culprit_that_has_exited_keeps_its_name(cgroups, agent):
    victim, culprit = cgroups.container(), cgroups.container()
    hog = Burner(culprit)
    Race(agent, 0.3, [Burner(victim)], [hog])
    culprit.remove()
    metrics = agent.wait(lambda m: not m.select(id=culprit.path), "the culprit's series to end")

    assert metrics.value(BLAME, id=victim.path, culprit_id=culprit.path) >= 0.9 * hog.cpu


def test_full_maps_are_counted_and_named(cgroups, start_agent):
    agent = start_agent({**ONLY_SCHED, "sched": {"map_entries": 1}})
    for _ in range(3):
        cgroups.container().spawn(workload("burn"), cpus=[CPU])

    agent.wait(lambda m: m.total("cgmeter_agent_lost_total", source="sched", reason="map_full"))
    agent.wait(lambda m: m.total("cgmeter_agent_lost_total", reason="culprit_map_full"))
    assert "sched.map_entries" in agent.log


@pytest.mark.parametrize("weight", [100, pytest.param(1, marks=pytest.mark.host_only)],
                         ids=["short waits", "waits in progress"])
def test_a_hog_that_comes_when_the_pairs_are_full_is_named(cgroups, start_agent, weight):
    cgroups.outweigh_the_rest()
    for _ in range(20):
        cgroups.container(["cpu"]).spawn(workload("burn"), "-b", 20, "-i", 3000 * SLOWNESS,
                                         cpus=[CPU])
    groups = [cgroups.container(["cpu"]) for _ in range(2)]
    victim, hog = map(Burner, groups)
    groups[0].weigh(weight)
    agent = start_agent({**ONLY_SCHED, "interval": "2s", "history": False, "stats": True,
                         "sched": {"cpu_budget": "off", "map_entries": 128}})
    race = Race(agent, 1.8, [victim], [hog], delay=0.5)

    assert race.before.value("cgmeter_agent_bpf_map_entries", map="sched_own_pairs") > 100
    assert race.blame(culprit_id=hog.id) == pytest.approx(hog.cpu, rel=0.25)


@pytest.mark.host_only
def test_the_cpu_budget_pauses_a_storm_of_switches_and_comes_back(cgroups, start_agent):
    agent = start_agent({**ONLY_SCHED, "sched": {"cpu_budget": "0.002%"}})
    storm = cgroups.container()
    for _ in range(8):
        storm.spawn(workload("burn"), "-b", 1, "-i", 1)
    agent.wait(lambda m: m.value("cgmeter_agent_source_state", source="sched", state="paused"))
    assert "sched.cpu_budget" in agent.log
    storm.remove()
    agent.reload(ONLY_SCHED)
    agent.wait(lambda m: m.value("cgmeter_agent_source_up", source="sched"))

    race = Race(agent, 1, [Burner(cgroups.container())], [Burner(cgroups.container())])
    assert race.wait == pytest.approx(race.true_wait, rel=0.03)
