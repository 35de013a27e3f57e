"""The throughput that real programs lose to the agent with its default settings. Needs root.

Each run without the agent is paired with one with it, and with one with empty programs in its
place. It comes between the two, whose order alternates. The interval is the 95% confidence interval
of the pairs' mean loss.
"""

import argparse
import contextlib
import glob
import json
import math
import re
import shutil
import signal
import statistics
import subprocess
import tempfile
from pathlib import Path

import empty_programs
from harness import PATIENCE, free_port, wait_for
from harness.agent import Agent
from harness.cgroups import CgroupTree

HOST = "127.0.0.1"
NOBODY = 65534
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
SECONDS = 2
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def output_of(unit, *command):
    process = unit.spawn(*command, cpus=[1], stderr=subprocess.STDOUT)
    text = process.communicate()[0]
    assert process.returncode == 0, text
    return text


@contextlib.contextmanager
def redis(tree, directory):
    port, client = free_port(), tree.container()
    server = tree.container().spawn("redis-server", "--bind", HOST, "--port", port, "--dir",
                                    directory, "--save", "", cpus=[0], **QUIET)
    ping = ["redis-cli", "-h", HOST, "-p", str(port), "ping"]
    wait_for(lambda: subprocess.run(ping, **QUIET).returncode == 0, "Redis")
    yield lambda: float(re.search(r'"SET","([\d.]+)"', output_of(
        client, "redis-benchmark", "-h", HOST, "-p", port, "-t", "set", "-n", 100_000 * SECONDS,
        "--csv"))[1])
    server.kill()


@contextlib.contextmanager
def postgres(tree, directory):
    programs = Path(max(glob.glob("/usr/lib/postgresql/*/bin")))
    data, port, client = Path(directory, "data"), free_port(), tree.container()
    shutil.chown(directory, NOBODY, NOBODY)
    subprocess.run([*AS_NOBODY, programs / "initdb", "--no-sync", "--no-locale", "-U", "postgres",
                    data], cwd="/", check=True, **QUIET)
    server = tree.container().spawn(*AS_NOBODY, programs / "postgres", "-D", data, "-p", port, "-h",
                                    HOST, "-k", "", "-c", "dynamic_shared_memory_type=mmap",
                                    cpus=[0], cwd="/", **QUIET)
    pgbench = [programs / "pgbench", "-h", HOST, "-p", str(port), "-U", "postgres", "postgres"]
    try:
        wait_for(lambda: subprocess.run([*pgbench, "-i"], **QUIET).returncode == 0, "PostgreSQL")
        yield lambda: float(re.search(r"tps = ([\d.]+)", output_of(
            client, *pgbench, "-n", "--select-only", "--client", 4, "-T", SECONDS))[1])
    finally:
        # SIGKILL would leave its System V segment behind.
        server.send_signal(signal.SIGQUIT)
        server.wait(PATIENCE)


@contextlib.contextmanager
def fio(tree, directory):
    unit = tree.container()
    yield lambda: json.loads(output_of(
        unit, "fio", "--name=reads", f"--directory={directory}", "--size=64m", "--rw=randread",
        "--bs=4k", "--direct=1", "--time_based", f"--runtime={SECONDS}",
        "--output-format=json"))["jobs"][0]["read"]["iops"]


def watched(run):
    with tempfile.TemporaryDirectory() as directory:
        agent = Agent(directory, {"interval": "10s"}).start()
        try:
            # The agent finishes its start meanwhile, and its CPU budgets take effect.
            run()
            return run()
        finally:
            agent.stop()


def with_empty_programs(run):
    with empty_programs.attached():
        return run()


def run_round(run, number):
    """The rates alone, with the agent and with empty programs."""
    if number % 2:
        with_agent, alone, floor = watched(run), run(), with_empty_programs(run)
    else:
        floor, alone, with_agent = with_empty_programs(run), run(), watched(run)
    return alone, with_agent, floor


def loss(rates, alone):
    losses = [100 * (1 - rate / whole) for rate, whole in zip(rates, alone)]
    # The first terms of the expansion of Student's t, which are enough from five pairs on.
    quantile = 1.96 + 2.4 / (len(losses) - 1) + 3 / (len(losses) - 1) ** 2
    margin = quantile * statistics.stdev(losses) / math.sqrt(len(losses))
    return f"{statistics.mean(losses):.1f}% ± {margin:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=30)
    options = parser.parse_args()
    for name, program in ("redis-benchmark", redis), ("pgbench", postgres), ("4 KiB fio", fio):
        with tempfile.TemporaryDirectory(prefix="cgmeter-", dir="/var/tmp") as directory, \
                CgroupTree() as tree, program(tree, directory) as run:
            run()
            alone, with_agent, floor = zip(*(run_round(run, number)
                                             for number in range(options.pairs)))
        print(f"{name:<16}{statistics.median(alone):>8.0f} a second, loses "
              f"{loss(with_agent, alone)}, and to empty programs {loss(floor, alone)}", flush=True)


if __name__ == "__main__":
    main()
