"""Commands that read more of the history than their memory holds.

The sanitizers' allocator aborts where malloc would fail, so these tests run the plain build.
"""

import os
import subprocess
import time

import pytest
from harness import BUILD
from harness.cgroups import V1

pytestmark = pytest.mark.host_only

PLAIN = BUILD / "cgmeter"
MOUNT = "/sys/fs/cgroup/memory" if "memory" in V1 else "/sys/fs/cgroup"
ANSWER = " units were in trouble."
# Leaves 50,000 inodes of /proc in the cache, about 45 MiB, as an agent that reads it does.
READS_PROC = """
import glob, os, sys, threading
files = [os.dup(0) for _ in range(1000)]
for _ in range(24):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
for path in glob.iglob("/proc/self/task/*/fd*/*"):
    os.path.lexists(path)
print("read", flush=True)
sys.stdin.read()
"""


def made_up_history(directory, containers, minutes, *lifetime):
    """Returns a configuration file that names it."""
    subprocess.run([BUILD / "tests/bench/history_week", "fill", directory / "history",
                    *map(str, (containers, minutes, *lifetime))],
                   check=True, stdout=subprocess.DEVNULL)
    config = directory / "config.yaml"
    config.write_text(f"{{listen: off, history: {{dir: {directory}/history}}}}")
    return config


@pytest.fixture(scope="module")
def busy_node(tmp_path_factory):
    """All of it takes about 30 MiB to read."""
    return made_up_history(tmp_path_factory.mktemp("busy"), 400, 4)


def limited_to(cgroups, mib):
    container = cgroups.container(["memory"])
    container.limit_memory(mib << 20)
    return container


def start_why(container, config):
    """With the container's own cgroup mounted where a runtime mounts it."""
    own = os.path.dirname(container.file("memory", "memory.stat"))
    return container.spawn("unshare", "--mount", "sh", "-c",
                           f'mount --bind {own} {MOUNT} && exec "$@"', "sh",
                           PLAIN, "why", "-c", config, "--since", "1h", stderr=subprocess.PIPE)


def outcome(process):
    output, errors = process.communicate()
    if process.returncode == 0 and ANSWER in output:
        return "answered"
    if process.returncode == 1 and "out of memory: this container may take" in errors:
        return "stopped"
    return f"status {process.returncode}: {errors}"


def test_a_command_stops_short_of_its_containers_memory_limit(cgroups, busy_node):
    small = start_why(limited_to(cgroups, 24), busy_node)
    assert "out of memory: this container may take 24 MiB; ask for a" in small.communicate()[1]
    assert small.returncode == 1
    assert outcome(start_why(limited_to(cgroups, 128), busy_node)) == "answered"


def test_cached_inodes_do_not_count_against_a_command(cgroups, busy_node):
    container = limited_to(cgroups, 72)
    reader = container.spawn("/usr/bin/python3", "-c", READS_PROC)
    assert reader.stdout.readline() == "read\n"
    assert outcome(start_why(container, busy_node)) == "answered"


def test_two_commands_at_once_do_not_reach_the_limit_together(cgroups, busy_node):
    container = limited_to(cgroups, 48)
    assert outcome(start_why(container, busy_node)) == "answered"
    both = [start_why(container, busy_node) for _ in range(2)]
    assert {outcome(process) for process in both} <= {"answered", "stopped"}


def test_the_time_before_is_shortened_aloud_where_it_does_not_fit(tmp_path):
    """Containers last half a minute, so the hour before holds forty times as many as the range."""
    since = f"@{int(time.time()) - 80}"
    config = made_up_history(tmp_path, 20, 62, 30)
    shortened = "cgmeter: warning: the hour before does not fit in memory; comparing with its last"
    seen = set()

    for mib in range(7, 48):
        result = subprocess.run(["prlimit", f"--data={mib << 20}", PLAIN, "why", "-c", config,
                                 "--since", since, "--duration", "1m"],
                                capture_output=True, text=True)
        assert (ANSWER in result.stdout) == (result.returncode == 0), result.stderr
        seen.add((result.returncode, result.stderr.removeprefix(shortened).strip()))
    seen.discard((1, "cgmeter: error: out of memory"))
    assert {(0, ""), (0, "900 s")} <= seen <= {(0, ""), (0, "900 s"), (0, "225 s"), (0, "60 s")}
