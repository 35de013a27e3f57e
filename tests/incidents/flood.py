"""A UDP flood between network namespaces that are joined to each other and to nothing else."""

import contextlib
import ctypes
import os

from disks import run
from harness import IN_GUEST
from harness.network import CLONE_NEWNET
from stage import BOUNDED_SECONDS, OTHER_CPU, PROGRAMS, PYTHON, VICTIM_CPU

# The receiver and its neighbour on one link; the router and the sender on another.
IPV4 = "198.51.100.1", "198.51.100.2", "203.0.113.1", "203.0.113.2"
IPV6 = "2001:db8:1::1", "2001:db8:1::2", "2001:db8:2::1", "2001:db8:2::2"
UDP = [*PYTHON, PROGRAMS / "udp.py"]
# Datagrams, and the seconds between such bursts. An emulated CPU needs a pause in which ksoftirqd
# can go back to sleep: while it is awake, Linux 6.1 hands it every softirq, which makes a CPU wait.
# A shorter burst would be small beside the untimed interrupt that starts it.
BURSTS = (24, 0.015) if IN_GUEST else (64, 0.001)
LIBC = ctypes.CDLL(None)


@contextlib.contextmanager
def inside(namespace=None):
    """Moves this thread, and what it starts, into a namespace: by default a new one."""
    with open("/proc/thread-self/ns/net") as outer:
        if (LIBC.setns(namespace.fileno(), CLONE_NEWNET) if namespace
                else LIBC.unshare(CLONE_NEWNET)):
            raise OSError("cannot enter a network namespace")
        try:
            yield
        finally:
            if LIBC.setns(outer.fileno(), CLONE_NEWNET):
                raise SystemExit("cannot leave a network namespace")


def _namespace(stage):
    with inside():
        return stage.devices.enter_context(open("/proc/thread-self/ns/net"))


def _bring_up(address, device="eth0"):
    # A router finds no neighbour while its link-local address is checked for duplicates.
    if ":" in address:
        run("sh", "-c", f"echo 0 >/proc/sys/net/ipv6/conf/{device}/accept_dad")
    run("ip", "address", "add", f"{address}/{64 if ':' in address else 24}", "dev", device)
    run("ip", "link", "set", device, "up")


def _link_to(namespace, device="eth0"):
    """At the far end it is eth0."""
    one_queue = ["numrxqueues", 1, "numtxqueues", 1]
    run("ip", "link", "add", device, *one_queue, "type", "veth", "peer", "name", "eth0",
        *one_queue, "netns", f"/proc/{os.getpid()}/fd/{namespace.fileno()}")


def _steer_to(cpu):
    mask = f"{1 << cpu % 32:x}" + ",00000000" * (cpu // 32)
    run("unshare", "--mount", "sh", "-c",
        f"mount -t sysfs sysfs /sys && echo {mask} >/sys/class/net/eth0/queues/rx-0/rps_cpus")


def start(stage):
    """The packets are received on the victim's CPU. Returns the containers at the two ends."""
    target, source = IPV4[:2]
    receiving, sending = _namespace(stage), _namespace(stage)
    receiver, sender = stage.container("receiver"), stage.container("sender")
    with inside(receiving):
        _link_to(sending)
        _bring_up(target)
        _steer_to(VICTIM_CPU)
        stage.start_ready(receiver, *UDP, "receive", target, cpu=OTHER_CPU)
    with inside(sending):
        _bring_up(source)
        stage.start_ready(sender, *UDP, "send", target, *BURSTS, cpu=OTHER_CPU)
    return receiver, sender


def start_routed(stage, sender=None, addresses=IPV4):
    """A namespace stands in for the node's. Returns the container that receives the packets.

    They come from the given container, and are steered after the routing. Or a sender in no
    container stands in for the outside.
    """
    target, near_router, far_router, source = addresses
    receiving, routing, sending = (_namespace(stage) for _ in range(3))
    receiver = stage.container("receiver")
    with inside(routing):
        _link_to(sending)
        _link_to(receiving, "pod0")
        _bring_up(far_router)
        _bring_up(near_router, "pod0")
        if not sender:
            _steer_to(VICTIM_CPU)
        switch = "ipv6/conf/all/forwarding" if ":" in target else "ipv4/ip_forward"
        run("sh", "-c", f"echo 1 >/proc/sys/net/{switch}")
    with inside(receiving):
        _bring_up(target)
        run("ip", "route", "add", "default", "via", near_router)
        if sender:
            _steer_to(VICTIM_CPU)
        stage.start_ready(receiver, "unshare", "--pid", "--kill-child", *UDP, "receive", target,
                          cpu=OTHER_CPU)
    with inside(sending):
        _bring_up(source)
        run("ip", "route", "add", "default", "via", far_router)
        send = [*UDP, "send", target, *BURSTS]
        if sender:
            stage.start_ready(sender, "unshare", "--pid", "--kill-child", *send, cpu=OTHER_CPU)
        else:
            stage.start_in_root("nice", "-n", -20, *send, BOUNDED_SECONDS)
    return receiver
