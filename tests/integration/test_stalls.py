"""What the kinds of wait share: waits in progress, series and reloads.

Whether the right culprit is named is the matter of tests/incidents.
"""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from harness import IN_GUEST, suspended, wait_for, workload
from harness.agent import WAIT_SOURCES, Agent, cgmeter
from harness.cgroups import LAYOUT, CgroupTree
from harness.locks import park_on_a_mutex
from harness.past import measuring, parsed
from harness.stalls import (
    ALL,
    HOLD,
    LOCKS,
    WAIT,
    assert_stuck,
    start_lock_pair,
    start_python,
    state,
    why,
)

pytestmark = pytest.mark.skipif(LAYOUT == "v1", reason="needs cgroup v2")

BLAME = "cgmeter_blame_seconds_total"
LOST = "cgmeter_agent_lost_total"
CPU = max(os.sched_getaffinity(0))
FOR_EVER_US = 3600_000_000
HUGE_PAGES = Path("/proc/sys/vm/nr_hugepages")
# Takes all but 100 MiB of the free memory, and gives every other piece back.
FRAGMENT = """import mmap
size = (int(open("/proc/meminfo").readlines()[1].split()[1]) >> 10) - 100 << 20
area = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
area.madvise(mmap.MADV_NOHUGEPAGE)
area.madvise(23)  # MADV_POPULATE_WRITE
for at in range(0, size, 512 << 10):
    area.madvise(mmap.MADV_DONTNEED, at, 256 << 10)
print(flush=True)
input()"""
LOCK_MANY = """import fcntl, os
files = [os.memfd_create("") for _ in range(200)]
for _ in range(200):
    if os.fork() == 0:
        for file in files:
            fcntl.lockf(file, fcntl.LOCK_EX)
        os._exit(0)
    os.wait()
print(flush=True)"""
# Its threads wait for a file lock, ten in each new cgroup below its own.
PARK = """import fcntl, os, sys, threading
def lock():
    file = open(sys.argv[1], "w")
    fcntl.flock(file, fcntl.LOCK_EX)
    return file
held = lock()
for number in range(int(sys.argv[2]) // 10):
    os.mkdir(f"{sys.argv[3]}/{number}")
    with open(f"{sys.argv[3]}/{number}/cgroup.procs", "w") as members:
        members.write("0")
    for _ in range(10):
        threading.Thread(target=lock).start()
print(flush=True)"""
# Takes 64 file locks at once, says when it has them all, and lets go at a line of input.
LOCK_EACH = """import fcntl, sys, threading
files = [open(f"{sys.argv[1]}/{number}", "w") for number in range(64)]
threads = [threading.Thread(target=fcntl.flock, args=(file, fcntl.LOCK_EX)) for file in files]
for thread in threads:
    thread.start()
print(flush=True)
for thread in threads:
    thread.join()
print(flush=True)
input()
for file in files:
    file.close()"""


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    """One for all tests. Two pairs of containers were stuck on file locks before it started."""
    directory = tmp_path_factory.mktemp("stalls")
    with CgroupTree() as tree:
        pairs = {name: start_lock_pair(tree, f"{name}-early", directory / name) for name in LOCKS}
        agent = Agent(directory / "agent", ALL)
        agent.early_pairs = pairs
        try:
            yield agent.start()
        finally:
            agent.stop()


def test_each_program_is_far_from_the_verifiers_limit(receiver, start_agent):
    """That is a million instructions, and another kernel may need many times as many."""
    agent = start_agent({**ALL, "counters": True, "profile": {"enabled": True, "off_cpu": True},
                         "push": [{"url": receiver.origin, "protocol": "pyroscope"}]})
    held = subprocess.run(["grep", "-rsh", "^verified_insns", f"/proc/{agent.process.pid}/fdinfo"],
                          stdout=subprocess.PIPE, text=True, check=False).stdout

    assert "unavailable" not in [sample.labels["state"] for sample in
                                 agent.fresh().select("cgmeter_agent_source_state")], agent.log
    assert max(map(int, re.findall(r"\d+", held))) < 100_000


@pytest.mark.parametrize("name", LOCKS)
def test_a_wait_from_before_the_agent_has_its_holder(agent, name):
    holder, waiter = agent.early_pairs[name]
    assert_stuck(why(agent, waiter), "file_lock", "neighbour", holder)


