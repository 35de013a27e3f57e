"""profile_cost.py [SECONDS]: what an agent that only profiles, at 19 Hz, costs on busy CPUs."""

import os
import re
import sys
import tempfile
import time
from pathlib import Path

from harness.agent import Agent
from harness.cgroups import CgroupTree
from harness.profiles import Recording, build_leaves, children_of
from harness.receiver import Receiver

FREQUENCY = 19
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


def measure_agent(home, seconds):
    with Receiver() as receiver:
        agent = Agent(home, {"interval": "10s", "usage": False, "counters": False, "locks": False,
                             "sched": False, "profile": {"enabled": True, "frequency": FREQUENCY},
                             "push": [{"url": receiver.origin, "protocol": "pyroscope"}]})
        try:
            pid, peak, started = agent.start().process.pid, 0, time.monotonic()
            while time.monotonic() < started + seconds:
                peak = max(peak, resident_mib(pid))
                time.sleep(0.5)
            spent, elapsed = cpu_seconds(pid), time.monotonic() - started
            samples = agent.metrics().value(SAMPLES)
        finally:
            agent.stop()
    print(f"agent and parser, start included: {spent:.2f} s of CPU in {elapsed:.0f} s, "
          f"{100 * spent / elapsed / os.cpu_count():.2f}% of {os.cpu_count()} CPUs; "
          f"{peak:.1f} MiB resident at most; {samples:.0f} samples")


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


def main():
    with tempfile.TemporaryDirectory() as directory, CgroupTree() as cgroups:
        home = Path(directory)
        program = build_leaves(home / "leaves", "-g")
        measure_interrupts(home, cgroups, program)
        for cpu in range(os.cpu_count()):
            cgroups.named(f"load{cpu}").spawn(program, ("deep", "kernel")[cpu % 2], 1e9, cpus=[cpu])
        measure_agent(home, float(sys.argv[1]) if len(sys.argv) > 1 else 120)


main()
