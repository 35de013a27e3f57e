"""Lock waits, against workloads that time their own calls, and against perf."""

import collections
import contextlib
import itertools
import json
import re
import subprocess
import time
from pathlib import Path

import pytest
from harness import IN_GUEST, wait_for, workload
from harness.cgroups import result_of
from harness.locks import (BLAME, CALLERS, CONTENTIONS, LOST, ONE_CPU, SECONDS, URGENT, WAIT,
                           WRITE_FUNCTIONS, config, held_file, locks_report, needs_v2,
                           small_writer, storm_until_seen)

pytestmark = needs_v2
DURATIONS = "cgmeter_lock_wait_duration_seconds"


def growth(prometheus, selector):
    """Over all series, also those that left the top few, or came back and began again."""
    return sum(after - before if after >= before else after
               for _, points in prometheus.history(selector)
               for (_, before), (_, after) in zip([(0, 0), *points], points))


def test_a_small_writer_waits_for_a_big_one(prometheus, start_agent, cgroups):
    agent = start_agent({**config(), "push": [{"url": prometheus.write_url}]})
    big, small, bystander = (cgroups.container() for _ in range(3))
    agent.fresh()
    with held_file(big, wrapper=URGENT) as path:
        hog = bystander.spawn(*URGENT, workload("burn"), "-w", cpus=ONE_CPU)
        # Two programs that start together do fight over locks, such as those of libc's mappings.
        hog.stdout.readline()
        print(file=hog.stdin, flush=True)
        truth = result_of(small_writer(small, path, 2 * SECONDS, URGENT))
        hog.kill()
    metrics = agent.fresh()
    collections_so_far = metrics.value("cgmeter_agent_collections_total")
    wait_for(lambda: (prometheus.value("cgmeter_agent_collections_total") or 0)
             >= collections_so_far, "the push")

    def pushed(metric, unit, more=""):
        return prometheus.value(f'{metric}{{id="{unit.path}",{more}}}') or 0

    wait = pushed(WAIT, small)
    print(f"waited {wait / truth['seconds_in_call']:.2%} of {truth}")
    assert 0.90 <= wait / truth["seconds_in_call"] <= 1.02
    assert 1 <= pushed(CONTENTIONS, small, 'type="rwsem:W"') <= truth["calls"]
    # An interrupt may have to spin while the bystander runs.
    assert pushed(WAIT, bystander, 'type=~"rwsem.*"') == 0
    assert pushed(WAIT, bystander) < 0.01 * wait
    blamed = growth(prometheus, f'{BLAME}{{id="{small.path}",resource="lock"}}')
    assert wait - pushed("cgmeter_runqueue_wait_seconds_sum", small) - 1e-7 <= blamed <= wait
    assert pushed(BLAME, small, f'resource="lock",cause="neighbour",culprit_id="{big.path}"') \
        >= 0.95 * blamed > 0
    assert pushed(BLAME, small, f'resource="lock",culprit_id="{bystander.path}"') == 0
    assert pushed(CALLERS, small, f'caller=~"{"|".join(WRITE_FUNCTIONS)}"') >= 0.95 * wait
    for parts in (f'{CALLERS}{{id="{small.path}"}}', f'{DURATIONS}_sum{{id="{small.path}"}}'):
        assert growth(prometheus, parts) == pytest.approx(wait, abs=1e-7)
    assert pushed(f"{DURATIONS}_count", small) == pushed(CONTENTIONS, small)
    assert metrics.value(f"{DURATIONS}_bucket", id=small.path, le="0.0002") < \
        metrics.value(f"{DURATIONS}_count", id=small.path)


def test_a_woken_waiter_waits_for_the_cpu_and_not_for_the_lock(start_agent, cgroups):
    """The waiter has little weight beside a hog, so much of a wait passes after its wake-up."""
    agent = start_agent(config())
    big, small = cgroups.container(), cgroups.container()
    with held_file(big, size=4 << 20) as path:
        cgroups.container().spawn(workload("burn"), cpus=ONE_CPU)
        started = time.monotonic()
        result_of(small_writer(small, path, 2 * SECONDS, ["nice", "-n", "10"]))
        lifetime = time.monotonic() - started
    metrics = agent.fresh()
    cpu, lock = (metrics.total(BLAME, id=small.path, resource=name) for name in ("cpu", "lock"))
    print(cpu, lock, metrics.value(WAIT, id=small.path), lifetime)

    assert cpu + lock <= lifetime
    assert 0 < lock < 0.9 * metrics.value(WAIT, id=small.path)


