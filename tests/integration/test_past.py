"""--since, --until, `record` and --input, and the frames' way from the agent to the commands."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import time
from datetime import datetime, timezone

import pytest
from harness import CGMETER, PATIENCE, REPO, wait_for, workload
from harness.agent import cgmeter, environment
from harness.exposition import Metrics
from harness.locks import held_file, small_writer
from harness.past import Rivals, epoch, kept_until, measuring, parsed, quiet_moment
from harness.remote_write import decode

pytestmark = pytest.mark.host_only

USAGE_ONLY = {"counters": False, "locks": False, "sched": False}
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
JSON = "--format", "json"
EVERYTHING = "/snapshot/history?until=9000000000000"
TIME = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"


def contend(rivals):
    """The victim waits for the hog's CPU, and for its lock."""
    rivals.fight(1.5)
    with held_file(rivals.hog, 8 << 20) as path:
        small_writer(rivals.victim, path, 0.5).communicate()
    rivals.victim.run(workload("lockstorm"), "pipe", 4, 0.2)


def increases(document):
    """The counters of `stat --format json`."""
    [unit] = document["units"]
    return {(metric["name"], *sorted(metric["labels"].items())): metric["value"]
            for metric in unit["metrics"] if metric["name"].endswith("_total") and metric["value"]
            and "pressure" not in metric["name"]}


def causes(document):
    return {(cause["resource"], cause["cause"], cause.get("culprit_id")): cause["seconds"]
            for cause in document["causes"]}


def lock_rows(document):
    return {(row["type"], figure): row[figure] for row in document["rows"]
            for figure in ("contended", "total_wait_seconds", "max_wait_seconds")}


def test_live_history_and_recording_agree(cgroups, start_agent, tmp_path, public):
    """The units are idle at both ends, where a live measurement cuts the history's seconds."""
    rivals, agent = Rivals(cgroups), start_agent({"locks": {"cpu_budget": 0}})
    commands = {"why": (), "stat": (), "locks": ("--by", "type")}
    commands = {name: (name, rivals.victim.path, *JSON, *more) for name, more in commands.items()}
    since = quiet_moment(agent)
    with contextlib.ExitStack() as stack:
        running = {name: stack.enter_context(measuring(agent, tmp_path, *command))
                   for name, command in commands.items()}
        contend(rivals)
        until = quiet_moment(agent)
    quiet_moment(agent)
    span = "--since", epoch(since), "--until", epoch(until)
    file, program = public / "incident.cgm", shutil.copy(CGMETER, public)
    assert agent.ask("record", "--since", "1h", "--output", file).returncode == 0
    assert file.stat().st_mode & 0o777 == 0o600
    file.chmod(0o444)

    live = {name: parsed(result) for name, result in running.items()}
    past = {name: parsed(agent.ask(*command, *span)) for name, command in commands.items()}
    agent.stop()
    from_files = {name: parsed(cgmeter(*command, *span, "-c", agent.config_file))
                  for name, command in commands.items()}
    recorded = {name: parsed(cgmeter(*command, *span, "--input", file, program=program,
                                     wrapper=["unshare", "--net", *NOBODY]))
                for name, command in commands.items()}

    assert recorded["why"]["summary"] == past["why"]["summary"]
    for answers in live, from_files, recorded:
        assert answers["why"]["verdict"]["culprit"] == past["why"]["verdict"]["culprit"] == "hog"
        for name, figures in ("why", causes), ("stat", increases), ("locks", lock_rows):
            assert len(figures(past[name])) > 1
            assert figures(answers[name]) == pytest.approx(figures(past[name]), abs=1e-6), name


def pushed_increases(receiver, before, after):
    """Each series' labels and growth in each collection between those two scrapes.

    Two scrapes alone miss the series of a culprit that led for a while and then ended.
    """
    counter = "cgmeter_agent_collections_total"

    def read():
        points = [point for request in receiver.accepted() for point in decode(request.body)]
        times = {point.value: point.time_ms for point in points
                 if point.labels["__name__"] == counter}
        return after.value(counter) + 1 in times and (points, times)

    points, times = wait_for(read, "the pushes")
    last, found = {}, []
    for point in sorted(points, key=lambda point: point.time_ms):
        key, value = frozenset(point.labels.items()), 0 if point.is_stale else point.value
        if (not point.is_stale and
                times[before.value(counter)] < point.time_ms <= times[after.value(counter)]):
            found.append((key, value - last.get(key, 0)))
        last[key] = value
    return found


