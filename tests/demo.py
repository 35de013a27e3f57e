"""Three runc containers, the agent and a Prometheus on loopback. All is removed afterwards."""

import contextlib
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

from harness import wait_for
from harness.agent import Agent
from harness.cgroups import CgroupTree
from harness.prometheus import Prometheus
from harness.runc import Runc

SECONDS = 6
CPU = max(os.sched_getaffinity(0))
CONTAINERS = {
    "backup": ("writes 64 MiB at a time to a shared file",
               ["enter", CPU, "--", "pwriter", "/shared/file", 64 << 20, 600]),
    "web": ("writes 1 byte at a time to the same file",
            ["enter", CPU, "--", "pwriter", "/shared/file", 1, 600, 1000]),
    "cron": ("minds its own business", ["burn", "-b", 500, "-i", 20_000]),
}
QUERIES = [
    "sum by (container) (cgmeter_lock_wait_seconds_total{%s})",
    "sum by (container) (cgmeter_runqueue_wait_seconds_sum{%s})",
    'sum by (container) (container_perf_events_total{event="page-faults",%s})',
]


def start_containers(stack, directory, cgroups):
    shared = stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm"))
    for name, (purpose, command) in CONTAINERS.items():
        print(f"  {name:8}{purpose}")
        stack.enter_context(Runc(directory / name, name, f"{cgroups.path}/runc-{name}.scope",
                                 command, state=directory / "runc", shared=shared))


def show_answers(prometheus, cgroups):
    ours = f'id=~"{cgroups.path}/.*"'
    wait_for(lambda: prometheus.query(QUERIES[-1] % ours), "the first push")
    for query in QUERIES:
        print("\n" + (query % "").replace("{}", "").replace(",}", "}"))
        for sample in sorted(prometheus.query(query % ours), key=lambda sample: -sample.value):
            print(f"  {sample.labels['container']:8}{sample.value:12.3f}")


def main():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cgroups = stack.enter_context(CgroupTree())
        prometheus = stack.enter_context(Prometheus(directory / "prometheus"))
        agent = Agent(directory / "agent", {"interval": "1s", "push": [prometheus.write_url]})
        stack.callback(agent.stop)
        agent.start().wait_log("sched:")
        print(agent.log + "\nStarting three containers:")
        start_containers(stack, directory, cgroups)
        time.sleep(SECONDS)

        print(f"\nAfter {SECONDS} seconds, Prometheus answers:")
        show_answers(prometheus, cgroups)
        answer = agent.ask("why", f"{cgroups.path}/runc-web.scope")
        print(f"\n$ cgmeter why web\n{answer.stdout}{answer.stderr}", end="")
        return answer.returncode


if __name__ == "__main__":
    sys.exit(main())
