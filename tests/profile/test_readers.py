"""Other people's programs read what cgmeter writes."""

import collections
import json
import os
import re
import subprocess
import time
from pathlib import Path

import pytest
from browser import Browser
from harness import wait_for, workload
from harness.agent import Agent
from harness.profiles import Recording, build_leaves, pushed_series
from harness.receiver import Receiver

PROFILE_DIR = Path(os.environ.get("PROFILE_DIR", "build/profile"))
LOST = "cgmeter_agent_lost_total"
LEAVES = workload("leaves")


def output_of(*command, **options):
    return subprocess.run([str(word) for word in command], check=True, stdout=subprocess.PIPE,
                          **options).stdout.decode()


def pprof(path, *flags):
    return output_of("go", "tool", "pprof", "-symbolize=none", *flags, path)


def test_pprof_reads_it_and_perf_agrees(cgroups, tmp_path):
    program = build_leaves(tmp_path / "leaves", "-g")
    unit = cgroups.named("app")
    with Recording(tmp_path / "cpu.pprof", "app", "--event", "cpu-clock", frequency=997) as made:
        result = unit.run("perf", "record", "-q", "-N", "--no-bpf-event", "-e", "cpu-clock", "-F",
                          1009, "-o", tmp_path / "perf.data", program, "split", 3)
    report = output_of("perf", "report", "-i", tmp_path / "perf.data", "--stdio", "--sort", "sym")
    theirs = re.findall(r"([\d.]+)%  \[.\] (\S+)", report)
    top = pprof(made.output, "-top", "-noinlines", "-unit=ms", "-tagfocus=thread=^leaves$",
                "-relative_percentages")
    ours = re.findall(r"^ *([\d.]+)ms +([\d.]+)%.* (\S+)$", top, re.MULTILINE)
    print(theirs[:2], ours[:2])
    assert [row[-1] for row in ours[:2]] == [row[-1] for row in theirs[:2]] == ["heavy", "light"]
    for (_, our_share, _), (their_share, _) in zip(ours[:2], theirs):
        assert float(our_share) == pytest.approx(float(their_share), abs=5)
    assert sum(float(row[0]) for row in ours) == pytest.approx(1000 * result["cpu_seconds"],
                                                               rel=0.2)
    assert re.search(r"spin \S+leaves.c:\d+ \(inline\)\n +heavy \S+leaves.c:\d+\n +middle",
                     pprof(made.output, "-traces", "-lines"))
    assert re.search(r"container: Total.*\n.*: app\n", pprof(made.output, "-tags"))


def test_pprof_reads_a_profile_of_waits(cgroups, tmp_path):
    """The shell waits for half a second, for a lock that it holds itself."""
    unit = cgroups.named("app")
    with Recording(tmp_path / "waits.pprof", "app", "--off-cpu", frequency=299) as made:
        started = time.monotonic()
        unit.spawn("sh", "-ec", 'exec 9>"$0"; flock 9; exec 8>"$0"; ! flock -w 0.5 8',
                   tmp_path / "lock").communicate()
        longest = time.monotonic() - started
    top = pprof(made.output, "-top", "-unit=ms", "-focus=wait file_lock")
    assert "Type: off_cpu" in top
    assert 400 < float(re.search(r"([\d.]+)ms +[\d.]+% +\[self\]", top)[1]) < 1000 * longest
    assert re.search(r"\[self\]\n +\[wait file_lock\]\n(.*\n)+? +flock\b",
                     pprof(made.output, "-traces"))


def test_a_receiver_with_pyroscopes_limits_takes_every_push(cgroups, tmp_path):
    times, refusals = collections.Counter(), []

    def check(labels, raw):
        assert len(labels) <= 30 and labels["service_name"]
        assert all(re.fullmatch(r"[a-zA-Z_]\w*", name) and 0 < len(value) <= 2048
                   for name, value in labels.items())
        found = json.loads(output_of(PROFILE_DIR / "pyroscope-check", input=raw))
        assert f"{labels['__name__']}:{found['type']}" == (
            "process_cpu:cpu:nanoseconds:cpu:nanoseconds")
        if labels["service_name"] == "job":
            times.update(found["leaves"])

    def validate(handler, request):
        try:
            assert request.path == "/push.v1.PusherService/Push"
            for labels, raw in pushed_series(handler.read(request)):
                check(labels, raw)
        except Exception as error:
            refusals.append(error)
        return False

    program = tmp_path / os.fsdecode(b"not\xffutf8")
    program.symlink_to(LEAVES)
    with Receiver(fault=validate) as receiver:
        agent = Agent(tmp_path, {"interval": "1s", "profile": {"enabled": True, "frequency": 99},
                                 "push": [{"url": receiver.origin, "protocol": "pyroscope"}]})
        try:
            agent.start()
            receiver.accepted(1)
            spent = cgroups.named("job").run(program, "split", 3)["cpu_seconds"]
            wait_for(lambda: refusals or times.total() / 1e9 > 0.75 * spent,
                     lambda: f"{times}, {agent.metrics().select(LOST, source='profile')}")
        finally:
            agent.stop()
    assert not refusals
    assert times.total() / 1e9 == pytest.approx(spent, rel=0.25)
    assert times["heavy"] / times.total() == pytest.approx(0.75, abs=0.1)


def test_the_flame_graph_zooms_and_searches(cgroups, tmp_path):
    hostile = "]]></text><script>window.owned=1</script>&amp;"
    unit = cgroups.named("app")
    with Recording(tmp_path / "cpu.svg", "app") as made:
        for mode, seconds in (("split", 0.6), ("mangled", 0.3), ("kernel", 0.2), ("thread", 0.2)):
            unit.run(LEAVES, mode, seconds)
        unit.run("unshare", "--mount", "sh", "-ec",
                 'exec 3<"$0"; mount -t tmpfs none /tmp; exec /proc/self/fd/3 jit 0.5 "$1"',
                 LEAVES, hostile)

    def box(name):
        return browser.evaluate(
            "(({x, y, width}) => ({x, y, width}))([...document.querySelectorAll('.frame text')]"
            f".find(text => text.textContent === {json.dumps(name)})"
            ".previousSibling.getBoundingClientRect())")

    def text_of(name):
        return browser.evaluate(f"document.getElementById('{name}').textContent")

    with Browser(tmp_path / "browser") as browser:
        browser.open(made.output)
        browser.screenshot(PROFILE_DIR / "whole.png")
        whole, before = box("all")["width"], box("shop::cart::sum")
        assert box(hostile)["width"] > 0 and browser.evaluate("window.owned") is None
        assert 0 < before["width"] < whole / 3

        browser.click(before["x"] + before["width"] / 2, before["y"] + 8)
        assert box("shop::cart::sum")["width"] == pytest.approx(whole, abs=2)
        assert box("worker")["width"] == 0
        browser.press("/", *"CART::")
        assert float(re.fullmatch(r"Matched: (.*)%", text_of("matched"))[1]) == pytest.approx(
            100 * before["width"] / whole, abs=0.5)
        browser.screenshot(PROFILE_DIR / "zoomed.png")
        browser.press("[")
        assert text_of("matched") == "Matched: 0.0%"

        browser.press("Escape")
        assert box("shop::cart::sum") == pytest.approx(before, abs=1) and not text_of("matched")
        assert "Runtime.exceptionThrown" not in browser.events