def test_recorded_frames_add_up_to_the_exported_increase(cgroups, receiver, start_agent, tmp_path):
    rivals = Rivals(cgroups)
    agent = start_agent({"locks": {"cpu_budget": 0}, "push": [receiver.url]})
    file, before = tmp_path / "live.cgm", agent.fresh()
    with measuring(agent, tmp_path, "record", "--output", file) as result:
        contend(rivals)
        # A process that has been reaped may still wait for its last turn on the CPU.
        quiet_moment(agent)
        after = agent.fresh()
    assert result.returncode == 0 and re.search(f"recorded {TIME} to ", result.stderr)

    recorded = Metrics(cgmeter("stat", "--input", file, "--format", "prometheus").stdout)
    pushed = pushed_increases(receiver, before, after)
    for name, labels in (("cgmeter_cpu_seconds_total", {}),
                         ("cgmeter_lock_wait_seconds_total", {}),
                         ("cgmeter_lock_contentions_total", {}),
                         ("cgmeter_blame_seconds_total", {"resource": "cpu"}),
                         ("cgmeter_blame_seconds_total", {"culprit_id": rivals.hog.path}),
                         ("container_perf_events_total", {"event": "context-switches"})):
        labels["id"] = rivals.victim.path
        increase = sum(grown for key, grown in pushed
                       if key >= {("__name__", name), *labels.items()})
        assert increase > 0.01, (name, labels)
        assert recorded.total(name, **labels) == pytest.approx(increase, abs=1e-6), (name, labels)


def gap_in(result):
    document = parsed(result)
    assert "Nothing is wrong" not in document["summary"]
    [seconds] = [spot["seconds"] for spot in document["unmeasured"] if spot["reason"] == "gap"]
    return seconds


def test_a_restart_is_a_gap_both_live_and_in_the_history(cgroups, start_agent, tmp_path):
    cgroups.named("calm").spawn("sleep", "1h")
    agent = start_agent()
    since = quiet_moment(agent)
    with measuring(agent, tmp_path, "why", "calm", *JSON) as live:
        quiet_moment(agent)
        agent.stop()
        stopped = time.time()
        wait_for(lambda: "is a gap" in live.log.read_text() and time.time() > stopped + 1)
        started = time.time()
        agent.start()
        until = quiet_moment(agent)
    past = agent.ask("why", "calm", *JSON, "--since", epoch(since), "--until", epoch(until))

    assert started - stopped <= gap_in(past) < until - since - 2
    assert gap_in(past) - 0.01 <= gap_in(live)
    inside = agent.ask("why", "calm", "--since", epoch(stopped), "--until", epoch(started))
    assert inside.returncode == 1 and "that is a gap" in inside.stderr


def test_an_agent_that_does_not_come_back_leaves_what_was_measured(cgroups, start_agent, tmp_path):
    cgroups.named("calm").spawn("sleep", "1h")
    agent = start_agent({"interval": "1h"})
    with measuring(agent, tmp_path, "why", "calm", *JSON) as live:
        quiet_moment(agent)
        quiet_moment(agent)
        agent.kill()
        wait_for(lambda: "is a gap" in live.log.read_text())
    assert gap_in(live) > 0 and parsed(live)["duration_seconds"] > 0


