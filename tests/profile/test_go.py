"""Stripped Go programs are named from their own tables. Go itself says what is right."""

import json
import re
import shutil
import struct
from pathlib import Path

import pytest
from harness import REPO, server_program
from harness.cgroups import CgroupTree
from harness.profiles import Recording, Stacks
from toolchains import PROGRAMS, go, output_of, read_pprof

MILLISECONDS = 300
PIE = "-buildmode=pie"
# The flags of the build and of the linker, and whether it has C in it.
BUILDS = {
    "static": ([], "", False),
    "pie": ([PIE], "", False),
    "cgo": ([], "", True),
    "cgo-pie": ([PIE], "", True),
    "cgo-pie-lld": ([PIE], "-extldflags=-fuse-ld=lld", True),
    "no-sections": ([], "", False),
}
SHORT = {("debian", "cgo"), ("debian", "no-sections"), ("newest", "cgo-pie-lld")}


def build(home, compiler, kind):
    flags, linker_flags, cgo = BUILDS[kind]
    sources = sorted(PROGRAMS.glob("stacks*.go" if cgo else "stacks.go"))
    go(compiler, "build", *flags, f"-ldflags=-s -w {linker_flags}", "-o", home / "app", *sources,
       cgo=cgo)
    if cgo:
        output_of("strip", home / "app")
    if kind == "no-sections":
        with open(home / "app", "r+b") as file:
            for offset, size in ((0x28, 8), (0x3c, 4)):
                file.seek(offset)
                file.write(bytes(size))
    assert b".symtab" not in (home / "app").read_bytes()[-2000:]
    return home / "app"


class Run:
    """One mode of stacks.go: what the runtime says of its stack, and what was sampled."""

    def __init__(self, callers, samples):
        self.callers = [tuple(frame) for frame in callers]
        self.samples = [([line for location in stack for line in location.lines], count)
                        for stack, count in samples]
        self.stacks = Stacks()
        for lines, count in self.samples:
            self.stacks[";".join(line[0] for line in reversed(lines))] += count

    def whole_share(self, leaf):
        """Of the samples in that function, those with every caller's name, file and line."""
        inside = [(lines, count) for lines, count in self.samples
                  if any(re.fullmatch(leaf, line[0]) for line in lines)]
        assert sum(count for _, count in inside) >= 10, self.stacks
        depth = len(self.callers)
        # The runtime was asked from another line of the innermost function.
        return sum(count for lines, count in inside if lines[1 - depth:] == self.callers[1:]
                   and lines[-depth][0] == self.callers[0][0]) / sum(n for _, n in inside)


@pytest.fixture(scope="module", ids="-".join, params=[
    pytest.param((compiler, kind), marks=[] if (compiler, kind) in SHORT else [pytest.mark.long])
    for compiler in ("debian", "newest") for kind in BUILDS])
def runs(request, tmp_path_factory):
    home = tmp_path_factory.mktemp("go")
    program = build(home, *request.param)
    modes = ["inlined", "deep", "clock", "garbage"]
    modes += ["c", "c-without-fp", "callback"] if BUILDS[request.param[1]][2] else []
    with CgroupTree() as tree, Recording(home / "cpu.pprof", "--event", "cpu-clock", frequency=999):
        callers = {mode: tree.named(mode).run(program, mode, MILLISECONDS) for mode in modes}
    samples = read_pprof(home / "cpu.pprof")
    return {"compiler": request.param[0]} | {
        mode: Run(callers[mode], [(stack, count) for labels, stack, count in samples
                                  if labels["id"] == f"{tree.path}/runc-{mode}.scope"])
        for mode in modes}


@pytest.mark.parametrize("mode", ["inlined", "deep"])
def test_names_inlined_calls_and_lines_are_the_runtimes(runs, mode):
    run = runs[mode]
    assert [name for name, _, _ in run.callers[:4]] == [
        "main.work", "main.inner", "main.middle", "main.outer"]
    assert run.whole_share("main.spin") >= 0.99, run.stacks
    assert run.stacks.having("main.work;main.spin;main.squares") > 0.5 * run.stacks.total()


