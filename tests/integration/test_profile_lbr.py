"""`cgmeter profile --call-graph lbr`, on the records of a simulated ring that perf reads too."""

import collections
import errno
import json
import random
import subprocess

import pytest
from harness import wait_for
from harness.agent import cgmeter
from harness.counters import Sysfs, with_fault
from harness.perf_records import CONTEXT_KERNEL, CONTEXT_USER, KERNEL, USER, LbrRing, Records
from harness.profiles import Recording

pytestmark = pytest.mark.host_only
RING_SIZE, FUNCTIONS = 32, 500


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """The path of a program with the functions f0, f1 and so on, and their addresses."""
    path = tmp_path_factory.mktemp("lbr") / "program"
    source = "".join(f"int f{number}(int a) {{ return a * a + {number}; }}\n"
                     for number in range(FUNCTIONS))
    subprocess.run(["gcc", "-no-pie", "-o", path, "-xc", "-"], check=True, text=True,
                   input=source + "int pause(void); int main(void) { return pause(); }")
    symbols = map(str.split, subprocess.check_output(["nm", "--defined-only", path],
                                                     text=True).splitlines())
    return path, {name: int(address, 16) for address, _, name in symbols}


def config_with_ring(tmp_path, size):
    sysfs = Sysfs(tmp_path / "sys")
    sysfs.pmu("cpu", {"type": 4, **({"caps/branches": size} if size else {})})
    (tmp_path / "config.json").write_text(json.dumps(sysfs.config))
    return tmp_path / "config.json"


class Thread:
    """Calls and returns in the program, on a CPU with a ring."""

    def __init__(self, machine, tid):
        self.machine, self.tid = machine, tid
        self.ring, self.stack = LbrRing(RING_SIZE), ["_start"]

    def call(self, *names):
        for name in names:
            self.ring.call(self.machine.address[self.stack[-1]] + 8, self.machine.address[name])
            self.stack.append(name)

    def leave(self, count):
        for _ in range(count):
            self.ring.leave()
            self.stack.pop()

    def go_to(self, depth):
        self.leave(max(len(self.stack) - 1 - depth, 0))
        self.call(*(f"f{level}" for level in range(len(self.stack) - 1, depth)))

    def sample(self, kernel=(), **options):
        ip = self.machine.address[self.stack[-1]] + 4
        chain = [*([CONTEXT_KERNEL, *kernel] if kernel else []), CONTEXT_USER, ip]
        self.machine.records.add(KERNEL if kernel else USER, chain[1], chain,
                                 self.ring.read(**options), tid=self.tid)
        self.machine.truth.append(tuple(self.stack))


class Machine:
    def __init__(self, cgroups, tmp_path, program):
        path, self.address = program
        unit, self.directory, self.truth = cgroups.named("app"), tmp_path, []
        pid = unit.spawn(path).pid
        wait_for(lambda: "libc" in open(f"/proc/{pid}/maps").read(), "the program's start")
        self.records = Records(tmp_path / "records", unit, pid)
        self.thread = Thread(self, pid)

    def ours(self):
        """The stacks, outermost frame first."""
        with Recording(self.directory / "cpu.folded", "app", "--call-graph", "lbr", "--config",
                       config_with_ring(self.directory, RING_SIZE),
                       wrapper=self.records.wrapper) as made:
            pass
        assert "sampling cycles" in made.log
        found = collections.Counter()
        for stack, count in made.stacks("app").items():
            found[tuple(stack.split(";")[1:])] += count
        return found

    def perfs(self, *flags):
        """In the order of the samples, and marked as cgmeter marks them."""
        text = self.records.perf("script", "-F", "ip,sym", "--max-stack", 999, *flags,
                                 lbr_size=RING_SIZE)
        return [marked(tuple(block.split()[::-2])) for block in text.split("\n\n") if block.strip()]


def marked(stack):
    return stack if stack[0] == "_start" else ("[truncated]", *stack)


@pytest.fixture
def machine(cgroups, tmp_path, program):
    return Machine(cgroups, tmp_path, program)


def test_deep_stacks_are_stitched_as_perf_does_it(machine):
    first, second = machine.thread, Thread(machine, machine.thread.tid + 1)
    for one, other in zip((5, 20, 32, 40, 40, 55, 70, 65, 90, 110, 100, 120, 200, 210, 220),
                          (45, 45, 50, 60, 75, 70, 80, 85, 85, 100, 97, 105, 110, 115, 120)):
        for thread, depth in (first, one), (second, other):
            thread.go_to(depth)
            thread.sample()
    ours, theirs = machine.ours(), machine.perfs("--stitch-lbr")
    assert ours == collections.Counter(theirs)
    # The first thread's stacks are whole until it goes more than a ring deeper between samples.
    assert theirs[0:24:2] == machine.truth[0:24:2]
    assert theirs[24] == marked(machine.truth[24][-RING_SIZE - 1:])
    assert max(map(len, machine.perfs())) == RING_SIZE + 2


