"""BPF programs that do nothing, one on each tracepoint that the agent uses.

What they cost is the kernel's call of a program, which no tuning of the programs can save.
"""

import contextlib
import ctypes
import functools
import os
import struct
import tempfile

from harness.agent import Agent

BPF_PROG_LOAD, BPF_RAW_TRACEPOINT_OPEN = 5, 17
BPF_PROG_TYPE_RAW_TRACEPOINT = 17
RETURN_ZERO = bytes.fromhex("b700000000000000" "9500000000000000")


def bpf(command, attributes):
    number = {"x86_64": 321, "aarch64": 280}[os.uname().machine]
    fd = ctypes.CDLL(None, use_errno=True).syscall(number, command, attributes, len(attributes))
    assert fd >= 0, os.strerror(ctypes.get_errno())
    return fd


@functools.cache
def tracepoints():
    """Those of an agent with the default settings, once for each of its links."""
    with tempfile.TemporaryDirectory() as directory:
        agent = Agent(directory, {"interval": "10s"}).start()
        try:
            names = [name.encode() for name in agent.tracepoints()]
        finally:
            agent.stop()
    assert b"sched_switch" in names
    return names


@contextlib.contextmanager
def attached():
    code, licence = ctypes.create_string_buffer(RETURN_ZERO), ctypes.create_string_buffer(b"GPL")
    with contextlib.ExitStack() as stack:
        for name in map(ctypes.create_string_buffer, tracepoints()):
            program = bpf(BPF_PROG_LOAD, struct.pack(
                "IIQQ", BPF_PROG_TYPE_RAW_TRACEPOINT, len(RETURN_ZERO) // 8,
                ctypes.addressof(code), ctypes.addressof(licence)))
            stack.callback(os.close, program)
            stack.callback(os.close, bpf(BPF_RAW_TRACEPOINT_OPEN,
                                         struct.pack("QI", ctypes.addressof(name), program)))
        yield
