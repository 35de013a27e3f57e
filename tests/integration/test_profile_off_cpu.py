"""`cgmeter profile --off-cpu`: its stacks, its leaves, and its totals beside those of `why`."""

import os
import shlex
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from harness import suspended, wait_for, workload
from harness.agent import WAIT_SOURCES, Agent, cgmeter
from harness.cgroups import LAYOUT, CgroupTree
from harness.locks import park_on_a_mutex
from harness.past import measuring, parsed
from harness.profiles import Recording, pprof_texts, pushed_series

pytestmark = pytest.mark.skipif(LAYOUT == "v1", reason="needs cgroup v2")

ALL = {"counters": False, **dict.fromkeys(WAIT_SOURCES, {"cpu_budget": "off"})}
CPU = max(os.sched_getaffinity(0))
WAITER = workload("waiter")
FOR_EVER_US = 3600_000_000
# Waits once, for 0.3 s, for a lock that it holds itself.
OWN_LOCK = 'exec 9>"$0"; flock 9; exec 8>"$0"; ! flock -w 0.3 8'
# Each unit's wait: its resource, its leaf frame, and frames of its stack. The workloads are built
# without frame pointers.
WAITS = {
    "starved": ("cpu", "[neighbour hog]", "work"),
    "limited": ("cpu", "[quota]", "work"),
    "queued": ("file_lock", "[neighbour holder]", "take_flock;flock"),
    "threads": ("mutex", "[self]", "work"),
    "forker": ("blocked", "[unknown]", "do_vfork;clone"),
    "piper": ("lock", "[self]", "start_thread"),
    "reader": ("io", None, "do_read"),
}


def start_waits(units, directory):
    data, lock = Path(directory, "data"), Path(directory, "lock")
    piper = units["piper"].spawn(workload("stuck_lock"))
    assert piper.stdout.readline() == "ready\n"
    units["limited"].limit_cpu(5000)
    units["cramped"].limit_memory(8 << 20)
    return [
        piper,
        units["hog"].spawn(workload("burn"), "-s", 600, cpus=[CPU]),
        units["starved"].spawn(WAITER, "spin", cpus=[CPU]),
        units["limited"].spawn(WAITER, "spin"),
        units["holder"].spawn(WAITER, "-l", lock, "-u", 20_000, "-p", 2000, "flock", "sleep"),
        units["queued"].spawn(WAITER, "-l", lock, "-u", 100, "-p", 5000, "flock", "sleep"),
        units["threads"].spawn(WAITER, "-t", 2, "-u", 2000, "-p", 500, "mutex", "sleep"),
        units["forker"].spawn(WAITER, "-u", 30_000, "vfork"),
        units["idler"].spawn(WAITER, "-t", 4, "idle"),
        units["reader"].spawn(WAITER, "-f", data, "direct"),
        units["cramped"].spawn(WAITER, "-f", data, "-b", 65536, "cached"),
    ]


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """All those waits at once, which begin and end within both a profile and a recording."""
    directory = tmp_path_factory.mktemp("off-cpu")
    agent = Agent(directory / "agent", ALL)
    with CgroupTree() as tree, \
            tempfile.TemporaryDirectory(prefix="cgmeter-", dir="/var/tmp") as files:
        units = {name: tree.named(name, ["cpu", "memory"])
                 for name in (*WAITS, "cramped", "hog", "holder", "idler")}
        subprocess.run(["dd", "if=/dev/zero", f"of={files}/data", "bs=1M", "count=64",
                        "oflag=direct", "status=none"], check=True)
        try:
            agent.start()
            with measuring(agent, directory, "record", "--output", directory / "recording"), \
                    Recording(directory / "waits.folded", "--off-cpu", frequency=299) as made:
                processes = start_waits(units, files)
                time.sleep(4)
                for process in processes:
                    process.send_signal(signal.SIGKILL)
                for process in processes:
                    process.wait()
        finally:
            agent.stop()
        yield SimpleNamespace(units=units, made=made, recording=directory / "recording")


def why(scene, name):
    return parsed(cgmeter("why", scene.units[name].path, "--input", scene.recording,
                          "--format", "json"))


@pytest.mark.host_only
@pytest.mark.parametrize("name", WAITS)
def test_a_wait_has_its_stack_and_agrees_with_why(scene, name):
    resource, leaf, frames = WAITS[name]
    answer = why(scene, name)
    stacks, kind = scene.made.stacks(name), f"[wait {resource}]"
    waited = answer[f"{resource}_wait_seconds"]
    print(scene.made.log, *stacks.most_common(3), sep="\n")

    assert waited > 0.1
    assert stacks.having(kind) / 1e6 == pytest.approx(waited, rel=0.1, abs=0.05)
    assert stacks.having(kind, frames) > 0.7 * (stacks.having(kind)
                                                - stacks.having(kind, "[stack lost]"))
    assert all(stack.split(";")[-2].startswith("[wait ") for stack in stacks)
    assert not any("bpf_" in stack.split(";")[-3] for stack in stacks)
    if leaf:
        cause, *culprit = leaf[1:-1].split()
        culprit_id = scene.units[culprit[0]].path if culprit else None
        blamed = sum(each["seconds"] for each in answer["causes"] if (
            each["resource"], each["cause"], each["culprit_id"]) == (resource, cause, culprit_id))
        assert blamed > 0.1
        sampled = stacks.having(f"{kind};{leaf}") / 1e6
        assert sampled == pytest.approx(blamed, abs=0.05 + 0.15 * waited)


