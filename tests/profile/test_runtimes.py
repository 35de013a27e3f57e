"""Python, the JVM and Node name their functions with the right flags, and we say which."""

import re
from pathlib import Path

import pytest
from harness import wait_for
from harness.profiles import Recording, Stacks
from toolchains import PROGRAMS, conda, output_of

NODE_FLAGS = ["--perf-basic-prof-only-functions", "--interpreted-frames-native-stack"]
# Without inlining, each method is a frame.
JAVA = ["java", "-XX:+UseSerialGC", "-Xbatch", "-XX:-Inline"]
PYTHONS = ["3.12", pytest.param("3.13", marks=pytest.mark.long),
           pytest.param("3.14", marks=pytest.mark.long),
           pytest.param("3.15", marks=pytest.mark.long)]


def start(cgroup, *command):
    """With its own PIDs and /tmp, as in a container. It still sees what it needs in ours."""
    kept = {Path(word).parts[2] for word in map(str, command) if word.startswith("/tmp/")}
    script = "cd /tmp; mount -t tmpfs none /tmp; " + "".join(
        f"mkdir /tmp/{name}; mount --no-canonicalize --bind {name} /tmp/{name}; " for name in kept)
    process = cgroup.spawn("unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-ec",
                           script + 'cd /tmp; exec "$@"', "sh", *command)
    assert process.stdout.readline() == "warm\n"
    return process


def pids_of(cgroup):
    return Path(cgroup.dir, "cgroup.procs").read_text().split()


def let_run(cgroup, seconds=0.4):
    def spent():
        return sum(int(path.read_text().split()[0]) / 1e9 for pid in pids_of(cgroup)
                   for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))

    until = spent() + seconds
    wait_for(lambda: spent() > until, "the program to run")


def profile_of(cgroup, home):
    with Recording(home / "cpu.folded", cgroup.path, "--event", "cpu-clock") as made:
        let_run(cgroup)
    return made


def only(stacks, pattern):
    """With each frame cut down to the pattern's group, and without the other frames."""
    found = Stacks()
    for stack, count in stacks.items():
        found[";".join(re.findall(pattern, stack))] += count
    return found


@pytest.mark.parametrize("arguments", [[], ["fork"]], ids=["plain", "forked"])
@pytest.mark.parametrize("version", PYTHONS)
def test_python(cgroups, tmp_path, version, arguments):
    unit = cgroups.named("app")
    start(unit, "env", "PYTHONPERFSUPPORT=1", conda(f"python={version}") / "bin/python3",
          PROGRAMS / "shop.py", *arguments)
    made = profile_of(unit, tmp_path)
    stacks = made.stacks("app")
    assert stacks.share("_start", "Py_RunMain") >= 0.98, stacks
    assert only(stacks, r"py::([^:]+):[^;]*shop.py").share("<module>;serve;checkout;price") >= 0.95
    assert stacks.having("[jit]") == 0 and "PYTHONPERFSUPPORT" not in made.log


@pytest.mark.parametrize("version", [None, *PYTHONS])
def test_python_without_perf_support_gets_a_hint(cgroups, tmp_path, version):
    unit = cgroups.named("app")
    start(unit, conda(f"python={version}") / "bin/python3" if version else "/usr/bin/python3",
          PROGRAMS / "shop.py")
    assert re.search(r"(9\d|100)% of app is in Python's .* 3.12 or later with PYTHONPERFSUPPORT=1",
                     profile_of(unit, tmp_path).log)


def test_node(cgroups, tmp_path):
    unit = cgroups.named("app")
    start(unit, "node", *NODE_FLAGS, "--no-turbo-inlining", PROGRAMS / "shop.js")
    made = profile_of(unit, tmp_path)
    stacks = made.stacks("app")
    assert stacks.share("_start", "node::Start") >= 0.9, stacks
    assert only(stacks, r":[~^+*]?(\w+) [^;]*shop.js").share("serve;checkout;price") >= 0.9, stacks
    assert "start node" not in made.log


@pytest.mark.parametrize("flags", [[], ["--jitless", "--no-expose-wasm"]], ids=["jit", "jitless"])
def test_node_without_flags_gets_a_hint(cgroups, tmp_path, flags):
    unit = cgroups.named("app")
    start(unit, "node", *flags, PROGRAMS / "shop.js")
    assert f"of app is in JavaScript without names; start node with {' '.join(NODE_FLAGS)}\n" in (
        profile_of(unit, tmp_path).log)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """The JVM's arguments."""
    classes = tmp_path_factory.mktemp("classes")
    output_of("javac", "-d", classes, PROGRAMS / "Shop.java")
    return ["-cp", classes, "Shop"]


def write_perf_map(cgroup):
    java, = [pid for pid in pids_of(cgroup) if Path(f"/proc/{pid}/comm").read_text() == "java\n"]
    output_of("nsenter", "--target", java, "--mount", "--pid", "jcmd", 1, "Compiler.perfmap")


def test_jvm_also_after_its_map_is_written_anew(cgroups, tmp_path, shop):
    unit = cgroups.named("app")
    java = start(unit, *JAVA, "-XX:+PreserveFramePointer", *shop)
    write_perf_map(unit)
    with Recording(tmp_path / "cpu.folded", unit.path, "--event", "cpu-clock") as made:
        let_run(unit)
        print(file=java.stdin, flush=True)
        java.stdout.readline()
        write_perf_map(unit)
        let_run(unit, 0.8)
    stacks = made.stacks("app")
    methods = only(stacks, r"Shop\.(\w+)\(")
    assert methods.having("checkout;price") > 100 and methods.having("cancel;refund") > 100, stacks
    assert methods.having("checkout;refund") == methods.having("cancel;price") == 0
    price = "long Shop.price(long)"
    assert stacks.having(price, "[truncated]") <= 0.02 * stacks.having(price), stacks
    # Below the Java frames are those of the JVM's own thread.
    assert sum(n for stack, n in stacks.items() if price in stack and re.search(
        r"(libjli.so|JavaMain).*Interpreter", stack)) >= 0.98 * stacks.having(price), stacks


@pytest.mark.parametrize("keeps_pointers, has_map", [(False, False), (True, False), (False, True),
                                                     (True, True)])
def test_the_jvm_gets_a_hint_until_it_has_both(cgroups, tmp_path, shop, keeps_pointers, has_map):
    unit = cgroups.named("app")
    start(unit, *JAVA, f"-XX:{'-+'[keeps_pointers]}PreserveFramePointer", *shop)
    if has_map:
        write_perf_map(unit)
    log = profile_of(unit, tmp_path).log
    hint = "start the JVM with -XX:+PreserveFramePointer, and run `jcmd PID Compiler.perfmap`"
    assert (hint in log) == (not (keeps_pointers and has_map))
