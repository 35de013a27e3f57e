"""A network of the test's own, in which a client can come from another address than the agent's."""

import contextlib
import ctypes
import fcntl
import socket
import struct

from . import workload

CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS, SIOCSIFADDR, IFF_UP = 0x8914, 0x8916, 1
# With it on the loopback device, every address of 192.0.2.0/24 is local.
AGENT_ADDRESS = "192.0.2.1"


@contextlib.contextmanager
def private_network():
    """Moves this thread, and what it starts, into a new network namespace."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as outer:
        assert libc.unshare(CLONE_NEWNET) == 0
        try:
            with socket.socket() as control:
                fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
                fcntl.ioctl(control, SIOCSIFADDR, struct.pack(
                    "16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(AGENT_ADDRESS)))
            yield
        finally:
            assert libc.setns(outer.fileno(), CLONE_NEWNET) == 0


def start_talker(cgroup, wrapper=()):
    """A process in a network namespace of its own."""
    talker = cgroup.spawn(*wrapper, workload("talker"))
    assert talker.stdout.readline()
    return talker


def talk(talker, packets):
    """Each has 1000 bytes, and is both sent and received on eth0."""
    print(packets, file=talker.stdin, flush=True)
    assert talker.stdout.readline()
