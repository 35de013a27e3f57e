"""One profile of many containers, each of which runs code whose stacks are known."""

import os
import re
import shutil
import signal
import subprocess

import pytest
from harness import wait_for, workload
from harness.cgroups import CgroupTree, result_of
from harness.profiles import Recording, build_leaves

pytestmark = pytest.mark.host_only

BRIEF = 0.15
JIT_NAME = "LazyCompile:*total <a & b>; \x1b[2J"
SCENES = {}


def scene(function):
    SCENES[function.__name__] = function


def in_own_root(cgroup, root, script, *namespaces):
    """Runs a script with a tmpfs on `root` that no other process sees."""
    root.mkdir()
    return cgroup.run("unshare", "--mount", *namespaces, "sh", "-ec",
                      f"mount -t tmpfs none {root}; cd {root}; {script}")


def split_debug(directory, *flags):
    """A stripped program with a debug link, and its debug file."""
    directory.mkdir()
    program = build_leaves(directory / "app", "-g", *flags)
    for command in (["--only-keep-debug", "app", "app.debug"],
                    ["--strip-all", "--add-gnu-debuglink=app.debug", "app"]):
        subprocess.run(["objcopy", *command], cwd=directory, check=True)
    return program, directory / "app.debug"


def build_id(number):
    return f"-Wl,--build-id=0x{number:02x}" + "cd" * 19


@scene
def plain(cgroup, home):
    return cgroup.run(home / "leaves", "split", 1)


@scene
def namespaced(cgroup, home):
    build_leaves(home / "unseen", "-static", build_id(1))
    return in_own_root(cgroup, home / "root",
                       f"mv {home}/unseen app; exec chroot . /app split 1")


for name in ("deep", "signal", "thread", "mangled", "kernel", "vdso"):
    SCENES[name] = lambda cgroup, home, mode=name: cgroup.run(home / "leaves", mode, BRIEF)


@scene
def deep_with_pointers(cgroup, home):
    cgroup.run(build_leaves(home / "framed", "-fno-omit-frame-pointer"), "deep", BRIEF)


@scene
def only_pointers(cgroup, home):
    cgroup.run(build_leaves(home / "bare", "-O0", "-fno-omit-frame-pointer",
                            "-fno-asynchronous-unwind-tables"), "split", BRIEF)


@scene
def stripped(cgroup, home):
    cgroup.run(build_leaves(home / "stripped", "-s"), "split", BRIEF)


@scene
def rewritten(cgroup, home):
    """The same path and inode as before, with other contents."""
    shutil.copyfile(build_leaves(home / "next", "-Dmiddle=second"), home / "stripped")
    cgroup.run(home / "stripped", "split", BRIEF)


@scene
def exported(cgroup, home):
    cgroup.run(build_leaves(home / "exported", "-s", "-rdynamic"), "split", BRIEF)


@scene
def linked(cgroup, home):
    cgroup.run(split_debug(home / "linked", "-gz", build_id(2))[0], "split", 2 * BRIEF)


@scene
def by_build_id(cgroup, home):
    program, debug = split_debug(home / "by_id", "-static", build_id(3))
    place = "usr/lib/debug/.build-id/03"
    in_own_root(cgroup, home / "root2", f"mkdir -p {place}; mv {debug} {place}/{'cd' * 19}.debug; "
                f"mv {program} .; exec chroot . /app split {4 * BRIEF}")


@scene
def misled(cgroup, home):
    """Its debug file is a FIFO, a link out of its root, a device, and another program's."""
    program, debug = split_debug(home / "misled", "-static", build_id(4))
    place = "usr/lib/debug/.build-id/04"
    in_own_root(cgroup, home / "root3",
                f"mkdir -p {place} .debug; mkfifo {place}/{'cd' * 19}.debug; "
                f"ln -s ../../../../../../../../..{debug} app.debug; "
                f"mknod .debug/app.debug c 1 5; cp {home}/linked/app.debug usr/lib/debug; "
                f"mv {program} .; exec chroot . /app split {4 * BRIEF}")


@scene
def damaged(cgroup, home):
    """A copy with the build id of `plain`, whose section headers are garbage."""
    contents = bytearray((home / "leaves").read_bytes())
    start = int.from_bytes(contents[0x28:0x30], "little")
    contents[start + 64:] = bytes(byte ^ 0xa5 for byte in contents[start + 64:])
    shutil.copy(home / "leaves", home / "damaged")
    (home / "damaged").write_bytes(contents)
    cgroup.run(home / "damaged", "split", BRIEF)