def test_threads_that_fight_each_other_are_blamed_themselves(start_agent, cgroups):
    agent, started = start_agent(config()), time.monotonic()
    mapper, piper = cgroups.container(), cgroups.container()
    storm_until_seen(agent, mapper, "mmap", "rwsem:W")
    metrics = storm_until_seen(agent, piper, "pipe", "mutex")
    for unit, kind in ((mapper, "rwsem:W"), (piper, "mutex")):
        wait = metrics.value(WAIT, id=unit.path, type=kind)
        blame = {cause: metrics.total(BLAME, id=unit.path, resource="lock", cause=cause)
                 for cause in ("self", "neighbour", "unknown")}
        print(kind, wait, blame)
        blamed = sum(blame.values())
        assert blame["self"] > 0.7 * blamed and blame["neighbour"] < 0.05 * blamed
        # A mutex begins several times in one wait, which must still count once.
        assert wait < 4 * (time.monotonic() - started)
        assert len(metrics.select(CALLERS, id=unit.path)) <= 4
        assert metrics.value(CALLERS, id=unit.path) <= metrics.value(WAIT, id=unit.path) + 1e-7
    assert metrics.total(CALLERS, id=mapper.path, lock="mmap_lock") > \
        0.7 * metrics.value(WAIT, id=mapper.path, type="rwsem:W")
    assert metrics.value("cgmeter_agent_paused_seconds_total", source="locks") == 0
    assert not re.search(r"ffff[0-9a-f]{12}", metrics.text + agent.log)
    agent.reload({"locks": {"enabled": False}})
    agent.wait(lambda metrics: not re.search(r'^cgmeter_lock_|resource="lock"', metrics.text, re.M),
               "the series of a source that is off to end")


def test_a_global_lock_has_its_name_if_the_kernel_tells_it(start_agent, cgroups):
    agent, unit = start_agent(config()), cgroups.container()
    for _ in range(3):
        unit.spawn("sh", "-c", f"while :; do echo 0 >{unit.dir}/cgroup.procs; done")
    expected = "cgroup_mutex" if " cgroup_mutex\n" in Path("/proc/kallsyms").read_text() else None

    def waits(metrics):
        return metrics.select(CALLERS, id=unit.path, type="mutex", caller="cgroup_kn_lock_live")

    assert [wait.labels.get("lock") for wait in waits(agent.wait(waits))] == [expected]


def perf_callers(data):
    """Seconds by function, from rows such as `12  1.50 ms  1.00 ms  125 us  rwsem:W  f+0x1c`."""
    report = subprocess.run(["perf", "lock", "contention", "-i", data], check=True, text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout
    scales = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "m": 60}
    seconds = collections.Counter()
    for total, unit, caller in re.findall(r"^ *\d+ +([\d.]+) (\w+) .* rwsem:\w +(\w+)", report,
                                          re.MULTILINE):
        seconds[caller] += float(total) * scales[unit]
    return seconds


def test_callers_agree_with_perf(start_agent, cgroups, tmp_path):
    agent = start_agent(config())
    unit, data = cgroups.container(), tmp_path / "perf.data"
    with locks_report(agent, unit.path, "--stacks") as report:
        # perf mounts tracefs if it has to, which must not outlast it.
        subprocess.run(["unshare", "--mount", "perf", "lock", "record", "-q", "-B", "-N",
                        "-m", "8M", "--no-bpf-event", "-o", data, "--",
                        workload("enter"), "", *unit.dirs, "--",
                        workload("lockstorm"), "mmap,file", "5", str(SECONDS)], check=True)
    ours, theirs = collections.Counter(), perf_callers(data)
    for row in report["rows"]:
        if row["type"].startswith("rwsem"):
            # perf skips a fixed number of frames, which is one too many after a tail call.
            names = [name for name in row.get("stack", [])[:2] if name in theirs]
            ours[names[0] if names else row["caller"]] += row["total_wait_seconds"]
    print(ours, theirs, sep="\n")
    total = sum(theirs.values())
    assert sum(ours.values()) == pytest.approx(total, rel=0.1)
    for caller, seconds in theirs.most_common(3) + ours.most_common(2):
        assert ours[caller] == pytest.approx(theirs[caller], abs=0.1 * total)


def test_one_entry_counts_what_it_loses(start_agent, cgroups):
    agent = start_agent(config(), args=["--map-nr-entries", "1"])
    for _ in range(2):
        cgroups.container().spawn(workload("lockstorm"), "file,pipe", 3, 3600)
    metrics = agent.wait(lambda metrics: all(
        metrics.total(LOST, source="locks", reason=reason) > 0
        for reason in ("starts_full", "totals_full")), "both kinds of loss")
    assert metrics.total(CONTENTIONS) > 0
    assert metrics.total(BLAME, resource="lock") == \
        metrics.total(BLAME, resource="lock", cause="unknown")
    agent.wait_log("waits are lost: the map of totals is full; raise locks.map_entries")


def test_entries_of_ended_units_are_used_again(start_agent, cgroups):
    agent = start_agent(config(map_entries=16))
    with held_file(cgroups.container(), 16 << 20) as path:
        # More units than the entries for holders in both copies of the map.
        for _ in range(3):
            units = [cgroups.container() for _ in range(6)]
            writers = [small_writer(unit, path, 3600) for unit in units]
            agent.wait(lambda metrics: all(
                metrics.total(BLAME, id=unit.path, resource="lock", cause="neighbour") > 0
                for unit in units), "a holder for each unit")
            for unit, writer in zip(units, writers):
                writer.kill()
                unit.remove()