def test_stacks_go_on_from_the_threads_stack_to_the_goroutines(runs):
    stacks = runs["clock"].stacks
    clock = "main.readClock;main.hasTime"
    in_vdso = sum(n for stack, n in stacks.items() if re.search(r"vdso|clock_gettime", stack))
    assert in_vdso > stacks.total() / 4, stacks
    assert stacks.having(f"runtime.goexit;runtime.main;main.main;{clock}") > 0.9 * (
        stacks.having("runtime.nanotime1") + stacks.having("time.now")), stacks

    stacks = runs["garbage"].stacks
    assert stacks.having("runtime.systemstack") >= 5, stacks
    assert stacks.having("runtime.goexit", "runtime.systemstack") >= 0.9 * stacks.having(
        "runtime.systemstack"), stacks
    assert stacks.share("[truncated]") < 0.03, stacks


def test_stacks_cross_c(runs):
    if "c" not in runs:
        return
    # The C function has no name left, and must not get that of an export or of Go code.
    assert runs["c"].whole_share(r"app\+0x\w+") >= 0.9, runs["c"].stacks
    assert runs["c"].stacks.share("main.callC", "runtime.asmcgocall") > 0.8
    # Then the kernel's walk does not reach the goroutine, and no caller may be made up.
    stacks = runs["c-without-fp"].stacks
    assert stacks.share("[truncated];runtime.asmcgocall") > 0.8, stacks
    stacks = runs["callback"].stacks
    assert stacks.having("runtime.goexit;runtime.main;main.main", "runtime.cgocallback",
                         "main.calledBack;main.outer", "main.spin") >= 0.99 * stacks.having(
        "main.spin") > 0, stacks


def test_programs_that_differ_only_in_their_tables_keep_their_own_names(cgroups, tmp_path):
    program = build(tmp_path, "debian", "static")
    twin = Path(shutil.copy(program, tmp_path / "twin"))
    twin.write_bytes(program.read_bytes().replace(b"main.spin\0", b"main.twin\0"))
    with Recording(tmp_path / "cpu.folded", "--event", "cpu-clock") as made:
        cgroups.named("twin").run(twin, "inlined", MILLISECONDS)
        cgroups.named("original").run(program, "inlined", MILLISECONDS)
    assert made.stacks("twin").share("main.twin") > 0.7
    assert made.stacks("original").share("main.spin") > 0.7


def test_twins_in_images_with_the_same_inodes_keep_their_own_names(cgroups, tmp_path):
    original = build(tmp_path, "debian", "static").read_bytes()
    for name in "spin", "twin":
        (tmp_path / name).mkdir()
        (tmp_path / name / "app").write_bytes(
            original.replace(b"main.spin\0", f"main.{name}\0".encode()))
        (tmp_path / name / "app").chmod(0o755)
        output_of("mksquashfs", tmp_path / name, tmp_path / f"{name}.img", "-all-time", "0",
                  "-noD")
    with Recording(tmp_path / "cpu.folded", "--event", "cpu-clock") as made:
        for name in "spin", "twin":
            cgroups.named(name).run(
                "unshare", "--mount", "sh", "-ec", 'mount -r "$0.img" "$0"; "$0/app" inlined $1',
                tmp_path / name, MILLISECONDS)
    for name in "spin", "twin":
        assert made.stacks(name).share(f"main.{name}") > 0.5


@pytest.mark.long
@pytest.mark.parametrize("compiler", ["debian", "newest"])
def test_arm64(tmp_path, compiler):
    go(compiler, "build", "-ldflags=-s -w", "-o", tmp_path / "app", PROGRAMS / "stacks.go",
       architecture="arm64")
    script = """: >log; ./cgmeter profile --duration 10m --frequency 499 --output cpu.folded 2>log &
        until grep -q sampling log; do kill -0 $! || exit; sleep 0.1; done
        for mode in inlined deep clock; do cp app $mode; ./$mode $mode 500; done
        kill $!; wait $!; cat cpu.folded"""
    lines = output_of(REPO / "tests/vm/arm64.sh", "--file", REPO / "build/arm64/cgmeter", "--file",
                      tmp_path / "app", "--", script).splitlines()
    stacks = Stacks({stack: int(n) for stack, n in (line.rsplit(" ", 1) for line in lines[3:])})
    cases = list(zip(("inlined", "deep", "clock"), lines,
                     ("main.spin", "main.spin", "__kernel_clock_gettime")))
    # Debian's Go leaves stale frame pointers on arm64, so only the copy of the stack is of use.
    for mode, line, leaf in cases[:1] if compiler == "debian" else cases:
        callers = ";".join(name for name, _, _ in reversed(json.loads(line)))
        whole, sampled = stacks.having(f"{mode};{callers}", leaf), stacks.having(mode, leaf)
        assert whole >= 0.9 * sampled > 0, stacks


