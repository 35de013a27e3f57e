"""Samples that were taken in a virtual machine. guest_only/test_kvm.py has a real one."""

import collections
import os
import random
import re

import pytest
from harness import workload
from harness.agent import cgmeter
from harness.perf_records import GUEST_KERNEL, GUEST_USER, Records
from harness.profiles import Recording, pprof_texts

pytestmark = pytest.mark.host_only
# The guest's kernel is ours, placed elsewhere as by another boot.
SHIFT = 0x1e00000


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    """Its kallsyms, and the first and last address of each function that has only one name."""
    with open("/proc/kallsyms") as own:
        symbols = [(int(words[0], 16) + SHIFT, *words[1:]) for words in map(str.split, own)
                   if len(words) == 3 and words[0].startswith("ffffffff")]
    path = tmp_path_factory.mktemp("guest") / "kallsyms"
    path.write_text("".join(f"{address:016x} {kind} {name}\n" for address, kind, name in symbols))
    return path, {name: (start, end - 1) for (before, *_), (start, kind, name), (end, *_)
                  in zip(symbols, symbols[1:], symbols[2:])
                  if kind == "T" and before < start < end < start + 4096 and name.isidentifier()
                  and name[0] != "_"}


@pytest.fixture
def records(cgroups, tmp_path):
    unit = cgroups.named("vm")
    return Records(tmp_path / "records", unit, unit.spawn(workload("pause")).pid)


def profile_of(records, *arguments, ending="folded"):
    with Recording(records.path.with_name(f"cpu.{ending}"), "vm", "--event", "cpu-clock",
                   "--stack-size", 0, *arguments, wrapper=records.wrapper) as made:
        pass
    return made


def stacks_of(made):
    return {stack.split(";", 1)[1]: count for stack, count in made.stacks("vm").items()}


def test_a_guests_kernel_is_named_as_by_perf_kvm(records, guest):
    kallsyms, functions = guest
    choose, truth = random.Random(1), collections.Counter()
    for name in choose.sample(sorted(functions), 100):
        first, last = functions[name]
        for ip in [first, last] + [choose.randint(first, last)] * choose.randrange(5):
            records.add(GUEST_KERNEL, ip)
            truth[name] += 1
    made = profile_of(records, "--guestkallsyms", kallsyms)
    text = re.search(r"(\w+) T _text$", kallsyms.read_text(), re.MULTILINE)[1]
    report = records.perf("kvm", "--guest", "--guestkallsyms", kallsyms, "report", "--stdio",
                          "--sort", "sym", "--no-children", "-g", "none", "-n",
                          guest_text=int(text, 16))
    theirs = {name: int(count) for count, name in re.findall(r"(\d+) +\[g\] (\S+)", report)}
    assert theirs == truth
    assert stacks_of(made) == {f"[guest];{name}_[g]": count for name, count in theirs.items()}
    assert "several" not in made.log

    texts = pprof_texts(profile_of(records, "--guestkallsyms", kallsyms,
                                   ending="pprof").output.read_bytes())
    assert texts > {"[guest]", "[guest.kernel]", *truth}


def test_neither_the_hosts_names_nor_a_guess_are_given(records, guest):
    kallsyms, functions = guest
    start = functions["vfs_read"][0]
    records.add(GUEST_KERNEL, start - SHIFT)
    records.add(GUEST_USER, start)
    expected = {"[guest];[guest.kernel]_[g]": 1, "[guest]": 1}
    assert stacks_of(profile_of(records)) == expected
    assert stacks_of(profile_of(records, "--guestkallsyms", kallsyms)) == expected


def test_a_modules_names_are_text_and_a_second_guest_is_warned_of(records, tmp_path):
    (tmp_path / "kallsyms").write_text("ffffffff81000000 T start\n"
                                       "ffffffffc0001000 t a;<b>\033\t[module]\n")
    records.add(GUEST_KERNEL, 0xffffffffc0001008)
    records.add(GUEST_KERNEL, 0xffffffff81000000, pid=os.getpid())
    made = profile_of(records, "--guestkallsyms", tmp_path / "kallsyms")
    assert re.search(r"\[guest\];a:<b>[^\033;]*_\[g\] 1\n", made.output.read_text())
    assert "several virtual machines ran" in made.log


@pytest.mark.parametrize("text, words", [
    (None, "cannot read"),
    ("", "lists no functions"),
    ("Permission denied\n", "lists no functions"),
    ("0000000000000000 T _stext\n", "read the guest's /proc/kallsyms as root"),
    (65 << 20, "larger than any kallsyms"),
])
def test_a_useless_file_is_named_at_once(tmp_path, text, words):
    path = tmp_path / "kallsyms"
    if text is not None:
        with path.open("w") as file:
            file.truncate(text) if isinstance(text, int) else file.write(text)
    done = cgmeter("profile", "--duration", "1h", "--format", "folded", "--guestkallsyms", path)
    assert done.returncode == 1 and words in done.stderr and str(path) in done.stderr
