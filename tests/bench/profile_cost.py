"""profile_cost.py [SECONDS]: what an agent that only profiles, at 19 Hz, costs on busy CPUs."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import REPO, server_program
from harness.agent import Agent
from harness.cgroups import CgroupTree
from harness.profiles import Recording, build_leaves, children_of, pprof_texts, pushed_series
from harness.receiver import Receiver

FREQUENCY = 19
GO_CONTAINERS = 10
GO_SIZE = 100 * 1000 * 1000
SAMPLES = "cgmeter_agent_profile_samples_total"


def cpu_seconds(pid):
    """With that of its children, living or not."""
    ended = sum(map(int, Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[13:15]))
    own = sum(int(path.read_text().split()[0])
              for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return own / 1e9 + ended / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children_of(pid)))


def resident_mib(pid):
    """Shared libraries count twice."""
    found = re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return (int(found[1]) / 1024 if found else 0) + sum(map(resident_mib, children_of(pid)))


def measure_agent(title, home, seconds, off_cpu=False):
    home.mkdir()
    with Receiver() as receiver:
        agent = Agent(home, {"interval": "10s", "usage": False, "counters": False,
                             "locks": off_cpu, "sched": off_cpu,
                             "profile": {"enabled": True, "frequency": FREQUENCY,
                                         "off_cpu": off_cpu},
                             "push": [{"url": receiver.origin, "protocol": "pyroscope"}]})
        try:
            pid, peak, started = agent.start().process.pid, 0, time.monotonic()
            while time.monotonic() < started + seconds:
                peak = max(peak, resident_mib(pid))
                time.sleep(0.5)
            spent, elapsed = cpu_seconds(pid), time.monotonic() - started
            samples = agent.metrics().value(SAMPLES)
            lost = agent.metrics().total("cgmeter_agent_lost_total", source="profile")
        finally:
            agent.stop()
        texts = {text for request in receiver.accepted() for _, raw in pushed_series(request.body)
                 for text in pprof_texts(raw)}
    print(f"{title}: agent and parser, start included: {spent:.2f} s of CPU in {elapsed:.0f} s, "
          f"{100 * spent / elapsed:.2f}% of one CPU; {peak:.1f} MiB resident at most; "
          f"{samples:.0f} samples on {os.cpu_count()} CPUs, {len(texts)} names, "
          f"{lost:.0f} losses", flush=True)
    return texts


def measure_go(title, home, seconds, program, *arguments):
    """Each container runs a copy of its own, over and over. The copies differ in their tables, so
    that the agent shares nothing between them."""
    contents = Path(program).read_bytes()
    copies = [home / f"app{number}" for number in range(GO_CONTAINERS)]
    for number, copy in enumerate(copies):
        shutil.copy(program, copy)
        copy.write_bytes(contents.replace(b"\0runtime.main\0", b"\0runtime.mai%d\0" % number)
                         .ljust(GO_SIZE, b"\0"))
    with CgroupTree() as cgroups:
        for copy in copies:
            cgroups.named(copy.name).spawn("sh", "-ec", 'while :; do "$@"; done', "sh", copy,
                                           *arguments, stdout=subprocess.DEVNULL)
        texts = measure_agent(title, home / Path(program).name, seconds)
    assert all(f"runtime.mai{number}" in texts for number in range(GO_CONTAINERS))


def measure_interrupts(home, cgroups, program, frequency=5000):
    """The kernel takes a sample at the workload's expense. At 19 Hz that is lost in the noise."""
    def seconds_a_round():
        results = [unit.run(program, "deep", 0.5, cpus=[0]) for _ in range(5)]
        return min(result["cpu_seconds"] / result["rounds"] for result in results)

    unit = cgroups.named("interrupted")
    alone = seconds_a_round()
    with Recording(home / "cpu.pprof", "--event", "cpu-clock", frequency=frequency):
        each = (1 - alone / seconds_a_round()) / frequency
    print(f"in the kernel: {1e6 * each:.1f} us a sample, {100 * each * FREQUENCY:.3f}% of a CPU")


def measure_c(home, seconds):
    with CgroupTree() as cgroups:
        program = build_leaves(home / "leaves", "-g")
        measure_interrupts(home, cgroups, program)
        for cpu in range(os.cpu_count()):
            cgroups.named(f"load{cpu}").spawn(program, ("deep", "kernel")[cpu % 2], 1e9, cpus=[cpu])
        measure_agent("C", home / "c", seconds)
        for number in range(10):
            cgroups.named(f"waiter{number}").spawn(program, "deep", 1e9)
        measure_agent("ten more that wait for a CPU, with off_cpu", home / "waits", seconds, True)


def main():
    seconds = float(sys.argv[1]) if len(sys.argv) > 1 else 120
    kubernetes = subprocess.check_output([REPO / "tests/k8s/fetch.sh"], text=True).strip()
    with tempfile.TemporaryDirectory() as directory:
        home = Path(directory)
        measure_c(home, seconds)
        rules = home / "rules.yaml"
        rules.write_text("groups:\n- name: a\n  rules:\n" + "".join(
            f"  - record: a{i}\n    expr: sum(rate(x[5m]))\n" for i in range(40000)))
        print("Ten Go containers of 100 MB each; the target is 1% of one CPU and 64 MiB.")
        measure_go("promtool checking rules", home, seconds, server_program("promtool"),
                   "check", "rules", rules)
        measure_go("kube-apiserver starting", home, seconds, f"{kubernetes}/bin/kube-apiserver",
                   "--version")


main()