def addr2line(compiler, program, offsets):
    """The function, and the innermost file and line, at each offset in the file."""
    sections = {name: (int(address, 16), int(offset, 16)) for name, address, offset in re.findall(
        r"\] (\S+) +PROGBITS +(\w+) (\w+)", output_of("readelf", "-SW", program))}
    shift = sections[".text"][0] - sections[".text"][1]
    if compiler == "debian":
        # Without symbols it takes .text for the start of Go's code, though C code comes first.
        with open(program, "rb") as file:
            file.seek(sections[".gopclntab"][1] + 24)
            shift -= struct.unpack("Q", file.read(8))[0] - sections[".text"][0]
    lines = go(compiler, "tool", "addr2line", program,
               input="".join(f"{offset + shift:#x}\n" for offset in offsets)).splitlines()
    return dict(zip(offsets, zip(lines[::2], lines[1::2])))


def check_real_program(cgroups, home, compiler, program, *command):
    """Repeats the command for a CPU second, so that a fast machine gives as many samples."""
    unit = cgroups.named("real")
    with Recording(home / "cpu.pprof", unit.path, "--event", "cpu-clock", frequency=999):
        while unit.charged() < 1:
            assert unit.spawn(*command, stdout=None).wait() == 0
    samples = [(stack, count) for labels, stack, count in read_pprof(home / "cpu.pprof")
               if labels["thread"] == Path(program).name]
    ours = {location for stack, _ in samples for location in stack if location.binary == program}
    nameless = {location for location in ours if "+0x" in location.lines[0][0]}

    def share(condition):
        return sum(n for stack, n in samples if condition(stack)) / sum(n for _, n in samples)

    named = share(lambda stack: not nameless.intersection(stack)
                  and stack[0].lines[0][0] != "[unknown]")
    whole = share(lambda stack: stack[-1].lines[-1][0] != "[truncated]")
    assert all(location.lines[0][1] or re.match(r"\w+$|.*\+0x", location.lines[0][0])
               for location in ours), "a Go function has no line"
    print(f"{program}: {sum(n for _, n in samples)} samples, {named:.2%} named, "
          f"{whole:.2%} whole, {len(ours)} addresses")
    assert len(ours) > 500 and named >= 0.99 and whole >= 0.97
    theirs = addr2line(compiler, program, [location.offset for location in ours - nameless])
    for location in ours - nameless:
        _, file, number = location.lines[0]
        # C functions have no lines. Those that only .dynsym names are unknown to Go.
        if file or theirs[location.offset][0] != "?":
            assert location.lines[-1][0] == theirs[location.offset][0]
        if file:
            assert f"{file}:{number}" == theirs[location.offset][1]


def test_promtool(cgroups, tmp_path):
    rules = tmp_path / "rules.yaml"
    rules.write_text("groups:\n- name: a\n  rules:\n" + "".join(
        f"  - record: a{i}\n    expr: sum(rate(x[5m]))\n" for i in range(15000)))
    program = str(Path(server_program("promtool")).resolve())
    check_real_program(cgroups, tmp_path, "debian", program, program, "check", "rules", rules)


@pytest.mark.long
def test_kubelet(cgroups, tmp_path):
    """It only prints its version, over and over."""
    program = output_of(REPO / "tests/k8s/fetch.sh").strip() + "/bin/kubelet"
    check_real_program(cgroups, tmp_path, "newest", program, "sh", "-ec",
                       'for i in $(seq 50); do "$0" --version; done >/dev/null', program)
