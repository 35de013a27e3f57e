"""`cgmeter profile`: its flags, its parser, and what it says when something is lost or missing."""

import os
import pty
import re
import shutil
import subprocess
import xml.etree.ElementTree as ElementTree

import pytest
from harness import CGMETER, suspended, wait_for, workload
from harness.agent import cgmeter, environment
from harness.profiles import Recording, build_leaves, pprof_texts

LEAVES = workload("leaves")


def test_a_unit_with_its_child_cgroups_and_nothing_else(cgroups, tmp_path):
    """In the guests too, where perf_event may be a v1 hierarchy with ids of its own."""
    cgroups.named("chosen")
    neighbour = cgroups.named("neighbour")
    with Recording(tmp_path / "cpu.folded", "chosen", frequency=99) as recording:
        neighbour.run(LEAVES, "mangled", 0.1)
        cgroups.named("newcomer").run(LEAVES, "mangled", 0.1)
        child = cgroups.make("runc-chosen.scope/child")
        child.run(LEAVES, "split", 0.5)
        child.remove()
    stacks = recording.stacks()
    assert stacks.share("chosen") == 1
    assert stacks.share("leaves;_start", "main;outer;middle") > 0.5
    assert stacks.having("shop::cart::sum") == 0


@pytest.mark.host_only
def test_the_units_that_stat_lists_from_the_agent(cgroups, start_agent, tmp_path):
    """Only the agent's configuration makes these two cgroups units."""
    job, inner = cgroups.make("job[1]"), cgroups.make("job[1]/inner")
    agent = start_agent({"cgroups": {"include": [f"{cgroups.path}/*", f"{cgroups.path}/*/inner"]}})
    assert job.path in agent.ask("stat", "job[1]", "--duration", "1ms", "--format", "json").stdout

    with Recording(tmp_path / "cpu.folded", "job[1]", "--listen", agent.listen) as recording:
        job.run(LEAVES, "split", 0.3)
        inner.run(LEAVES, "mangled", 0.3)
    stacks = recording.stacks()
    assert stacks.share("main;outer;middle") > 0.5 and stacks.having("shop::cart::sum") == 0


def on_terminal(*arguments):
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen:
        done = subprocess.run([CGMETER, "profile", *arguments], stdout=theirs, stderr=theirs,
                              env=environment(), timeout=100)
        os.close(theirs)
        text = b""
        with pytest.raises(OSError):
            while True:
                text += screen.read(4096)
    return done.returncode, text.decode()


@pytest.mark.host_only
def test_a_terminal_gets_progress_and_no_binary(tmp_path):
    status, text = on_terminal()
    assert status == 2 and "pprof is binary" in text
    status, text = on_terminal("--duration", "300ms", "--output", tmp_path / "cpu.pprof")
    assert status == 0 and re.search(r"0\.\d of 0.3 s, \d+ samples", text)
    assert "samples" in pprof_texts((tmp_path / "cpu.pprof").read_bytes())


@pytest.mark.host_only
@pytest.mark.parametrize("arguments, status, words", [
    (["--frequency", "0"], 2, "from 1 to"),
    (["--stack-size", "1MiB"], 2, "56KiB"),
    (["--format", "png"], 2, "pprof|folded|svg"),
    (["--event", "page-fauls"], 2, "page-faults"),
    (["--output", "/nonexistent/cpu.svg"], 1, "cannot write /nonexistent/cpu.svg"),
    (["no-such-unit"], 1, 'no unit "no-such-unit"'),
])
def test_mistakes_are_named_at_once_and_spoil_no_file(tmp_path, arguments, status, words):
    (tmp_path / "old").write_text("earlier")
    for output in ("old", "new"):
        done = cgmeter("profile", "--duration", "1h", "--output", tmp_path / output, *arguments)
        assert done.returncode == status and words in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.host_only
def test_another_event_and_a_tenants_text_in_svg(cgroups, tmp_path):
    name = "]]><script>&\"\uffff"
    unit = cgroups.named("faulty")
    with Recording(tmp_path / "faults.svg", "faulty", "--event", "page-faults") as recording:
        (tmp_path / name).symlink_to(workload("steps"))
        unit.run(tmp_path / name, "touch=20000")
    svg = ElementTree.parse(recording.output)
    titles = [title.text for title in svg.iterfind(".//{*}title")]
    assert len(svg.findall(".//{*}script")) == 1
    assert any(title.startswith(name[:-1]) for title in titles)
    assert re.fullmatch(r"all \(\d+ page-faults, 100.00%\)", titles[0])


@pytest.mark.host_only
def test_the_parser_is_confined_and_a_file_that_kills_it_costs_only_its_own_symbols(
        cgroups, tmp_path):
    program = build_leaves(tmp_path / "app", "-g", "-Wl,--build-id=sha1")
    for command in (["--only-keep-debug", "app", "app.debug"],
                    ["--strip-all", "--add-gnu-debuglink=app.debug", "app"]):
        subprocess.run(["objcopy", *command], cwd=tmp_path, check=True)
    unit = cgroups.named("tenant")
    with Recording(tmp_path / "cpu.folded", "tenant") as recording:
        first = unit.spawn(program, "split", 100)
        parser = recording.parser()
        wait_for(lambda: "app.debug" in (parser / "maps").read_text(), "the debug file")
        status = dict(line.split(":\t", 1) for line in (parser / "status").read_text().splitlines())
        assert set(status["Uid"].split() + status["Gid"].split()) == {"65534"}
        assert not status["Groups"].strip() and status["NoNewPrivs"] == "1"
        assert (parser / "environ").read_bytes() == b""
        held = [os.readlink(fd) for fd in (parser / "fd").iterdir()]
        assert len([path for path in held if not path.startswith("/")]) == 1

        # Reading what was cut off a mapped file is a SIGBUS.
        os.truncate(tmp_path / "app.debug", 0)
        first.kill()
        unit.run(program, "mangled", 0.1)
        wait_for(lambda: not parser.exists(), "the parser's death")
        unit.run(program, "deep", 0.1)
        unit.run(LEAVES, "split", 0.2)
    assert "1 files left without symbols" in recording.log
    assert recording.stacks().having("leaves;_start", "main;outer;middle") > 0


