"""What an emulated guest can show of a large node: memory, and who writes where. Not time."""

import contextlib
import ctypes
import json
import os
import struct
import subprocess
import time
from pathlib import Path

import pytest
from harness import workload
from harness.agent import WAIT_SOURCES
from harness.locks import storm_until_seen

CPUS = sorted(os.sched_getaffinity(0))
THREADS = 100_000
LINE = 64
HASH_TYPES = {"hash", "lru_hash"}
# Each CPU has a part of these to itself.
OF_CPUS = {"sched_cpus", "sched_own_waits", "sched_own_pairs", "counters_local", "stall_own_sums",
           "lock_cpus"}
# Only a task itself, and who wakes or moves it, writes to its entry.
OF_TASKS = {"sched_tasks", "sched_moved", "stall_slots", "stalls_open", "task_notes",
            "lock_sleepers"}
libbpf = ctypes.CDLL("libbpf.so.1")

assert Path("/sys/devices/system/cpu/possible").read_text() == "0-191\n" and len(CPUS) >= 8


@pytest.fixture
def agent(start_agent):
    return start_agent(dict.fromkeys(WAIT_SOURCES, {"cpu_budget": 0})
                       | {"counters": {"cpu_budget": 0}})


def maps_of(agent):
    """The agent is all that loads maps in the guest."""
    assert agent.process.poll() is None
    return json.loads(subprocess.check_output(["/usr/sbin/bpftool", "-j", "map"]))


def entries(table):
    """The keys and the values, each as one string of bytes."""
    count = ctypes.c_uint32(table["max_entries"])
    keys, values = (ctypes.create_string_buffer(count.value * table[size])
                    for size in ("bytes_key", "bytes_value"))
    fd = libbpf.bpf_map_get_fd_by_id(table["id"])
    libbpf.bpf_map_lookup_batch(fd, None, ctypes.byref(ctypes.c_uint64()), keys, values,
                                ctypes.byref(count), None)
    os.close(fd)
    return (keys.raw[:count.value * table["bytes_key"]],
            values.raw[:count.value * table["bytes_value"]])


def pieces(data, size):
    return [data[at:at + size] for at in range(0, len(data), size)]


def contents(tables):
    """{(name, id): {place: bytes}} of the maps that all CPUs can write to."""
    found = {}
    for table in tables:
        if table["type"] == "array":
            places = enumerate(pieces(entries(table)[1], LINE))
        elif table["type"] in HASH_TYPES:
            keys, values = entries(table)
            places = zip(pieces(keys, table["bytes_key"]), pieces(values, table["bytes_value"]))
        else:
            continue
        found[table["name"], table["id"]] = dict(places)
    return found


@contextlib.contextmanager
def writes(agent):
    """Fills {map: its cache lines or keys that changed} while no drain empties the maps."""
    tables, changed = maps_of(agent), {}
    with agent.suspended():
        # If it was stopped within a drain, each CPU has yet to empty its own table.
        time.sleep(1)
        before = contents(tables)
        yield changed
        for table, after in contents(tables).items():
            places = [place for place in after if after[place] != before[table].get(place)]
            if places:
                changed.setdefault(table[0], []).extend(places)


def test_the_maps_of_192_cpus_fit_the_pod(cgroups, start_agent):
    """Linux 6.1 only estimates a map's size, but charges it rightly."""
    pod = cgroups.container(["memory"])
    start_agent(wrapper=[workload("enter"), "", pod.dir, "--"]).fresh()
    charged = dict(map(str.split, Path(pod.dir, "memory.stat").read_text().splitlines()))
    kernel, heap = (int(charged[name]) / 2**20 for name in ("kernel", "anon"))
    print(f"\n{kernel:.1f} MiB of maps and other kernel memory, {heap:.1f} MiB of heap")

    assert 16 < kernel < 64


