"""What the integration tests and the demo share: paths, waiting, ports."""

import contextlib
import os
import signal
import socket
import time
from pathlib import Path

REPO = Path(__file__).resolve().parents[3]
BUILD = REPO / "build"
CGMETER = REPO / os.environ.get("CGMETER", "build/cgmeter")
IN_GUEST = os.environ.get("CGMETER_GUEST") == "1"
PATIENCE = 120 if IN_GUEST else 40
# Runs a command without the capabilities for BPF.
NO_BPF = ["setpriv", "--bounding-set=-sys_admin,-bpf"]


def workload(name):
    return str(BUILD / "tests/workloads" / name)


def preloading(name, **variables):
    """The environment that loads a library of tests/faults into a sanitized program."""
    return {"LD_PRELOAD": str(BUILD / f"tests/faults/{name}.so"),
            "ASAN_OPTIONS": "verify_asan_link_order=0",
            **{variable: str(value) for variable, value in variables.items()}}


def server_program(name):
    """A server from tests/servers.txt."""
    return str(BUILD / "servers" / name)


def wait_for(condition, what="the condition", timeout=PATIENCE):
    """Polls until condition() is true, and returns its value."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if value:
            return value
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what() if callable(what) else what}")
        time.sleep(0.1 if IN_GUEST else 0.02)


def free_port():
    """One below the range of outgoing connections, which cannot take it before it is used."""
    while True:
        port = 10000 + int.from_bytes(os.urandom(2), "big") % 15000
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port


@contextlib.contextmanager
def suspended(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)
