"""Healthy units. One that works flat out may be said to wait for itself; an idle one may not."""

import time

import aggressors
import servers
import usage
from cases import case
from harness import IN_GUEST, wait_for
from stage import BUILT, PROGRAMS, PYTHON, SLOWNESS, VICTIM_CPU

CALM_CPUS, CALM_SECONDS = 0.1, 0.2 * SLOWNESS


def busy(stage):
    stage.facts["may_blame_itself"] = True
    stage.measure()


def idle(stage, *command):
    def has_calmed():
        before = usage.read(stage.victim)["cpu"]
        time.sleep(CALM_SECONDS)
        return usage.read(stage.victim)["cpu"] - before < CALM_CPUS * CALM_SECONDS * 1e6

    stage.extras()
    stage.start_ready(stage.container("victim"), *command, cpu=VICTIM_CPU)
    wait_for(has_calmed, "the pool to finish starting")
    stage.measure(lists_idle=True)


@case()
def healthy_postgres(stage):
    """The server shares a CPU with its client, and they take turns."""
    stage.extras()
    servers.postgres(stage, "--select-only", "--client", 2, cpu=VICTIM_CPU)
    stage.alone()
    busy(stage)


@case()
def healthy_redis(stage):
    stage.extras()
    servers.redis(stage)
    busy(stage)


@case(short=True)
def healthy_batch_on_disk(stage):
    stage.extras("disk")
    aggressors.reader(stage, cgroup=stage.container("victim"), cpu=VICTIM_CPU)
    busy(stage)


@case(short=True)
def healthy_pool_c(stage):
    stage.extras()
    stage.timed_victim("-t", 16, "idle")
    stage.timed_victim("-u", 100, "-p", 100_000, "mutex", "spin")
    stage.measure()


@case()
def healthy_pool_musl(stage):
    idle(stage, BUILT / "pool-musl")


@case()
def healthy_pool_go(stage):
    idle(stage, BUILT / "pool-go")


@case()
def healthy_pool_java(stage):
    """On an emulated CPU the compiler threads are real work, behind which the pool does wait."""
    idle(stage, "java", "-Xint" if IN_GUEST else "-Xmixed", "-XX:-UsePerfData", "-cp", BUILT,
         "Pool")


@case()
def healthy_pool_python(stage):
    idle(stage, *PYTHON, PROGRAMS / "pool.py")


@case()
def healthy_pool_node(stage):
    idle(stage, "node", PROGRAMS / "pool.js")