def test_switches_and_wakeups_on_all_cpus_write_to_no_shared_sum(agent, cgroups):
    first, second = cgroups.container(), cgroups.container()
    for cpu in CPUS[1:]:
        first.spawn(workload("pingpong"), 10**9, second.dir, cpus=[cpu])
        first.spawn(workload("storm"), "mutex", 2, cpus=[cpu])
    agent.fresh()
    ours = tuple(struct.pack("<Q", os.stat(unit.dir).st_ino) for unit in (first, second))
    with writes(agent) as changed:
        time.sleep(3)
    print("\nchanged:", {name: len(places) for name, places in changed.items()})

    for name in OF_CPUS - {"lock_cpus"}:
        assert len(changed[name]) >= len(CPUS) - 1, name
    for name, places in changed.items():
        if isinstance(places[0], bytes):
            assert not any(key.startswith(ours) for key in places), name
        else:
            # The guest's own work adds a lock wait or a kernel thread's name now and then.
            assert name in OF_CPUS | OF_TASKS | {"lock_totals", "lock_callers", "locks_bp.bss",
                                                 "stalls_b.bss", "host_tasks"}


def test_busy_units_that_come_after_a_crowd_get_room_in_their_cpus_tables(agent, cgroups):
    members = [cgroups.container() for _ in range(300)]
    first, second = cgroups.container(), cgroups.container()
    ours = tuple(struct.pack("<Q", os.stat(unit.dir).st_ino) for unit in (first, second))
    tables = [table for table in maps_of(agent)
              if table["name"].startswith(("sched_waits_", "counters_even", "counters_odd"))]
    agent.fresh()
    with writes(agent):
        crowd = cgroups.make("parent").spawn(workload("crowd"), 1_000_000, 1, cpus=[CPUS[1]])
        crowd.stdin.writelines(f"{member.dir}\n" for member in members)
        crowd.stdin.close()
        assert crowd.stdout.readline()
        time.sleep(2)
        crowd.kill()
        time.sleep(3)
        first.spawn(workload("pingpong"), 10**9, second.dir, cpus=[CPUS[1]])
        time.sleep(3)
        before = contents(tables)
        time.sleep(1)
        after = contents(tables)

    assert sum(map(len, before.values())) > len(members)
    assert [table for table, places in after.items() for key, value in places.items()
            if key.startswith(ours) and value != before[table].get(key)] == []


def test_each_cpu_has_its_own_total_of_a_hot_lock(agent, cgroups):
    unit = cgroups.container()
    storm_until_seen(agent, unit, "pipe", "mutex")
    [table] = [table for table in maps_of(agent) if table["name"] == "lock_totals"]
    with writes(agent):
        unit.run(workload("lockstorm"), "pipe", 4 * len(CPUS), 3)
        # The members of struct lock_total up to its holder, in each of the two copies.
        totals = [struct.unpack_from("<QIHHQQQQ", each)
                  for each in pieces(entries(table)[1], table["bytes_value"] // 2)]
    cgroup, mutex = os.stat(unit.dir).st_ino, 1 << 5
    own = [total for total in totals
           if (total[2], total[4], total[7]) == (mutex, cgroup, cgroup) and total[5]]

    assert len(own) >= len(CPUS)


def test_100000_threads_each_keep_their_word(start_agent, cgroups):
    Path("/proc/sys/kernel/pid_max").write_text(str(1 << 22))
    Path("/proc/sys/kernel/threads-max").write_text(str(2 * THREADS))
    agent = start_agent({"locks": False, "counters": False, "sched": {"cpu_budget": 0}})
    process = cgroups.container().spawn("prlimit", f"--nproc={2 * THREADS}", workload("sleepers"),
                                        THREADS)
    assert process.stdout.readline()
    [table] = [table for table in maps_of(agent) if table["name"] == "sched_tasks"]
    pids = {word >> 42 for word, in struct.iter_unpack("<Q", entries(table)[1])}

    assert set(map(int, os.listdir(f"/proc/{process.pid}/task"))) <= pids
    assert agent.fresh().total("cgmeter_agent_lost_total", reason="task_slot_taken") == 0
