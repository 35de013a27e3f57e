"""Hardware counters on an emulated PMU. Guests run the scripts in arm64/; this judges them."""

import json
import os
import re
import shutil
import subprocess

import pytest
from harness import REPO
from harness.counters import EVENTS, RATIO, lost, only_counters, problems
from harness.exposition import Metrics
from harness.profiles import Stacks

ARM64 = REPO / os.environ.get("ARM64", "build/arm64")
CHOSEN, PLAIN = "/runc-chosen.scope", "/runc-plain.scope"
LOOP = 50_000_000
# Multiplexed groups take turns of 4 ms, which is 4,000,000 instructions here.
LONG_LOOP = 300_000_000
PAGES = 5000
ENGINES = ["shared", "cgroup"]
# The shared engine on Debian's 6.12, where BPF cannot read an event's times.
CLOCKS = "shared_6.12"
PAIR = ["cycles:u", "instructions:u"]

each_engine = pytest.mark.parametrize("engine", ENGINES)
each_method = pytest.mark.parametrize("engine", [*ENGINES, CLOCKS])


def instructions(count):
    return [f"cpu/inst_retired,name=i{number}/u" for number in range(count)]


def boot(directory, script, configs, variables, *options):
    """Runs a script in a guest and returns the sections that it printed."""
    for port, (name, counters) in enumerate(configs.items(), 9000):
        config = only_counters({"interval": "1s", "listen": f"127.0.0.1:{port}"}, **counters)
        (directory / f"{name}.json").write_text(json.dumps(config))
        (directory / f"{name}.port").write_text(str(port))
    for file in (ARM64 / "cgmeter", *(ARM64 / "tests/workloads").iterdir(),
                 *(REPO / "tests/vm/arm64").iterdir()):
        shutil.copy(file, directory)
    files = [word for file in directory.iterdir() for word in ("--file", file)]
    guest = subprocess.run([REPO / "tests/vm/arm64.sh", "--timeout", "600", *options, *files, "--",
                            f"{variables} sh {script}"], capture_output=True, text=True)
    assert guest.returncode == 0, guest.stdout[-2000:] + guest.stderr
    _, *parts = re.split(r"^=== (\S+)\n", guest.stdout, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2]))


def boot_pmu(directory, engines, configs, *options):
    for name, engine in engines.items():
        configs[f"exact_{name}"] = {"engine": engine, "groups": [
            ["cycles:u", "cache-misses", "instructions:u"], ["INST_RETIRED:u"], ["r8:u"],
            ["instructions:k"]]}
        configs[f"multiplexed_{name}"] = {
            "engine": engine, "groups": [instructions(16)[at:at + 2] for at in range(0, 16, 2)]}
        configs[f"starved_{name}"] = {"engine": engine, "groups": [PAIR, ["r8:uD"]]}
    return boot(directory, "pmu.sh", configs,
                f"LOOP={LOOP} LONG_LOOP={LONG_LOOP} ENGINES='{' '.join(engines)}'", *options)


@pytest.fixture(scope="module")
def pmu(tmp_path_factory):
    configs = {
        "rule": {"groups": [["page-faults"]],
                 "rules": [{"match": {"container": "chosen"}, "groups": [PAIR]}]},
        "oversized": {"groups": [instructions(10)]},
        "crowded": {"groups": [instructions(4)]},
    }
    return {**boot_pmu(tmp_path_factory.mktemp("pmu"), dict(zip(ENGINES, ENGINES)), configs),
            **boot_pmu(tmp_path_factory.mktemp("pmu"), {CLOCKS: "shared"}, {}, "--kernel", "6.12")}


@pytest.fixture(scope="module")
def hotplug(tmp_path_factory):
    configs = {f"hotplug_{engine}": {"engine": engine,
                                     "groups": [PAIR, ["context-switches", "page-faults"]]}
               for engine in ENGINES}
    return boot(tmp_path_factory.mktemp("hotplug"), "hotplug.sh", configs,
                f"LOOP={LOOP // 5} PAGES={PAGES}", "--cpus", "3", "--append", "maxcpus=1")


def counted(text, event, unit=CHOSEN):
    """(value, ratio); both None if there is no series."""
    return tuple(Metrics(text).value(name, id=unit, event=event) for name in (EVENTS, RATIO))


def assert_multiplexed(text, count):
    for number in range(count):
        value, ratio = counted(text, f"i{number}")
        assert value == pytest.approx(LONG_LOOP, rel=0.02), number
        assert 0 < ratio < 0.9


@each_method
def test_a_known_loop_gives_its_instruction_count(pmu, engine):
    text = pmu[f"exact_{engine}.end"]
    for event in ("instructions:u", "cycles:u", "INST_RETIRED:u", "r8:u"):
        assert counted(text, event) == (pytest.approx(LOOP, rel=0.001), 1), event
    assert 0 < counted(text, "instructions:k")[0] < LOOP / 10
    assert counted(text, "instructions:u", PLAIN) == (0, 0)


