"""Profiles of a container whose CPU another CPU keeps interrupting."""

import re
import subprocess
import time

import pytest
from harness import workload
from harness.agent import cgmeter
from harness.counters import needs_two_cpus
from harness.network import private_network
from harness.past import measuring, parsed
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


def start_flood(cgroups):
    """The packets that `sender` sends to itself are received on the victim's CPU."""
    unit = cgroups.named("victim", ["cpu"])
    victim = unit.spawn(workload("leaves"), "split", 1000, cpus=[1])
    with private_network():
        subprocess.run(["unshare", "--mount", "sh", "-ec", "mount -t sysfs sysfs /sys; "
                        "echo 2 >/sys/class/net/lo/queues/rx-0/rps_cpus"], check=True)
        sender = cgroups.named("sender", ["cpu"]).spawn(
            "unshare", "--pid", "--kill-child", workload("small_packets"), cpus=[0])
    assert sender.stdout.readline()
    return unit, victim


@pytest.mark.alone
def test_the_time_in_softirq_is_what_perf_finds(cgroups, tmp_path):
    """A profiler that samples the CPUs in step stops the sender just when it looks at the victim.
    Whether it does is decided when it starts, hence several runs."""
    _, victim = start_flood(cgroups)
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


@pytest.mark.alone
def test_an_off_cpu_profile_has_the_interrupts_that_why_reports(cgroups, start_agent, tmp_path):
    """The victim must not outweigh ksoftirqd: a full backlog would drop the agent's packets too."""
    agent = start_agent({"counters": False, "interrupt": {"cpu_budget": "off"}}, wrapper=AHEAD)
    with measuring(agent, tmp_path, "record", "--output", tmp_path / "recording"), \
            Recording(tmp_path / "waits.folded", "--off-cpu", frequency=299, wrapper=AHEAD) as made:
        unit, victim = start_flood(cgroups)
        time.sleep(3)
        victim.kill()
        victim.wait()
    answer = parsed(cgmeter("why", unit.path, "--input", tmp_path / "recording", "--format",
                            "json"))
    stacks, waited = made.stacks("victim"), answer["interrupt_wait_seconds"]
    print(waited, *stacks.most_common(5), sep="\n")

    assert waited > 0.05
    assert stacks.having("[wait interrupt]") / 1e6 == pytest.approx(waited, rel=0.1, abs=0.01)
    assert stacks.having("heavy", "[wait interrupt];[neighbour sender]") / 1e6 > 0.4 * waited