def test_ranges_that_the_history_lacks(start_agent, public):
    agent = start_agent(USAGE_ONLY)
    quiet_moment(agent)
    covers = f"the history, which covers {TIME} to .* UTC\n"

    for since in "2001-02-03 04:05", "2101-02-03 04:05":
        result = agent.ask("stat", "--since", since, "--duration", "1m", env={"TZ": "UTC"})
        assert (result.returncode, result.stdout) == (1, "")
        assert re.search(f"{since}:00 to 04:06:00 UTC is outside {covers}", result.stderr)
    partly = agent.ask("stat", "--since", "1d", "--timezone", "UTC")
    assert partly.returncode == 0 and re.search(f"is partly outside {covers}", partly.stderr)
    assert agent.ask("stat", "--since", epoch(kept_until(agent) - 0.9)).stderr == ""

    agent.reload({**USAGE_ONLY, "history": False})
    assert "keeps no history; see history.enabled" in agent.ask("stat", "--since", "1m").stderr
    agent.write_config(USAGE_ONLY)
    agent.stop()
    private = cgmeter("stat", "--since", "1m", "-c", shutil.copy(agent.config_file, public),
                      program=shutil.copy(CGMETER, public), wrapper=NOBODY)
    assert private.returncode == 1
    assert re.search(f"no agent answers at {agent.listen}.*Permission denied.*sudo", private.stderr)


def test_a_recording_without_an_agent_through_a_pipe(cgroups, tmp_path):
    cgroups.named("busy").spawn(workload("burn"), "-b", 1000, "-i", 10_000)
    file, cut = tmp_path / "a b.cgm", tmp_path / "cut.cgm"
    file.write_bytes(subprocess.check_output([CGMETER, "record", "--listen", "off", "--duration",
                                              "3s", "--output", "-"], env=environment()))

    def seconds(path, *arguments):
        result = cgmeter("stat", "busy", "--input", path, *JSON, *arguments)
        return parsed(result)["duration_seconds"]

    assert seconds(file) >= 3
    to_null = "record", "--input", file, "--output", "/dev/null"
    refused = cgmeter(*to_null, env={"TMPDIR": "/nonexistent"})
    assert refused.returncode == 1 and "in /nonexistent: No such file" in refused.stderr
    assert cgmeter(*to_null, env={"TMPDIR": str(tmp_path)}).returncode == 0
    assert cgmeter("record", "--input", file, "--since", "2s", "--output", cut).returncode == 0
    assert seconds(cut) == seconds(file, "--since", "2s") == seconds(file, "--duration", "2s")
    assert 0 < seconds(cut) < seconds(file)
    failed = cgmeter("record", "--input", file, "--until", "1h", "--output", cut)
    assert failed.returncode == 1 and f"is outside {file}, which covers" in failed.stderr
    assert sorted(tmp_path.iterdir()) == [file, cut] and seconds(cut) > 0


@pytest.mark.parametrize("arguments, status, words", [
    (["why", "--since", "3"], 2, '--since: "3" can be read two ways'),
    (["stat", "--since", "2026-10-25 02:30", "--timezone", "Europe/Berlin"], 2, "+0200 or 2026"),
    (["locks", "--until", "10m"], 2, "--until needs --since or --duration"),
    (["stat", "--since", "1h", "--until", "2h"], 2, "is not after --since"),
    (["stat", "--since", "2h", "--until", "1h", "--duration", "1s"], 2, "two of them at most"),
    (["stat", "--timezone", "Mars/Olympus"], 2, 'does not know the time zone "Mars/Olympus"'),
    (["stat", "--input", "/nonexistent"], 1, "/nonexistent: No such file"),
    (["stat", "--input", REPO / "LICENSE"], 1, "LICENSE"),
    (["record", "--duration", "1s"], 2, "record needs --output"),
    (["record", "--output", "-"], 2, "record needs --since"),
    (["record", "--duration", "1h", "--output", "/nonexistent/file"], 1, "cannot write"),
])
def test_mistakes_are_named(arguments, status, words):
    result = cgmeter(*arguments, "--listen", "off")
    assert (result.returncode, result.stdout) == (status, "")
    assert words in result.stderr