def test_a_file_lock_is_named_with_its_file_and_its_holder(agent, cgroups, tmp_path):
    holder, waiter = start_lock_pair(cgroups, "flock", tmp_path / "a\x1b[2Jb")
    answer = why(agent, waiter)

    assert_stuck(answer, "file_lock", "neighbour", holder)
    assert answer["summary"].startswith("flock-waiter waits for a file lock on ")
    assert "/a\\x1b[2Jb because of neighbour flock-holder." in answer["summary"]
    assert agent.fresh().total(BLAME, id=waiter.path, resource="file_lock",
                               culprit="flock-holder", culprit_id=holder.path) > 1


def test_the_holder_is_known_after_the_process_that_locked_has_gone(agent, cgroups, tmp_path):
    holder, waiter = cgroups.named("shell"), cgroups.named("waiter")
    holder.spawn("sh", "-c", 'exec 9>"$0"; flock 9; echo; read line',
                 tmp_path / "lock").stdout.readline()
    start_python(waiter, WAIT.format(LOCKS["flock"]), tmp_path / "lock")
    assert_stuck(why(agent, waiter), "file_lock", "neighbour", holder)


@pytest.mark.host_only
def test_a_holder_stays_known_through_many_locks_on_other_files(agent, cgroups, tmp_path):
    holder, waiter, file = cgroups.container(), cgroups.container(), tmp_path / "lock"
    holder.spawn("sh", "-c", 'exec 9>"$0"; flock 9; echo; read line', file).stdout.readline()
    process = start_python(waiter, WAIT.format(LOCKS["flock"]), file)
    wait_for(lambda: state(process) == "S")
    start_python(cgroups.container(), LOCK_MANY)

    assert_stuck(why(agent, waiter), "file_lock", "neighbour", holder)


@pytest.mark.host_only
def test_handovers_are_followed_on_many_files_at_once(agent, cgroups, tmp_path):
    def start(unit, queued):
        process = start_python(unit, LOCK_EACH, tmp_path)
        wait_for(lambda: sum(path.read_text().startswith("locks_lock_inode_wait") for path in
                             Path(f"/proc/{process.pid}/task").glob("*/wchan")) == queued)
        return process

    first, second, waiter = (cgroups.container() for _ in range(3))
    holder = start(first, 0)
    holder.stdout.readline()
    successor, last = start(second, 64), start(waiter, 64)
    agent.fresh()
    print(file=holder.stdin, flush=True)
    successor.stdout.readline()
    granted_at = time.monotonic()
    time.sleep(0.1)
    held = time.monotonic() - granted_at
    print(file=successor.stdin, flush=True)
    last.stdout.readline()

    assert agent.fresh().total(BLAME, id=waiter.path, resource="file_lock",
                               culprit_id=second.path) > 0.93 * 64 * held


@pytest.mark.parametrize("step, cause", [("mutex", "self"), ("robust", "unknown")])
def test_a_mutex_that_is_never_unlocked(agent, cgroups, step, cause):
    unit = cgroups.container()
    unit.spawn(workload("waiter"), "-t", 2, "-u", FOR_EVER_US, step, "sleep")
    agent.wait(lambda metrics: metrics.total(BLAME, id=unit.path, resource="mutex") > 0)
    assert_stuck(why(agent, unit), "mutex", cause)


def test_an_uninterruptible_sleep_has_its_function(agent, cgroups):
    unit = cgroups.container()
    process = unit.spawn(workload("waiter"), "-u", FOR_EVER_US, "vfork")
    agent.wait(lambda metrics: metrics.total(BLAME, id=unit.path, resource="blocked") > 0.5)
    answer = why(agent, unit)

    assert_stuck(answer, "blocked", "unknown")
    wchans = {path.read_text() for path in Path(f"/proc/{process.pid}/task").glob("*/wchan")}
    assert answer["verdict"]["site"]["function"] in wchans


