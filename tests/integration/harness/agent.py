"""Runs the real program."""

import contextlib
import json
import os
import re
import signal
import subprocess
from pathlib import Path

from . import CGMETER, IN_GUEST, PATIENCE, free_port, suspended, wait_for
from .exposition import Metrics
from .http import get

INTERVAL = "1s" if IN_GUEST else "200ms"
# The kinds of wait that share the programs on sleeps.
STALL_KINDS = ("io", "memory", "file_lock", "mutex", "interrupt", "blocked")
WAIT_SOURCES = ("sched", "locks", *STALL_KINDS)
NO_STALLS = dict.fromkeys(STALL_KINDS, False)


def environment(extra=None):
    """Ours, less whatever would point the agent at a server that is not a test's."""
    foreign = ("AWS_", "KUBERNETES_", "OTEL_", "NODE_NAME")
    kept = {name: value for name, value in os.environ.items()
            if not name.startswith(foreign) and not name.lower().endswith("_proxy")}
    return {**kept, **(extra or {})}


def cgmeter(*arguments, wrapper=(), env=None, program=CGMETER, **options):
    """Runs a command to its end and returns the CompletedProcess."""
    command = [*wrapper, program, *arguments]
    return subprocess.run([str(word) for word in command], capture_output=True, text=True,
                          env=environment(env), timeout=5 * PATIENCE, **options)


def _wants_stalls(config):
    """Their programs take seconds to load in a guest, and a test that switches off another kind of
    wait is about something else. Either can still name them."""
    def is_on(section):
        return section.get("enabled", True) if isinstance(section, dict) else section

    return not IN_GUEST and all(is_on(config.get(kind, True)) for kind in ("sched", "locks"))


class Agent:
    """`cgmeter run` with a port, a spool and a short interval of its own.

    config is merged over those defaults; wrapper is a command that execs the agent.
    """

    def __init__(self, directory, config=None, args=(), wrapper=(), env=None, program=CGMETER,
                 host="127.0.0.1"):
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.listen = f"{host}:{self.port}"
        self.config_file = self.directory / "config.json"
        self.log_file = self.directory / "log"
        self.command = [*wrapper, program, "run", "-c", self.config_file, *args]
        self.env = environment(env)
        self.process = None
        self.write_config(config or {})

    def write_config(self, config):
        """Replaces the file as an editor does."""
        defaults = {"interval": INTERVAL, "listen": self.listen, "node": "test-node",
                    "spool": {"dir": str(self.directory / "spool")},
                    **({} if _wants_stalls(config) else NO_STALLS)}
        draft = self.directory / "config.new"
        draft.write_text(json.dumps({**defaults, **config}))
        draft.rename(self.config_file)

    def start(self, wait=True):
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen([str(word) for word in self.command], env=self.env,
                                            stdin=subprocess.DEVNULL, stderr=log)
        if wait:
            wait_for(lambda: self.get("/readyz")[0] == 200, "the agent to be ready")
        return self

    @property
    def log(self):
        return self.log_file.read_text()

    def wait_log(self, text):
        wait_for(lambda: text in self.log, lambda: f"{text!r} in the log:\n{self.log}")

    def get(self, path, method="GET"):
        assert self.process.poll() is None, f"the agent has exited:\n{self.log}"
        return get(self.port, path, method)

    def metrics(self):
        """The last collection."""
        status, text = self.get("/metrics")
        assert status == 200
        return Metrics(text)

    def wait(self, condition, what="the metrics"):
        """The first scrape for which condition(metrics) is true."""
        def scrape():
            metrics = self.metrics()
            return metrics if condition(metrics) else None
        return wait_for(scrape, what)

    def fresh(self):
        """A collection that began after this call."""
        name = "cgmeter_agent_collections_total"
        wanted = self.metrics().value(name) + 2
        return self.wait(lambda metrics: metrics.value(name) >= wanted, "a collection")

    def reload(self, config):
        """Writes a new configuration and waits until the agent has noticed and read it."""
        name = "cgmeter_agent_config_reloads_total"
        before = self.metrics().value(name)
        self.write_config(config)
        return self.wait(lambda metrics: metrics.value(name) > before, "a reload")

    def tracepoints(self):
        """Those that it has a link on, once for each."""
        names = []
        for path in Path(f"/proc/{self.process.pid}/fdinfo").iterdir():
            with contextlib.suppress(FileNotFoundError):
                names += re.findall(r"^tp_name:\s+(\S+)$", path.read_text(), re.MULTILINE)
        return names

    def ask(self, *arguments, **options):
        """Runs another command against this agent."""
        return cgmeter(*arguments, "--listen", self.listen, **options)

    def suspended(self):
        """So that it sees no file of a cgroup that comes and goes meanwhile."""
        return suspended(self.process.pid)

    def stop(self):
        """SIGTERM. A leak or a sanitizer's finding shows in the exit status."""
        if self.process:
            process, self.process = self.process, None
            process.send_signal(signal.SIGTERM)
            try:
                status = process.wait(PATIENCE)
            finally:
                process.kill()
            assert status == 0, f"the agent exited with {status}:\n{self.log}"

    def kill(self):
        process, self.process = self.process, None
        process.kill()
        process.wait()