def test_a_random_walk_has_all_of_perfs_frames_and_only_true_ones(machine):
    """perf misses a match where the index wraps, or where only the innermost entry is shared."""
    choose, thread, leaves = random.Random(1), machine.thread, range(300, FUNCTIONS)
    for leaf in leaves:
        thread.go_to(min(max(len(thread.stack) + choose.randint(-22, 22), 1), 250))
        thread.call(f"f{leaf}")
        thread.sample()
        thread.leave(1)
    ours = {stack[-1]: stack for stack in machine.ours()}
    same = stitched = 0
    for truth, theirs in zip(machine.truth, machine.perfs("--stitch-lbr"), strict=True):
        stack = ours[truth[-1]]
        known = len(stack) - (stack[0] == "[truncated]")
        assert stack == marked(truth[-known:]) and len(stack) >= len(theirs)
        same += stack == theirs
        stitched += known > RING_SIZE + 1
    print(f"of {len(leaves)} stacks, {same} are as perf's and {stitched} deeper than the ring")
    assert same > len(leaves) / 2 and stitched > len(leaves) / 10


def test_another_path_at_the_same_depth_is_not_stitched_on(machine):
    thread = machine.thread
    thread.go_to(30)
    thread.sample()
    thread.go_to(0)
    thread.call(*(f"f{number}" for number in range(100, 140)))
    thread.sample()
    expected = [machine.truth[0], marked(machine.truth[1][-RING_SIZE - 1:])]
    assert machine.ours() == collections.Counter(expected)
    assert machine.perfs("--stitch-lbr") == expected


def test_without_an_index_nothing_is_stitched(machine):
    for depth in 30, 40:
        machine.thread.go_to(depth)
        machine.thread.sample(has_index=False)
    assert set(machine.ours()) == {machine.truth[0], marked(machine.truth[1][-RING_SIZE - 1:])}


def test_a_stack_beyond_the_profiles_depth_is_marked(machine):
    for depth in range(20, FUNCTIONS, 20):
        machine.thread.go_to(depth)
        machine.thread.sample()
    assert set(machine.ours()) == {marked(stack[-383:]) for stack in machine.truth}


def test_kernel_frames_tail_calls_and_rings_with_nothing(machine):
    thread, records = machine.thread, machine.records
    with open("/proc/kallsyms") as symbols:
        vfs_read = next(int(line.split()[0], 16) for line in symbols
                        if line.endswith(" vfs_read\n"))
    thread.go_to(2)
    thread.sample(kernel=[vfs_read + 8])
    thread.stack[-1] = "f77"
    thread.sample()
    thread.ring = LbrRing(RING_SIZE)
    thread.call("f5")
    thread.sample()
    # The kernel writes an empty ring with its index, and one that it did not read without.
    for name, lbr in ("f8", [0, 3]), ("f9", [0]):
        records.add(USER, machine.address[name], [CONTEXT_USER, machine.address[name]], lbr)
    # A kernel thread finds the ring as the last program left it.
    records.add(KERNEL, vfs_read, [CONTEXT_KERNEL, vfs_read + 8], thread.ring.read())
    assert set(machine.ours()) == {
        ("_start", "f0", "f1", "vfs_read_[k]"), ("_start", "f0", "f77"),
        ("[truncated]", "f77", "f5"), ("[truncated]", "f8"), ("[truncated]", "f9"),
        ("vfs_read_[k]",)}


@pytest.mark.parametrize("ring, arguments, status, words", [
    (None, ["lbr"], 1, "this CPU has no last-branch records (LBR)"),
    (32, ["lbr", "--event", "cpu-clock"], 2, "needs a hardware event"),
    (32, ["lbr", "--stack-size", "8KiB"], 2, "no stack is copied"),
    (32, ["fp"], 2, "dwarf|lbr"),
])
def test_what_cannot_work_is_said(tmp_path, ring, arguments, status, words):
    done = cgmeter("profile", "--config", config_with_ring(tmp_path, ring), "--format", "folded",
                   "--call-graph", *arguments)
    assert done.returncode == status and words in done.stderr and not done.stdout


def test_an_event_that_is_refused_does_not_fall_back_to_the_clock(tmp_path):
    (tmp_path / "refuse").symlink_to(f"{errno.EOPNOTSUPP} a")
    done = cgmeter("profile", "--config", config_with_ring(tmp_path, 16), "--format", "folded",
                   "--call-graph", "lbr", env=with_fault(f"refuse:{tmp_path}/refuse"))
    assert done.returncode == 1 and "cycles with call stacks from its LBR" in done.stderr