@pytest.mark.parametrize("is_earlier", [False, True], ids=["while watched", "before the start"])
def test_a_stopped_process_waits_until_it_is_resumed(cgroups, start_agent, is_earlier):
    unit, shell = cgroups.container(), cgroups.container()
    agent = None if is_earlier else start_agent(ALL)
    process = start_python(unit, "print(flush=True); input()")
    # Ctrl-Z has no effect on an orphaned process group, which the tests' may be.
    job = start_python(shell, "import os; os.setpgrp(); print(flush=True); input()")
    process.send_signal(signal.SIGSTOP)
    job.send_signal(signal.SIGTSTP)
    wait_for(lambda: state(process) == state(job) == "T")
    agent = agent or start_agent(ALL)
    answer = why(agent, unit)

    assert_stuck(answer, "blocked", "unknown")
    assert "after SIGSTOP" in answer["summary"] and "kill -CONT" in answer["advice"]
    assert why(agent, shell)["blocked_wait_seconds"] == 0
    process.send_signal(signal.SIGCONT)
    assert why(agent, unit)["blocked_wait_seconds"] == 0


def test_a_kernel_lock_in_progress_is_counted_once(agent, cgroups):
    unit = cgroups.container()
    process = unit.spawn(workload("stuck_lock"))
    assert process.stdout.readline() == "ready\n"
    agent.wait(lambda metrics: metrics.total(BLAME, id=unit.path, resource="lock") > 0.5)
    assert_stuck(why(agent, unit), "lock", "self")

    waited = float(process.communicate("\n")[0])
    metrics = agent.fresh()
    assert metrics.total(BLAME, id=unit.path, resource="lock") == pytest.approx(waited, rel=0.1)
    assert metrics.total("cgmeter_lock_wait_seconds_total", id=unit.path) == pytest.approx(
        waited, rel=0.1)


@pytest.mark.host_only
@pytest.mark.parametrize("kind", ["lock", "file_lock"])
def test_a_unit_whose_threads_all_wait_leaves_room_for_others(cgroups, start_agent, tmp_path, kind):
    agent = start_agent({"counters": False, **dict.fromkeys(
        WAIT_SOURCES, {"cpu_budget": "off", "map_entries": 256})})
    crowded, threads = cgroups.container(), 1500 + 64 * os.cpu_count()
    if kind == "lock":
        crowded.spawn(workload("stuck_lock"), threads).stdout.readline()
        assert why(agent, crowded)["lock_wait_is_estimate"]
        piper = cgroups.container()
        piper.spawn(workload("stuck_lock")).stdout.readline()
        assert_stuck(why(agent, piper), "lock", "self")
    else:
        crowded.spawn("unshare", "--pid", "--kill-child", sys.executable, "-c", PARK,
                      tmp_path / "crowded", threads, crowded.dir).stdout.readline()
        assert why(agent, crowded)["file_lock_wait_is_estimate"]
        holder, waiter = start_lock_pair(cgroups, "flock", tmp_path / "lock")
        assert_stuck(why(agent, waiter), "file_lock", "neighbour", holder)


@pytest.mark.host_only
@pytest.mark.parametrize("count, are_first", [(3500, False), (10_000, False), (10_000, True)])
def test_more_waiting_threads_than_entries_are_sampled(cgroups, start_agent, count, are_first):
    unit = cgroups.container()
    if are_first:
        park_on_a_mutex(unit, count)
    agent = start_agent(ALL)
    if not are_first:
        park_on_a_mutex(unit, count)
    answer, is_sampled = why(agent, unit), count > 5000

    assert answer["mutex_wait_is_estimate"] == is_sampled
    assert answer["mutex_wait_seconds"] / answer["duration_seconds"] == pytest.approx(count,
                                                                                      rel=0.15)
    assert agent.fresh().total(LOST, source="mutex", reason="map_full") == 0


@pytest.mark.host_only
@pytest.mark.parametrize("count", [3500, 15_000])
def test_more_threads_on_a_kernel_lock_than_entries_are_sampled(cgroups, start_agent, count):
    agent, unit = start_agent(ALL), cgroups.container()
    process = unit.spawn(workload("stuck_lock"), count)
    process.stdout.readline()
    answer = why(agent, unit)

    assert answer["lock_wait_is_estimate"] == (count > 5000)
    assert answer["lock_wait_seconds"] / answer["duration_seconds"] == pytest.approx(count,
                                                                                     rel=0.15)
    assert answer["blocked_wait_seconds"] < 0.01 * answer["lock_wait_seconds"]

    process.communicate("\n")
    metrics = agent.fresh()
    assert metrics.total(LOST, source="locks", reason="starts_full") == 0
    assert metrics.total("cgmeter_lock_wait_seconds_total", id=unit.path) == pytest.approx(
        metrics.total(BLAME, id=unit.path, resource="lock"), rel=0.15)