@pytest.mark.host_only
def test_reads_at_a_memory_limit_are_split_between_memory_and_the_disk(scene):
    """Each of the two has its own frames and its own model of the disk, which sets the split."""
    answer, stacks = why(scene, "cramped"), scene.made.stacks("cramped")
    sampled = stacks.having("[wait memory]") + stacks.having("[wait io]")

    assert sampled / 1e6 == pytest.approx(answer["memory_wait_seconds"] + answer["io_wait_seconds"],
                                          rel=0.1, abs=0.05)
    assert stacks.having("[wait memory]") / 1e6 == pytest.approx(answer["memory_wait_seconds"],
                                                                 abs=0.2 * sampled / 1e6)
    assert stacks.having("do_read", "[wait memory];[quota]") > 0.2 * sampled > 0


@pytest.mark.host_only
def test_idle_sleep_is_no_wait(scene):
    assert scene.made.stacks("idler").having("[wait mutex]") < 0.1e6
    sleeps = scene.made.stacks("holder")
    assert sleeps.having("do_nanosleep_[k]") == sum(
        sleeps.having("do_nanosleep_[k]", f"[wait {kind}]")
        for kind in ("cpu", "lock", "interrupt"))


def start_stuck(cgroups, tmp_path):
    """`stuck` waits for a file lock that `holder` never lets go."""
    for name in "holder", "stuck":
        process = cgroups.named(name).spawn(WAITER, "-l", tmp_path / "lock", "-u", FOR_EVER_US,
                                            "flock", "sleep")
        wait_for(lambda: f" WRITE {process.pid} " in Path("/proc/locks").read_text())


def test_waits_have_their_stacks_whether_or_not_they_end(cgroups, tmp_path):
    start_stuck(cgroups, tmp_path)
    before = time.monotonic()
    with Recording(tmp_path / "waits.folded", "--off-cpu", frequency=1) as made:
        piper = cgroups.named("piper").spawn(workload("stuck_lock"))
        assert piper.stdout.readline() == "ready\n"
        forker = cgroups.named("forker").spawn(WAITER, "-u", 100_000, "vfork")
        time.sleep(2)
        forker.kill()
        forker.wait()
    longest = time.monotonic() - before

    assert made.stacks("forker").having("clone", "kernel_clone_[k]", "[wait blocked]") > 0
    for name, frames in (("stuck", ["work", "take_flock;flock",
                                    "[wait file_lock];[neighbour holder]"]),
                         ("piper", ["start_thread", "[wait lock];[self]"])):
        stacks = made.stacks(name)
        assert stacks.share(frames[-1]) == stacks.share(*frames), stacks
        assert 1.8 < stacks.having(*frames) / 1e6 < longest


@pytest.mark.host_only
def test_a_waiter_has_its_functions_although_the_profiler_lags_behind_its_exec(cgroups, tmp_path):
    with Recording(tmp_path / "waits.folded", "--off-cpu") as made, suspended(made.process.pid):
        start_stuck(cgroups, tmp_path)
        time.sleep(0.5)
    stacks = made.stacks("stuck")

    assert stacks.having("[wait file_lock]") == stacks.having("take_flock;flock",
                                                              "[wait file_lock]") > 0, stacks


@pytest.mark.host_only
def test_waits_keep_their_time_and_culprit_while_the_rings_are_full(cgroups, tmp_path):
    unit = cgroups.named("app")
    with Recording(tmp_path / "waits.folded", "--off-cpu", unit.path, frequency=999) as made:
        with suspended(made.process.pid):
            forker = unit.spawn(WAITER, "-t", 4, "-u", 500, "vfork")
            time.sleep(2)
            unit.spawn("sh", "-ec", OWN_LOCK, tmp_path / "lock").communicate()
            forker.kill()
    assert 0.2 < made.stacks("app").having("[stack lost];[wait file_lock];[self]") / 1e6 < 0.5


@pytest.mark.host_only
def test_more_waiters_than_there_is_room_for_keep_their_time(cgroups, tmp_path):
    unit, count, config = cgroups.named("app"), 10_000, tmp_path / "config.yaml"
    park_on_a_mutex(unit, count)
    # So that each is timed, and not a sample of them.
    config.write_text("mutex: {map_entries: 32768}")
    with Recording(tmp_path / "waits.folded", "--off-cpu", "--stack-size", "0", "--config", config,
                   unit.path) as made:
        time.sleep(1)
    stacks = made.stacks("app")
    with_stacks = stacks.having("[wait mutex]") - stacks.having("[stack lost]", "[wait mutex]")
    assert with_stacks / stacks.having("[wait mutex]") == pytest.approx(8192 / count, abs=0.05)


