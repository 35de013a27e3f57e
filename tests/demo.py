"""A disk incident among runc containers, explained after it has ended. Nothing is left behind."""

import contextlib
import math
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import wait_for
from harness.agent import Agent
from harness.cgroups import CgroupTree
from harness.prometheus import Prometheus
from harness.runc import Runc

CALM_SECONDS, TROUBLE_SECONDS = 6, 6
CONTAINERS = {
    "db": ("reads small blocks from the disk",
           ["waiter", "-f", "/shared/db", "-p", 2000, "direct"]),
    "cron": ("uses more CPU than the others, and no disk", ["burn", "-b", 5000, "-i", 10_000]),
    "backup": ("reads a large file as fast as it can",
               ["waiter", "-f", "/shared/archive", "-b", 1 << 20, "-t", 16, "direct"]),
}
QUERY = ("sum by (container, resource, culprit) (max_over_time(cgmeter_blame_seconds_total"
         '{cause="neighbour"%s}[5m])) > 0.5')


def make_files(stack):
    shared = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
    for name in "db", "archive":
        subprocess.run(["dd", "if=/dev/zero", f"of={shared / name}", "bs=4M", "count=32",
                        "oflag=direct", "status=none"], check=True)
    return shared


def play(directory, cgroups, shared):
    """Returns the range of time around the trouble. No container runs by then."""
    def container(name):
        purpose, command = CONTAINERS[name]
        print(f"  {name:8}{purpose}", flush=True)
        return Runc(directory / name, name, f"{cgroups.path}/runc-{name}.scope", command,
                    state=directory / "runc", shared=shared)

    with container("db") as db, container("cron"):
        time.sleep(CALM_SECONDS)
        db.check_running()
        since = math.floor(time.time())
        time.sleep(CALM_SECONDS)
        with container("backup"):
            time.sleep(TROUBLE_SECONDS)
        print("  backup  has ended", flush=True)
        time.sleep(CALM_SECONDS)
        until = math.floor(time.time())
    return since, until


def show_query(prometheus, cgroups):
    ours = QUERY % f',id=~"{cgroups.path}/.*"'
    print(f"\nPrometheus knows it too:\n{QUERY % ''}")
    for sample in sorted(wait_for(lambda: prometheus.query(ours), "the pushes"),
                         key=lambda sample: -sample.value):
        print("  {container:8}{resource:8}{culprit:8}".format(**{"culprit": "", **sample.labels}),
              f"{sample.value:.2f}")


def main():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        shared = make_files(stack)
        cgroups = stack.enter_context(CgroupTree())
        cgroups.outweigh_the_rest()
        prometheus = stack.enter_context(Prometheus(directory / "prometheus"))
        agent = Agent(directory / "agent", {"interval": "1s", "push": [prometheus.write_url]})
        stack.callback(agent.stop)
        agent.start().wait_log("blocked:")
        print(agent.log + "\nStarting containers:")
        since, until = (time.strftime("%F %T", time.localtime(moment))
                        for moment in play(directory, cgroups, shared))
        agent.fresh()

        unit = f"{cgroups.path}/runc-db.scope"
        answer = agent.ask("why", unit, "--since", since, "--until", until)
        print(f"\n$ cgmeter why db --since '{since}' --until '{until}'")
        print(answer.stdout.replace(unit, "db") + answer.stderr, end="")
        show_query(prometheus, cgroups)
        return answer.returncode


if __name__ == "__main__":
    sys.exit(main())