@pytest.mark.skipif(IN_GUEST, reason="a guest has too little memory")
def test_the_largest_maps_start_or_say_why_not(start_agent):
    agent = start_agent(args=["--map-nr-entries", "4194304"])
    agent.wait_log("locks: ")
    if agent.metrics().value("cgmeter_agent_source_up", source="locks") != 1:
        assert "MiB that locks.map_entries 4194304 takes" in agent.log


def attached_programs(agent):
    count = 0
    for path in Path(f"/proc/{agent.process.pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            count += "contention_" in path.read_text()
    return count


@pytest.mark.host_only
def test_far_over_its_budget_the_source_measures_a_part_of_each_second(start_agent, cgroups):
    def state_is(state):
        return lambda metrics: metrics.value("cgmeter_agent_source_state", source="locks",
                                             state=state)

    def mostly_paused():
        answer = json.loads(agent.ask("why", unit.path, "--duration", "3s", "--format",
                                      "json").stdout)
        share = sum(spot["seconds"] for spot in answer["unmeasured"] if spot["reason"] == "paused"
                    and spot["resource"] == "lock") / answer["duration_seconds"]
        return share > 0.5 and (answer, share)

    agent = start_agent(config(cpu_budget="0.00001%"))
    unit = cgroups.container()
    unit.spawn(workload("lockstorm"), "mmap,pipe", 4, 3600)
    agent.wait(state_is("paused"), "a pause")
    wait_for(lambda: attached_programs(agent) == 0, "the programs to be detached")
    assert re.search(r"locks: .*events a second took .* locks.cpu_budget allows", agent.log)
    # On a busy machine a short slice can miss the storm, and the next second then has no pause.
    answer, share = wait_for(mostly_paused, "three seconds that are mostly paused")
    assert share < 0.95 and answer["lock_waits"] > 0
    log = agent.log
    assert 1 <= log.count("measures only a part of each") <= log.count("locks: kernel lock waits")
    # Waits that a pause cut off must not be taken up again.
    assert agent.fresh().total(LOST, source="locks", reason="missed_end") < 8
    agent.reload(config(cpu_budget=0))
    agent.wait(state_is("active"), "the end of the pauses")
    assert attached_programs(agent) == 2


def with_file(source, target):
    """A wrapper under which the agent sees another file or directory at target."""
    return ["unshare", "--mount", "sh", "-c", f'mount --bind {source} {target} && exec "$@"', "sh"]


def without_capabilities(*names):
    return ["setpriv", "--bounding-set", ",".join(f"-{name}" for name in names)]


def without_btf(directory):
    (directory / "empty").mkdir()
    return with_file(directory / "empty", "/sys/kernel/btf")


def without_tracepoints(directory):
    btf = Path("/sys/kernel/btf/vmlinux").read_bytes()
    (directory / "btf").write_bytes(btf.replace(b"btf_trace_contention_", b"btf_trace_xxxxxxxxxx_"))
    return with_file(directory / "btf", "/sys/kernel/btf/vmlinux")


@pytest.mark.parametrize("make_wrapper, message", [
    (lambda _: without_capabilities("all"), "run as root, or with CAP_BPF and CAP_PERFMON"),
    (without_btf, "CONFIG_DEBUG_INFO_BTF"),
    (without_tracepoints, "lacks the tracepoints lock:contention_begin"),
], ids=["privileges", "btf", "tracepoints"])
def test_what_is_missing_is_named_and_the_rest_runs(start_agent, cgroups, tmp_path, make_wrapper,
                                                    message):
    unit = cgroups.container()
    agent = start_agent(wrapper=make_wrapper(tmp_path))
    unit.run(workload("burn"), "-c", 0.02)
    metrics = agent.fresh()
    assert any("locks" in line and message in line for line in agent.log.splitlines())
    assert metrics.value("cgmeter_agent_source_up", source="locks") == 0
    assert metrics.value("cgmeter_cpu_seconds_total", id=unit.path) > 0
    assert not metrics.select(WAIT)
    refused = agent.ask("locks")
    assert refused.returncode == 1 and "cannot be measured" in refused.stderr


def test_totals_go_on_without_the_kernels_addresses(start_agent, cgroups, tmp_path):
    # Whether a capability hides them depends on sysctls, so show the file as it then reads.
    with open("/proc/kallsyms") as symbols:
        hidden = ["0" * 16 + line[16:] for line in itertools.islice(symbols, 1000)]
    (tmp_path / "kallsyms").write_text("".join(hidden))
    agent = start_agent(config(), wrapper=with_file(tmp_path / "kallsyms", "/proc/kallsyms"))
    unit = cgroups.container()
    unit.spawn(workload("lockstorm"), "file", 4, 3600)
    metrics = agent.wait(lambda metrics: metrics.total(WAIT, id=unit.path) > 0, "a wait")
    assert not metrics.select(CALLERS)
    assert "without their callers" in agent.log and "CAP_SYSLOG" in agent.log
    assert re.search(r"rwsem:W +- +other", agent.ask("locks", "--duration", SECONDS / 2).stdout)