@pytest.mark.host_only
def test_one_long_wait_among_many_short_ones_is_never_missed(cgroups, tmp_path):
    unit = cgroups.named("app")
    with Recording(tmp_path / "waits.folded", "--off-cpu", unit.path, frequency=1) as made:
        unit.spawn(WAITER, "-t", 4, "-u", 1, "mutex", "sleep")
        unit.spawn(WAITER, "-u", 1, "vfork")
        unit.spawn("sh", "-ec", OWN_LOCK, tmp_path / "lock").communicate()
    assert 0.2 < made.stacks("app").having("[wait file_lock];[self]") / 1e6 < 0.5


@pytest.mark.host_only
def test_why_prints_a_command_that_works(cgroups, start_agent, tmp_path):
    start_stuck(cgroups, tmp_path)
    unit = cgroups.make("it's $(not) run/runc-odd.scope")
    unit.spawn(WAITER, "-l", tmp_path / "lock", "flock")
    agent = start_agent(ALL)
    agent.wait(lambda metrics: metrics.select("cgmeter_blame_seconds_total", id=unit.path,
                                              resource="file_lock"))
    words = shlex.split(agent.ask("why", unit.path, "--duration", "1s").stdout.splitlines()[-1])
    assert words == ["cgmeter", "profile", "--off-cpu", "--output", "waits.svg", unit.path]

    result = cgmeter(*words[1:4], tmp_path / "waits.svg", unit.path, "--duration", "1s")
    assert result.returncode == 0 and "s of waiting written to" in result.stderr
    graph = ElementTree.parse(tmp_path / "waits.svg")
    titles = [title.text for title in graph.findall(".//{*}title")]
    assert any(title.startswith("[neighbour holder] (") and " us, " in title for title in titles)


@pytest.mark.host_only
@pytest.mark.parametrize("flags", [["--event", "cpu-clock"], ["--call-graph", "lbr"]])
def test_flags_for_running_code_are_refused(flags):
    result = cgmeter("profile", "--off-cpu", "--format", "folded", *flags)
    assert result.returncode == 2 and f"does not go with {flags[0]}" in result.stderr


@pytest.mark.host_only
def test_a_reload_switches_continuous_profiles_of_waits(receiver, start_agent, cgroups, tmp_path):
    def config(off_cpu):
        return {"profile": {"enabled": True, "off_cpu": off_cpu},
                "push": [{"url": receiver.origin, "protocol": "pyroscope"}]}

    def pushed(name, container):
        return [pprof_texts(raw) for request in receiver.accepted()
                for labels, raw in pushed_series(request.body)
                if (labels["__name__"], labels.get("container")) == (name, container)]

    def programs():
        return sum("link_type:\titer" in path.read_text()
                   for path in Path(f"/proc/{agent.process.pid}/fdinfo").iterdir() if path.exists())

    start_stuck(cgroups, tmp_path)
    cgroups.named("busy").spawn(workload("leaves"), "split", 100)
    agent = start_agent(config(False))
    before = programs()
    agent.reload(config(True))
    texts = wait_for(lambda: pushed("off_cpu", "stuck"), "a profile of waits")[0]
    assert {"off_cpu", "take_flock", "[wait file_lock]", "[neighbour holder]"} <= texts
    assert wait_for(lambda: pushed("process_cpu", "busy"), "a profile of CPU time")
    assert programs() > before

    agent.reload(config(False))
    wait_for(lambda: programs() == before, "the sampler's end")
    states = agent.fresh().select("cgmeter_agent_source_state")
    assert {sample.labels["source"] for sample in states
            if sample.labels["state"] == "active"} >= {*WAIT_SOURCES, "profile"}


@pytest.mark.host_only
def test_a_reload_that_ends_the_sampling_delivers_what_it_has(receiver, start_agent, cgroups,
                                                              tmp_path):
    def config(frequency):
        return {"interval": "10m",
                "profile": {"enabled": True, "off_cpu": True, "frequency": frequency},
                "push": [{"url": receiver.origin, "protocol": "pyroscope"}]}

    def pushed():
        return {(labels["__name__"], labels.get("container")) for request in receiver.accepted()
                for labels, _ in pushed_series(request.body)}

    start_stuck(cgroups, tmp_path)
    busy = cgroups.named("busy")
    agent = start_agent(config(99))
    busy.run(workload("leaves"), "split", 2)
    agent.write_config(config(19))
    agent.process.send_signal(signal.SIGHUP)
    wait_for(lambda: pushed() >= {("process_cpu", "busy"), ("off_cpu", "stuck")}, pushed)
