"""The packages, and an install from a clone: each does the main job away from the checkout."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import REPO, wait_for, workload
from harness.agent import Agent
from harness.cgroups import CgroupTree
from harness.exposition import Metrics
from harness.prometheus import Prometheus

CPUS = [max(os.sched_getaffinity(0))]
# The mounts are made in a namespace that ends with the command.
CHROOT = ('for dir in proc sys dev; do mount --rbind /$dir "$0/$dir"; done && '
          'exec chroot "$0" "$@"')


def run(*command, **options):
    environment = {name: value for name, value in os.environ.items() if "MAKE" not in name}
    return subprocess.check_output([str(word) for word in command], text=True, env=environment,
                                   **options)


def assert_main_job(program, directory, inside=None):
    """program is a command line. It sees the directory as `inside`."""
    with contextlib.ExitStack() as stack:
        cgroups = stack.enter_context(CgroupTree())
        prometheus = stack.enter_context(Prometheus(directory / "prometheus"))
        file = stack.enter_context(tempfile.NamedTemporaryFile(dir="/dev/shm")).name
        agent = Agent(directory, {"push": [prometheus.write_url], "spool": "spool"})
        agent.command = [*program, "run", "-c", Path(inside or directory) / agent.config_file.name]
        stack.callback(agent.stop)
        agent.start()
        web, backup = cgroups.named("web"), cgroups.named("backup")
        backup.spawn(workload("pwriter"), file, 64 << 20, 600, cpus=CPUS)
        web.spawn(workload("pwriter"), file, 1, 600, cpus=CPUS)

        for query in (f'cgmeter_blame_seconds_total{{id="{web.path}", resource="lock", '
                      f'culprit_id="{backup.path}"}}',
                      f'container_perf_events_total{{id="{backup.path}", event="page-faults"}}'):
            wait_for(lambda: prometheus.value(query), lambda: f"{query}; the log:\n{agent.log}")
        assert run(*program, "why", web.path, "--duration", "1s", "--listen", agent.listen
                   ).startswith("web waits for a kernel lock because of neighbour backup.")


def test_lintian_finds_nothing(debs):
    result = subprocess.run(["lintian", "--allow-root", "--no-cfg", "--show-overrides",
                             *debs.values()], capture_output=True, text=True)

    assert (result.returncode, result.stdout) == (0, "")


def test_the_package_needs_only_what_it_depends_on(debs, tmp_path):
    root = tmp_path / "root"
    run("cp", "-a", run(REPO / "tests/package/root.sh", debs["amd64"]).strip(), root)
    inside = ["unshare", "--mount", "sh", "-ec", CHROOT, root]
    shutil.copy(debs["amd64"], root / "tmp/cgmeter.deb")
    try:
        run(*inside, "dpkg", "-i", "/tmp/cgmeter.deb")
        assert run(*inside, "dpkg", "--verify", "cgmeter") == ""
        assert_main_job([*inside, "cgmeter"], root / "tmp/agent", "/tmp/agent")
    finally:
        shutil.rmtree(root)


def test_the_arm64_package_counts_instructions(debs, tmp_path):
    assert run("dpkg-deb", "--field", debs["arm64"], "Architecture") == "arm64\n"
    run("dpkg-deb", "--extract", debs["arm64"], tmp_path)
    (tmp_path / "config").write_text("{counters: {engine: cgroup}, locks: off, sched: off}")
    output = run(REPO / "tests/vm/arm64.sh", "--file", tmp_path / "usr/bin/cgmeter",
                 "--file", tmp_path / "config", "--", """
        mkdir /sys/fs/cgroup/runc-web.scope
        (echo 0 >/sys/fs/cgroup/runc-web.scope/cgroup.procs; while :; do sleep 0.05; done) &
        ./cgmeter stat -c config --listen off --duration 1s --format prometheus""")

    assert Metrics(output).value("container_perf_events_total", container="web",
                                 event="instructions") > 0


@pytest.mark.skipif(not (REPO / ".git").exists(), reason="not a git checkout")
def test_an_install_from_a_clone_outlives_the_clone(tmp_path):
    clone, prefix = tmp_path / "a clone", tmp_path / "prefix"
    run("git", "clone", "--quiet", "--depth=1", REPO.as_uri(), clone)
    # Optimising would double the time of this test.
    run("make", "-C", clone, "-j2", "install", f"PREFIX={prefix}", "CFLAGS=-O0")
    shutil.rmtree(clone)

    assert_main_job(["env", "-C", "/", prefix / "bin/cgmeter"], tmp_path / "agent")
