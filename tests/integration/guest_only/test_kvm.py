"""Needs an emulated CPU that can run KVM: `make test-kvm`."""

import re
import subprocess

import pytest
from harness import workload
from harness.profiles import Recording

KALLSYMS = ("0000000000000800 T _text\n0000000000001000 T heavy\n0000000000002000 T light\n"
            "0000000000003000 T _etext\n")


def test_a_real_guests_samples_are_named(cgroups, tmp_path):
    kallsyms, data = tmp_path / "kallsyms", tmp_path / "perf.data"
    kallsyms.write_text(KALLSYMS)
    machine = cgroups.named("vm").spawn(workload("tiny_vm"), cpus=[1])
    assert machine.stdout.readline()
    perf = ["perf", "kvm", "--guest", "--guestkallsyms", kallsyms]
    with Recording(tmp_path / "cpu.folded", "vm", "--guestkallsyms", kallsyms,
                   frequency=99) as made:
        subprocess.run([*perf, "record", "-o", data, "-N", "--no-bpf-event", "-e", "cpu-clock",
                        "-F", "103", "-p", str(machine.pid), "sleep", "10"], check=True)
    report = subprocess.check_output([*perf, "report", "-i", data, "--stdio", "--sort", "sym"],
                                     text=True)
    theirs = {name: float(share) / 100
              for share, name in re.findall(r"([\d.]+)% +\[g\] (\S+)", report)}
    stacks = made.stacks("vm")
    print(theirs, stacks.most_common(3), stacks.total())
    for name, share in ("heavy", 0.75), ("light", 0.25):
        assert stacks.share(f"tiny_vm;[guest];{name}_[g]") == pytest.approx(share, abs=0.07)
        assert theirs[name] == pytest.approx(share, abs=0.07)
