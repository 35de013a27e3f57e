"""Waits for memory, and an OOM kill."""

import re
import secrets
import signal
import uuid
from pathlib import Path

import aggressors
import disks
from cases import case
from disks import MIB
from harness import PATIENCE, workload
from stage import CONTROLLERS, VICTIM_CPU

LIMIT = 64 * MIB
BLOCK = 16 << 10


def available_bytes():
    return int(re.search(r"MemAvailable: +(\d+)", Path("/proc/meminfo").read_text())[1]) << 10


def cache_reader(stage, size=2 * LIMIT):
    """It has read all of its file before, so that a miss is a refault."""
    file = stage.disks.data("cache", size)
    disks.drop_cache(file)
    stage.devices.callback(disks.drop_cache, file)
    if stage.container("victim").spawn("dd", f"if={file}", "of=/dev/null", "bs=1M",
                                       "status=none").wait(PATIENCE):
        raise RuntimeError(f"cannot read {file}")
    clock = stage.timed_victim("-f", file, "-b", BLOCK, "cached")
    stage.alone()
    return clock


@case(short=True)
def memory_limit_thrashes(stage):
    stage.extras()
    stage.container("victim").limit_memory(LIMIT)
    stage.expect("memory", "quota", clock=cache_reader(stage))
    stage.measure()


@case()
def memory_grep_rereads(stage):
    """Readahead hides nearly all of the sleep, so the victim looks busy."""
    file = stage.disks.data("cache", 2 * LIMIT)
    disks.drop_cache(file)
    stage.devices.callback(disks.drop_cache, file)
    stage.extras()
    stage.container("victim").limit_memory(LIMIT)
    stage.start(stage.victim, "sh", "-c", 'while :; do grep -c needle "$0"; done', file,
                cpu=VICTIM_CPU)
    stage.alone()
    stage.expect("memory", "quota")
    stage.facts["looks_busy"] = True
    stage.measure()


@case()
def memory_limit_and_disk_hog(stage):
    """The victim always reads pages back. It is the hog that makes this slow."""
    stage.disks.data("hog")
    stage.extras("disk")
    stage.container("victim").limit_memory(LIMIT)
    cache_reader(stage)
    stage.expect("io", "neighbour", aggressors.fio_direct(stage, "randread"))
    stage.measure()


@case()
def memory_pod_limit(stage):
    stage.extras()
    pod = f"kubepods/burstable/pod{uuid.uuid4()}"
    stage.tree.make(pod, CONTROLLERS).limit_memory(LIMIT)
    stage.cgroup("victim", f"{pod}/{secrets.token_hex(32)}")
    sidecar = stage.cgroup("sidecar", f"{pod}/{secrets.token_hex(32)}")
    stage.start(sidecar, workload("burn"), "-m", 4, "-b", 100, "-i", 100_000)
    stage.expect("memory", "quota", clock=cache_reader(stage))
    stage.measure()


@case()
def memory_oom_kill(stage):
    def overreach():
        program = stage.renamed(workload("burn"), "glutton")
        process = victim.spawn(program, "-m", 256, "-s", 1, cpus=[VICTIM_CPU])
        if process.wait(PATIENCE) != -signal.SIGKILL:
            raise RuntimeError("the limit killed nothing; is there swap?")

    stage.extras()
    victim = stage.container("victim")
    victim.limit_memory(LIMIT)
    stage.timed_victim("-u", 100_000, "sleep")
    stage.expect("memory", "quota")
    stage.facts["oom_kill"] = "glutton"
    stage.measure(midway=overreach)


@case(guest_only=True)
def memory_swap(stage):
    device = disks.guest_disk(1)
    disks.run("mkswap", device)
    disks.run("swapon", device)
    stage.devices.callback(disks.run, "swapoff", device)
    stage.extras()
    stage.container("victim").limit_memory(LIMIT)
    stage.expect("memory", "quota", clock=stage.timed_victim("-m", 128, "touch"))
    stage.measure()


@case(guest_only=True)
def memory_full_node(stage):
    """The hog leaves half of the victim's cache, which is enough for our own programs to run."""
    stage.extras("cpu", decoy_mib=8)
    clock = cache_reader(stage, 384 * MIB)
    # Every read still hits the cache, so this is the time that reading the clock takes.
    unloaded = stage.alone(clock)
    hog = stage.container("hog")
    stage.start_ready(hog, "choom", "-n", 1000, "--", workload("burn"), "-w", "-m",
                      available_bytes() // MIB - 192)
    stage.expect("memory", "neighbour", hog, clock=clock, unloaded=unloaded)
    stage.measure()