@pytest.mark.host_only
def test_a_crowd_hides_no_other_wait_and_is_adopted_once(cgroups, start_agent, tmp_path):
    unit, holder = cgroups.container(), cgroups.container()
    agent = start_agent({**ALL, "memory": False})
    earlier = park_on_a_mutex(unit, 4000)
    park_on_a_mutex(unit, 6000)
    start_python(holder, HOLD.format(LOCKS["flock"]), tmp_path / "lock")
    start_python(unit, WAIT.format(LOCKS["flock"]), tmp_path / "lock")
    earlier.kill()
    earlier.wait()
    # A kind that starts looks for sleeps in progress.
    agent.reload(ALL)
    answer = why(agent, unit)

    for kind, threads in ("mutex", 6000), ("file_lock", 1):
        assert answer[f"{kind}_wait_seconds"] / answer["duration_seconds"] == pytest.approx(
            threads, rel=0.2)
    assert not answer["file_lock_wait_is_estimate"]


def test_a_starved_thread_waits_in_each_frame(agent, cgroups):
    cgroups.outweigh_the_rest()
    victim, hog = cgroups.named("victim", ["cpu"]), cgroups.named("hog", ["cpu"])
    victim.weigh(1)
    hog.weigh(10_000)
    hog.spawn(workload("burn"), "-s", 600, cpus=[CPU])
    victim.spawn(workload("burn"), "-s", 600, cpus=[CPU])
    agent.wait(lambda metrics: metrics.total(BLAME, id=victim.path, culprit_id=hog.path) > 0.5)
    answer = why(agent, victim)

    assert answer["verdict"]["culprit_id"] == hog.path
    assert answer["cpu_wait_seconds"] == pytest.approx(answer["duration_seconds"],
                                                       rel=0.4 if IN_GUEST else 0.2)
    assert answer["cpu_waits"] <= 2


def test_network_namespaces_that_different_cpus_made_each_keep_their_owner(agent, cgroups):
    """Older kernels number them from multiples of 4096, one for each CPU."""
    def bpftool(*arguments):
        return json.loads(subprocess.check_output(["/usr/sbin/bpftool", "-j", "map", *arguments]))

    units = {cgroups.container(): cpu for cpu in sorted(os.sched_getaffinity(0))[:2] * 6}
    for unit, cpu in units.items():
        unit.spawn("unshare", "--net", "--pid", "--kill-child", "sh", "-c", "echo; read line",
                   cpus=[cpu]).stdout.readline()
    held = subprocess.run(["grep", "-rsh", "^map_id", f"/proc/{agent.process.pid}/fdinfo"],
                          stdout=subprocess.PIPE, text=True, check=False).stdout
    [table] = [str(each["id"]) for each in bpftool() if each.get("name") == "namespace_owner"
               and str(each["id"]) in re.findall(r"\d+", held)]
    owners = {entry["formatted"]["value"] & 0x7fffffff for entry in bpftool("dump", "id", table)}

    assert {os.stat(unit.dir).st_ino for unit in units} <= owners


def test_an_idle_kind_costs_no_series(agent, cgroups):
    unit = cgroups.container()
    unit.spawn(workload("waiter"), "-t", 8, "idle")
    agent.fresh()
    before = agent.fresh().total(BLAME, id=unit.path)
    metrics = agent.fresh()

    assert metrics.total(BLAME, id=unit.path) == before
    resources = {sample.labels["resource"] for sample in metrics.select(BLAME, id=unit.path)}
    assert not resources & {"mutex", "file_lock"}


