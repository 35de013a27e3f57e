"""Profiles of a container whose CPU another CPU keeps interrupting."""

import re
import subprocess

import pytest
from harness import workload
from harness.counters import needs_two_cpus
from harness.network import private_network
from harness.profiles import Recording

pytestmark = [pytest.mark.host_only, needs_two_cpus]
# The two containers outweigh all else, and would leave the profilers no time.
AHEAD = ["chrt", "--fifo", "1"]


def record_with_perf(pid, data):
    """It samples that process alone, and so disturbs no other CPU."""
    subprocess.run([*AHEAD, "perf", "record", "-q", "-N", "--no-bpf-event", "-e", "cpu-clock",
                    "-g", "-F", "1009", "-p", str(pid), "-o", data, "sleep", "2.5"], check=True)


def softirq_share_by_perf(data):
    script = subprocess.check_output([*AHEAD, "perf", "script", "-F", "ip,sym", "-i", data],
                                     text=True)
    stacks = script.strip().split("\n\n")
    return sum(bool(re.search(r" (handle_softirqs|__do_softirq)$", stack, re.MULTILINE))
               for stack in stacks) / len(stacks)


@pytest.mark.alone
def test_the_time_in_softirq_is_what_perf_finds(cgroups, tmp_path):
    """A profiler that samples the CPUs in step stops the sender just when it looks at the victim.
    Whether it does is decided when it starts, hence several runs."""
    victim = cgroups.named("victim", ["cpu"]).spawn(workload("leaves"), "split", 1000, cpus=[1])
    with private_network():
        subprocess.run(["unshare", "--mount", "sh", "-ec", "mount -t sysfs sysfs /sys; "
                        "echo 2 >/sys/class/net/lo/queues/rx-0/rps_cpus"], check=True)
        sender = cgroups.named("sender", ["cpu"]).spawn(workload("small_packets"), cpus=[0])
    assert sender.stdout.readline()
    cgroups.outweigh_the_rest()
    for _ in range(4):
        with Recording(tmp_path / "cpu.folded", "victim", "--event", "cpu-clock",
                       frequency=499, wrapper=AHEAD) as made:
            record_with_perf(victim.pid, tmp_path / "perf.data")
        theirs = softirq_share_by_perf(tmp_path / "perf.data")
        stacks = made.stacks("victim")
        ours = stacks.share("handle_softirqs_[k]") or stacks.share("__do_softirq_[k]")
        print(f"in softirq: {ours:.0%} of {stacks.total()} samples, by perf {theirs:.0%}")
        assert theirs > 0.2 and ours == pytest.approx(theirs, abs=0.1)