@scene
def jit(cgroup, home):
    in_own_root(cgroup, home / "root4", f"mkdir tmp; cp {workload('leaves')} app; "
                f"exec chroot . /app jit {4 * BRIEF} '{JIT_NAME}'", "--pid", "--fork")


@scene
def jit_without_map(cgroup, home):
    cgroup.run(home / "leaves", "jit", BRIEF)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    home = tmp_path_factory.mktemp("profile")
    build_leaves(home / "leaves")
    with CgroupTree() as tree:
        # It runs before the profile begins, and another program has taken its path by then.
        doomed = build_leaves(home / "doomed", "-Dmiddle=former")
        elder = tree.named("replaced").spawn(doomed, "split", 3 * BRIEF)
        wait_for(lambda: str(doomed) in open(f"/proc/{elder.pid}/maps").read())
        elder.send_signal(signal.SIGSTOP)
        os.rename(shutil.copy(home / "leaves", home / "new"), doomed)
        with Recording(home / "all.folded", "--event", "cpu-clock") as made:
            elder.send_signal(signal.SIGCONT)
            result_of(elder)
            made.results = {}
            # The damaged copy goes first, to spoil the cache if it can.
            for name in sorted(SCENES, key=lambda name: name != "damaged"):
                cgroup = tree.named(name)
                made.results[name] = SCENES[name](cgroup, home)
                cgroup.remove()
    return made


def of(recording, unit, thread):
    stacks = recording.stacks(unit)
    return type(stacks)({stack: n for stack, n in stacks.items() if stack.startswith(thread + ";")})


@pytest.mark.parametrize("unit, thread", [("plain", "leaves"), ("namespaced", "app")])
def test_whole_stacks_and_the_split_without_frame_pointers(recording, unit, thread):
    stacks = of(recording, unit, thread)
    assert stacks.share(f"{thread};_start", "main;outer") >= 0.95
    heavy, light = stacks.having("outer;middle;heavy"), stacks.having("outer;middle;light")
    assert heavy / (heavy + light) == pytest.approx(0.75, abs=0.08)
    assert stacks.total() == pytest.approx(499 * recording.results[unit]["cpu_seconds"], rel=0.3)


@pytest.mark.parametrize("unit, thread, parts", [
    ("signal", "leaves", ["_start", "main", "on_signal;outer;middle"]),
    ("thread", "worker", ["work;outer;middle"]),
    ("mangled", "leaves", ["main;shop::Cart<int>::total;shop::cart::sum;shop::cart::price;outer"]),
    ("kernel", "leaves", ["_start", "main;read_zeros", "vfs_read_[k]"]),
    ("vdso", "leaves", ["_start", "main;read_clock"]),
    ("deep", "leaves", ["leaves;[truncated];descend", "descend;outer;middle"]),
    ("deep_with_pointers", "framed", [";".join(["main"] + 60 * ["descend"] + ["outer"])]),
    ("only_pointers", "bare", ["_start", "main;outer;middle"]),
    ("replaced", "doomed", ["main;outer;former"]),
    ("rewritten", "stripped", ["main;outer;second"]),
    ("exported", "exported", ["_start", "main"]),
    ("linked", "app", ["main;outer;middle", "spin"]),
    ("by_build_id", "app", ["main;outer;middle", "spin"]),
    ("jit", "app", [r"LazyCompile:*total <a & b>: \x1b[2J"]),
    ("jit_without_map", "leaves", ["[jit]"]),
])
def test_stacks(recording, unit, thread, parts):
    stacks = of(recording, unit, thread)
    assert stacks.share(*parts) > 0.8, stacks


@pytest.mark.parametrize("unit, thread", [("stripped", "stripped"), ("misled", "app"),
                                          ("damaged", "damaged")])
def test_unknown_frames_are_file_and_offset(recording, unit, thread):
    stacks = of(recording, unit, thread)
    nameless = sum(n for stack, n in stacks.items() if re.search(rf";{thread}\+0x\w+$", stack))
    assert nameless > 0.7 * stacks.total()
    assert stacks.having("middle") == 0


def test_no_kernel_address_is_written(recording):
    assert not re.search("ffff[0-9a-f]{12}", recording.output.read_text())