@pytest.mark.skipif(not IN_GUEST, reason="fragments all of the node's memory")
@pytest.mark.quiet_host
def test_compaction_is_a_wait_for_memory(agent, cgroups, tmp_path):
    def pressure(since=0):
        return int(Path(unit.dir, "memory.pressure").read_text().split()[4][6:]) / 1e6 - since

    unit, file = cgroups.container(), tmp_path / "recording"
    # Huge pages for the pool are found by the task that asks for them. It starts early, because
    # reading a program back into the page cache is pressure too.
    asker = unit.spawn("sh", "-c", f"echo; read go; echo 100 >{HUGE_PAGES}", cpus=[CPU])
    asker.stdout.readline()
    start_python(cgroups.container(), FRAGMENT)
    before = pressure()
    try:
        with measuring(agent, tmp_path, "record", "--output", file):
            asker.communicate("\n")
    finally:
        HUGE_PAGES.write_text("0")
    answer = parsed(cgmeter("why", unit.path, "--input", file, "--format", "json"))

    # The pressure of one thread has its waits for a CPU or a lock within the compaction too.
    within = answer["cpu_wait_seconds"] + answer["lock_wait_seconds"]
    assert pressure(before) - within <= 1.1 * answer["memory_wait_seconds"], str(answer)
    assert 0.01 < answer["memory_wait_seconds"] <= 1.1 * pressure(before)
    assert sum(cause["seconds"] for cause in answer["causes"] if cause["resource"] == "memory"
               and cause["site"]["stage"] == "compaction") > answer["memory_wait_seconds"] / 2


@pytest.mark.host_only
@pytest.mark.alone
def test_a_shortage_that_returns_is_memory_from_its_first_frame(agent, cgroups):
    def seconds(metrics, resource):
        return metrics.total(BLAME, id=unit.path, resource=resource)

    unit = cgroups.container(["memory"])
    unit.limit_memory(32 << 20)
    with tempfile.NamedTemporaryFile(prefix="cgmeter-", dir="/var/tmp") as file:
        subprocess.run(["dd", "if=/dev/zero", f"of={file.name}", "bs=1M", "count=48",
                        "oflag=direct", "status=none"], check=True)
        reader = unit.spawn(workload("waiter"), "-f", file.name, "-b", 65536, "cached")
        agent.wait(lambda m: seconds(m, "memory") > 1, "a second of refaults")
        with suspended(reader.pid):
            # A shortage is over ten seconds after its last reclaim.
            time.sleep(12)
            before = agent.fresh()
        after = agent.wait(lambda m: seconds(m, "memory") + seconds(m, "io")
                           > seconds(before, "memory") + seconds(before, "io") + 0.05)
        reader.kill()

    memory, io = (seconds(after, kind) - seconds(before, kind) for kind in ("memory", "io"))
    assert memory > 3 * io


@pytest.mark.host_only
@pytest.mark.parametrize("files, size, flags", [
    (1, 32 << 20, ["--file-system"]), (1, 32 << 20, []), (30_000, 4096, ["--file-system"]),
], ids=["by a flusher thread", "by another's fsync", "more files than slots"])
def test_bytes_belong_to_who_dirtied_the_file(agent, cgroups, files, size, flags):
    unit, janitor = cgroups.container(["memory"]), cgroups.container()
    with tempfile.TemporaryDirectory(prefix="cgmeter-", dir="/var/tmp") as directory:
        unit.spawn("sh", "-c", f"head -c {files * size} /dev/zero | split -d -a 5 -b {size}",
                   cwd=directory).communicate()
        assert janitor.spawn("sync", *flags, f"{directory}/x00000").wait() == 0
    metrics = agent.fresh()
    written, synced = (metrics.total("cgmeter_io_bytes_total", id=each.path, kind="write")
                       for each in (unit, janitor))

    assert written == pytest.approx(files * size, rel=0.1)
    assert synced < 0.25 * written


@pytest.mark.host_only
def test_a_kind_is_switched_off_and_on_by_itself(cgroups, start_agent, tmp_path):
    holder, waiter = start_lock_pair(cgroups, "flock", tmp_path / "lock")
    agent = start_agent(ALL)
    agent.wait(lambda metrics: metrics.select(BLAME, id=waiter.path, resource="file_lock"))

    agent.reload({**ALL, "file_lock": False})
    agent.wait(lambda metrics: not metrics.select(BLAME, resource="file_lock"))
    answer = why(agent, waiter)
    assert answer["summary"].startswith("Cannot tell for sure: ")
    assert ("file_lock", "disabled") in {(spot["resource"], spot["reason"])
                                         for spot in answer["unmeasured"]}

    start = time.monotonic()
    agent.reload({**ALL, "file_lock": {"map_entries": 64, "cpu_budget": "off"}})
    assert_stuck(why(agent, waiter), "file_lock", "neighbour", holder)
    waited = agent.fresh().total(BLAME, id=waiter.path, resource="file_lock")
    assert waited < time.monotonic() - start
