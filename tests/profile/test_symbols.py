"""Names for native code whose symbols are packed, missing or at another place."""

import lzma
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import wait_for
from harness.profiles import Recording, build_leaves
from toolchains import PROGRAMS, output_of


def profile_of(cgroups, home, *command):
    unit = cgroups.named("app")
    with Recording(home / "cpu.folded", unit.path, "--event", "cpu-clock") as made:
        assert unit.spawn(*command).wait() == 0
    return made


def with_mini_debug(home, name, change=lzma.compress, *flags):
    """As Fedora builds it: the section has the functions that .dynsym has not."""
    program = build_leaves(home / name, "-rdynamic", *flags)
    output_of("objcopy", "--only-keep-debug", "--strip-symbol=main", program, home / "mini")
    (home / "mini.xz").write_bytes(change((home / "mini").read_bytes()))
    output_of("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={home}/mini.xz", program)
    return program


def test_mini_debug_info_is_merged_with_the_exports(cgroups, tmp_path):
    made = profile_of(cgroups, tmp_path, with_mini_debug(tmp_path, "app"), "split", 0.3)
    assert made.stacks("app").share("_start", "main;outer;middle") > 0.9


@pytest.mark.parametrize("change", [
    lambda elf: lzma.compress(elf)[:-40],
    lambda elf: lzma.compress(b"no ELF"),
    lambda elf: lzma.compress(elf + bytes(400 << 20), preset=0),
], ids=["cut", "no-elf", "too-large"])
def test_bad_mini_debug_info_leaves_the_exports(cgroups, tmp_path, change):
    made = profile_of(cgroups, tmp_path, with_mini_debug(tmp_path, "app", change), "split", 0.3)
    assert made.stacks("app").share("_start", "main") > 0.9 and "crashed" not in made.log
    assert made.stacks("app").having("middle") == 0


@pytest.mark.parametrize("strip", ["--strip-all", "--discard-all"])
def test_no_name_comes_from_the_export_before_a_function(cgroups, tmp_path, strip):
    (tmp_path / "app.c").write_text(r"""
        __asm__(".text\n.globl neighbour\n.type neighbour, %function\nneighbour: ret");
        __attribute__((noipa)) static void hidden(void)
        { for (volatile int i = 0; i < 200000000; i++); }
        int main(void) { hidden(); return 0; }""")
    program = tmp_path / "app"
    output_of("gcc", "-O1", "-fno-toplevel-reorder", "-rdynamic", "-o", program, tmp_path / "app.c")
    address = {name: int(value, 16) for value, name in
               re.findall(r"(\w+) [tT] (\w+)", output_of("nm", program))}
    assert 0 < address["hidden"] - address["neighbour"] <= 16
    output_of("strip", strip, program)
    stacks = profile_of(cgroups, tmp_path, program).stacks("app")
    assert stacks.share("main") > 0.8 and stacks.having("neighbour") == 0


def start_moved(cgroup, program, where):
    process = cgroup.spawn(program, where, 0.3)
    wait_for(lambda: ") T " in Path(f"/proc/{process.pid}/stat").read_text())
    return process


@pytest.mark.parametrize("flags", [["-no-pie"], ["-pie"], ["-no-pie", "-fuse-ld=lld"]], ids="".join)
def test_code_that_was_moved_onto_huge_pages_keeps_its_names(cgroups, tmp_path, flags):
    program = tmp_path / "moved"
    output_of("gcc", "-O2", *flags, "-Wl,-z,max-page-size=0x200000", "-o", program,
              PROGRAMS / "moved.c")
    processes = [start_moved(cgroups.named("before"), program, "same")]
    with Recording(tmp_path / "cpu.folded", "--event", "cpu-clock") as made:
        processes += [start_moved(cgroups.named("during"), program, "same"),
                      start_moved(cgroups.named("foreign"), program, "foreign")]
        for process in processes:
            process.send_signal(signal.SIGCONT)
        assert [process.wait() for process in processes] == [0, 0, 0]
    for unit in ("before", "during"):
        assert made.stacks(unit).share("_start", "main;moved_caller;moved_leaf") > 0.85
    assert made.stacks("foreign").share("[jit]") > 0.85
    assert made.stacks("foreign").having("moved_leaf") == 0
    # It names the busiest such unit, which may be another on this machine.
    assert " is in generated code that no /tmp/perf-PID.map names" in made.log


def test_node_on_large_pages(cgroups, tmp_path):
    script = """console.log();
        for (;;) JSON.parse(JSON.stringify({a: [1, 2, 3], b: "x".repeat(100)}))"""
    unit = cgroups.named("app")
    node = unit.spawn("node", "--use-largepages=on", "-e", script, stderr=subprocess.DEVNULL)
    node.stdout.readline()
    if not re.search(r"[02468ace]00000 r-xp 00000000 00:00 0 *\n.* r-xp .*node",
                     Path(f"/proc/{node.pid}/maps").read_text()):
        pytest.skip("this node moves no code, or the kernel has no transparent huge pages")
    output_of(*Recording(tmp_path / "cpu.folded", unit.path, "--duration", "1s").command)
    stacks = Recording(tmp_path / "cpu.folded").stacks("app")
    assert sum(n for stack, n in stacks.items() if "v8::internal::Json" in stack) > (
        stacks.total() / 2), stacks