@pytest.mark.parametrize("zone, time_text, instant", [
    ("Europe/Berlin", "2025-07-01 03:00", "2025-07-01 01:00"),
    ("Europe/Berlin", "2025-01-01 03:00", "2025-01-01 02:00"),
    ("America/Sao_Paulo", "2025-01-01 03:00", "2025-01-01 06:00"),
    (":/usr/share/zoneinfo/Asia/Kolkata", "2025-01-01 03:00", "2024-12-31 21:30"),
    ("EST5EDT,M3.2.0,M11.1.0/2", "2025-07-01 03:00", "2025-07-01 07:00"),
    ("", "2025-07-01 03:00", "2025-07-01 03:00"),
])
def test_the_kubectl_plugin_passes_the_local_zone_on(zone, time_text, instant, tmp_path):
    """This kubectl runs the command as the image would: without TZ and without a tz database."""
    kubectl = tmp_path / "kubectl"
    kubectl.write_text(f"""#!/bin/bash
        [ "$1" = exec ] || exec echo some name
        while [ "$1" != -- ]; do shift; done
        exec env -u TZ TZDIR=/nonexistent "{CGMETER}" "$3" "${{@:6}}" """)
    kubectl.chmod(0o755)
    same = datetime.fromisoformat(instant).replace(tzinfo=timezone.utc).timestamp()
    result = cgmeter("why", "--node", "a", "--since", time_text, "--until", epoch(same),
                     program=REPO / "deploy/kubectl-cgmeter",
                     env={"TZ": zone, "PATH": f"{tmp_path}:{os.defpath}"})

    assert re.search(rf"--until \(({time_text}:00 \S+)\) is not after --since \(\1\)",
                     result.stderr)


class TestOpenAnswers:
    @staticmethod
    def ask(agent, path):
        client = socket.socket()
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        client.settimeout(PATIENCE)
        client.connect(("127.0.0.1", agent.port))
        client.sendall(f"GET {path} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
        return client

    def test_stalled_queries_are_bounded_and_hold_nothing_up(self, cgroups, start_agent):
        for _ in range(300):
            cgroups.container()
        agent = start_agent(USAGE_ONLY)
        wait_for(lambda: len(agent.get(EVERYTHING)[1]) > 600_000, "more than the buffers hold")
        with contextlib.ExitStack() as stack:
            statuses = [stack.enter_context(self.ask(agent, EVERYTHING)).recv(12)[-3:]
                        for _ in range(20)]
            assert statuses == [b"200"] * 16 + [b"503"] * 4
            assert "is busy with 16 other queries" in agent.ask("stat", "--since", "1m").stderr
            assert agent.get("/healthz")[0] == 200 and agent.fresh()
            assert agent.ask("stat", "--duration", "100ms").returncode == 0

        # Most of those were suspended in the queue, where only their hang-up tells of their end.
        with contextlib.ExitStack() as stack:
            wait_for(lambda: agent.ask("stat", "--since", "1m").returncode == 0, "room")
            for _ in range(10):
                stack.enter_context(self.ask(agent, EVERYTHING)).recv(12)
            agent.stop()

    def test_a_flood_of_readings_makes_way_and_the_agent_stops_cleanly(self, start_agent):
        agent = start_agent(USAGE_ONLY)
        with contextlib.ExitStack() as stack:
            for _ in range(600):
                stack.enter_context(self.ask(agent, "/snapshot"))
            assert agent.get("/healthz")[0] == 200
            assert agent.get("/snapshot")[1].endswith("end\n")
            stack.enter_context(self.ask(agent, "/snapshot")).recv(12)
            agent.stop()

    def test_wrong_arguments(self, start_agent):
        agent = start_agent(USAGE_ONLY)
        paths = "?after=x", "?read=", "/history?since=-1", "/history?step=1e3", "/1"

        assert [agent.get("/snapshot" + path)[0] for path in paths] == [400, 400, 400, 400, 404]
        assert agent.get(EVERYTHING, "HEAD") == agent.get("/snapshot", "HEAD") == (200, "")

    def test_a_proxy_is_not_used(self, start_agent):
        result = start_agent(USAGE_ONLY).ask("stat", "--duration", "1ms",
                                             env={"http_proxy": "http://127.0.0.1:1"})
        assert (result.returncode, result.stderr) == (0, "")