@pytest.mark.host_only
def test_samples_that_wait_for_the_parser_meet_the_files_of_their_time(cgroups, tmp_path):
    unit, program, root = cgroups.named("late"), tmp_path / "app", tmp_path / "root"
    second = build_leaves(tmp_path / "second", "-Dmiddle=second")
    build_leaves(program)
    root.mkdir()
    with Recording(tmp_path / "cpu.folded", "late") as recording:
        unit.run(LEAVES, "thread", 0.05)
        parser = int(recording.parser().name)
        with suspended(parser):
            unit.run(LEAVES, "kernel", 0.05)
            unit.run(program, "split", 0.2)
            unit.run("unshare", "--mount", "sh", "-ec", f"mount -t tmpfs none {root}; cd {root}; "
                     f"mkdir tmp; cp {LEAVES} jit; exec chroot . /jit jit 0.2 generated")
            shutil.copyfile(second, program)
            unit.run(program, "deep", 0.1)
    stacks = recording.stacks("late")
    assert stacks.having("main;run_generated;generated") > 0
    assert stacks.having("descend;outer;second") > 0
    assert stacks.having("main;outer;second") == 0


@pytest.mark.host_only
def test_lost_records_are_reported(cgroups, tmp_path):
    unit = cgroups.named("busy")
    with Recording(tmp_path / "cpu.folded", "busy", frequency=1999) as recording:
        with suspended(recording.process.pid):
            unit.run(LEAVES, "split", 0.7)
        unit.run(LEAVES, "split", 0.2)
    assert int(re.search(r"(\d+) records lost in full rings", recording.log)[1]) > 100


@pytest.mark.host_only
def test_a_program_that_starts_while_samples_are_lost_has_its_names(cgroups, tmp_path):
    busy, late = cgroups.named("busy"), cgroups.named("late")
    with Recording(tmp_path / "cpu.folded", "late", frequency=1999) as recording:
        with suspended(recording.process.pid):
            busy.run(LEAVES, "split", 0.7, cpus=[0])
            process = late.spawn(LEAVES, "split", 0.5, cpus=[0])
            wait_for(lambda: os.readlink(f"/proc/{process.pid}/exe") == str(LEAVES), "its start")
        process.wait()
    assert "records lost in full rings" in recording.log
    assert recording.stacks("late").share("main") > 0.9


@pytest.mark.host_only
def test_few_descriptors_are_enough_for_many_binaries(cgroups, tmp_path):
    unit = cgroups.named("many")
    with Recording(tmp_path / "cpu.folded", "many",
                   wrapper=["prlimit", f"--nofile={96 + os.cpu_count()}"]) as made:
        for number in range(100):
            unit.spawn(shutil.copy(workload("pause"), tmp_path / f"pause{number}"))
        unit.run(LEAVES, "split", 0.2)
        assert len(os.listdir(f"/proc/{made.process.pid}/fd")) < 64 + os.cpu_count()
    assert made.stacks().having("leaves;_start", "main;outer;middle") > 0


@pytest.mark.host_only
def test_the_documented_capabilities_reach_another_users_deleted_binary(cgroups, tmp_path):
    granted = ("-all,+perfmon,+syslog,+sys_ptrace,+dac_read_search,+checkpoint_restore,+setuid,"
               "+setgid,+kill,+ipc_lock")
    with open("/proc/sys/kernel/perf_event_paranoid") as paranoid:
        granted += ",+sys_admin" if int(paranoid.read()) > 2 else ""
    with open(shutil.copy(LEAVES, tmp_path / "app")) as program:
        os.unlink(program.name)
        unit = cgroups.named("tenant")
        with Recording(tmp_path / "cpu.folded", "tenant",
                       wrapper=["setpriv", "--bounding-set", granted]) as recording:
            unit.run("setpriv", "--reuid=1234", "--regid=1234", "--clear-groups",
                     "/proc/self/fd/0", "kernel", 0.4, stdin=program)
    assert recording.stacks().share("_start", "main;read_zeros", "vfs_read_[k]") > 0.8
    assert "warning: profile" not in recording.log


@pytest.mark.host_only
@pytest.mark.parametrize("dropped, status, words", [
    ("-perfmon,-sys_admin", 1, "CAP_PERFMON"),
    ("-setuid", 0, "CAP_SETUID"),
])
def test_missing_privileges_are_named(cgroups, dropped, status, words):
    cgroups.named("busy").spawn(LEAVES, "split", 100)
    done = cgmeter("profile", "busy", "--duration", "500ms", "--format", "folded",
                   wrapper=["setpriv", "--bounding-set", dropped])
    assert done.returncode == status and words in done.stderr
    assert "middle" not in done.stdout