@each_method
def test_a_missing_event_is_named_once_and_left_out_of_its_group(pmu, engine):
    text = pmu[f"exact_{engine}.end"]
    assert counted(text, "cache-misses") == (None, None)
    assert problems(Metrics(text)) == {"cache-misses": "not_supported"}
    assert pmu[f"exact_{engine}.log"].count("cache-misses") == 1


@each_method
def test_multiplexed_counts_are_scaled(pmu, engine):
    assert_multiplexed(pmu[f"multiplexed_{engine}.end"], 16)
    assert problems(Metrics(pmu[f"multiplexed_{engine}.end"])) == {}


def test_a_rule_turns_hardware_counters_on_for_one_container(pmu):
    text = pmu["rule.end"]
    assert counted(text, "instructions:u") == (pytest.approx(LOOP, rel=0.001), 1)
    assert [sample.labels["id"] for sample in Metrics(text).select(EVENTS, event="cycles:u")] == [
        CHOSEN]
    assert counted(text, "page-faults", PLAIN)[0] > 0


def test_an_oversized_group_is_split_and_says_so(pmu):
    assert_multiplexed(pmu["oversized.end"], 10)
    assert problems(Metrics(pmu["oversized.end"])) == {
        f"i{number}": "group_too_large" for number in range(10)}
    assert pmu["oversized.check"].count("does not fit") == 1


def test_a_group_that_opens_but_does_not_fit_beside_pinned_counters_is_split(pmu):
    assert_multiplexed(pmu["crowded.end"], 4)
    assert "nmi_watchdog" in pmu["crowded.check"]


@each_method
def test_a_group_that_never_runs_adds_nothing_until_it_does(pmu, engine):
    during, end = (pmu[f"starved_{engine}.{moment}"] for moment in ("during", "end"))
    assert "gets no turn" in pmu[f"starved_{engine}.check"]
    assert counted(during, "instructions:u") == (0, 0)
    assert problems(Metrics(during))["instructions:u"] == "never_ran"
    assert lost(Metrics(during), "not_scheduled") > 0
    assert counted(end, "instructions:u") == (pytest.approx(LOOP, rel=0.001), 1)
    assert problems(Metrics(end)) == {}


@each_method
def test_a_pinned_group_without_room_fails_to_read_and_recovers(pmu, engine):
    during, end = (pmu[f"starved_{engine}.{moment}"] for moment in ("during", "end"))
    assert lost(Metrics(during), "read_failed") > 0
    assert counted(during, "r8:uD") == (0, 0)
    assert counted(end, "r8:uD")[0] == pytest.approx(LOOP, rel=0.001)


def test_events_lists_what_opens(pmu):
    names = {line.split()[0] for line in pmu["events"].splitlines()}
    assert {"cycles", "instructions", "page-faults", "INST_RETIRED"} <= names
    assert any(name.endswith("/inst_retired/") for name in names)
    assert not names & {"cache-misses", "L1-dcache-loads", "ref-cycles"}


@each_engine
def test_cpus_that_are_offline_at_start_are_named(hotplug, engine):
    metrics = Metrics(hotplug[f"hotplug_{engine}.start"])
    assert problems(metrics) == {"CPUs": "cpu_offline"}
    assert [metrics.value("cgmeter_agent_cpus", state=state)
            for state in ("online", "possible")] == [1, 3]
    assert "CPU 1-2 is offline" in hotplug["hotplug_shared.check"]
    assert "1 of 3 possible CPUs" in hotplug["hotplug_shared.check"]


@each_engine
def test_cpus_that_come_and_go_lose_and_invent_nothing(hotplug, engine):
    for moment, runs, online in [("start", 1, 1), ("came", 1, 2), ("went", 2, 1),
                                 ("returned", 2, 2), ("blinked", 3, 2), ("end", 4, 2)]:
        text = hotplug[f"hotplug_{engine}.{moment}"]
        assert Metrics(text).value("cgmeter_agent_cpus", state="online") == online, moment
        assert runs * PAGES <= counted(text, "page-faults")[0] <= 1.01 * runs * PAGES, moment
        # An emulated CPU also counts what the others run meanwhile.
        assert 0.999 <= counted(text, "instructions:u")[0] / (runs * LOOP / 5) < 3, moment
    assert lost(Metrics(text), "cpu_hotplug") == 3
    assert lost(Metrics(text), "read_failed") == 0


def test_a_profile_samples_cycles_and_unwinds(tmp_path):
    sections = boot(tmp_path, "profile.sh", {}, "")
    lines = [line.rsplit(" ", 1) for line in sections["stacks"].splitlines() if ";leaves;" in line]
    stacks = Stacks({stack: int(cycles) for stack, cycles in lines})
    assert "sampling cycles" in sections["log"]
    assert stacks.share("leaves;_start", "main;outer") >= 0.95
    assert stacks.share("middle;heavy") == pytest.approx(0.75, abs=0.08)
    assert re.search(r";work;.*pthread_mutex_lock;.*;\[wait mutex\];\[self\] \d{6}",
                     sections["waits"]), sections["waits"]
