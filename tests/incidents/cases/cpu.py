"""Waits for the CPU."""

import os

import aggressors
import servers
from cases import case
from harness import wait_for, workload
from harness.cgroups import Cgroup
from stage import BOUNDED_SECONDS, VICTIM_CPU

BOUNDED_BURN = ["-s", BOUNDED_SECONDS]


def spinner(stage, *flags):
    stage.extras("cpu")
    return stage.timed_victim(*flags, "spin")


@case(short=True)
def cpu_neighbour(stage):
    clock = spinner(stage)
    stage.alone()
    hog = aggressors.burner(stage)
    stage.expect("cpu", "neighbour", hog, clock=clock)
    stage.facts["hurts"] = hog.path
    stage.measure()


@case()
def cpu_redis_stress_ng(stage):
    stage.extras()
    servers.redis(stage)
    stage.alone()
    stage.expect("cpu", "neighbour", aggressors.stress_ng(stage))
    stage.measure()


@case()
def cpu_nginx_limit(stage):
    stage.extras("cpu")
    servers.nginx(stage)
    stage.victim.limit_cpu(20_000)
    stage.expect("cpu", "quota")
    stage.measure()


@case()
def cpu_limit_beside_a_busy_neighbour(stage):
    """The victim gets its whole quota with the neighbour too."""
    stage.container("victim").limit_cpu(20_000)
    spinner(stage)
    stage.alone()
    aggressors.burner(stage, stage.container("batch"), weight=100)
    stage.expect("cpu", "quota")
    stage.measure()


@case()
def cpu_own_threads(stage):
    stage.expect("cpu", "self", clock=spinner(stage, "-t", 4))
    stage.measure()


@case()
def cpu_login_session(stage):
    clock = spinner(stage)
    stage.alone()
    session = stage.cgroup("hog", "user.slice/user-1000.slice/session-7.scope")
    stage.expect("cpu", "system", aggressors.burner(stage, session), name="session-7.scope",
                 clock=clock)
    stage.measure()


@case()
def cpu_root_process(stage):
    clock = spinner(stage)
    stage.alone()
    # The hog is part of the rest.
    Cgroup(stage.tree, stage.tree.path, ["cpu"]).weigh(100)
    program = stage.renamed(workload("burn"), "stray-hog")
    stage.start_in_root("nice", "-n", -5, program, *BOUNDED_BURN, cpu=VICTIM_CPU)
    stage.expect("cpu", "system", name=program.name, clock=clock)
    stage.measure()


@case()
def cpu_realtime_throughout(stage):
    """The kernel keeps 5% of a CPU from real-time threads. The lightest weight forfeits that."""
    clock = spinner(stage)
    stage.alone()
    # The cpu controller may deny real-time threads.
    hog = stage.container("hog", ["memory", "io"])
    batch = aggressors.burner(stage, stage.container("batch"), weight=100)
    pid = stage.start(hog, "chrt", "--fifo", 1, workload("burn"), *BOUNDED_BURN, cpu=VICTIM_CPU).pid
    wait_for(lambda: os.sched_getscheduler(pid) == os.SCHED_FIFO, "the hog to become real-time")
    batch.weigh(10_000)
    stage.victim.weigh(1)
    stage.expect("cpu", "neighbour", hog, clock=clock)
    stage.measure()
