"""Records that this machine's kernel cannot make, handed to `cgmeter profile` and to perf alike."""

import os
import struct
import subprocess
import time

from . import preloading
from .cgroups import V1, V2

KERNEL, USER, GUEST_KERNEL, GUEST_USER = 1, 2, 4, 5
CONTEXT_KERNEL, CONTEXT_USER = 2**64 - 128, 2**64 - 512
RECORD_MMAP, RECORD_COMM, RECORD_SAMPLE, RECORD_MMAP2 = 1, 3, 9, 10
FEATURE_CPU_PMU_CAPS, SAMPLE_TYPE_AT, SAMPLE_CGROUP_BIT = 28, 24, 21
UNKNOWN_INDEX, NO_REGISTERS, NO_STACK = 2**64 - 1, 0, 0


def other_machine(**settings):
    """The environment for tests/faults/perf_machine.c."""
    return preloading("perf_machine", **settings)


def _words(*values):
    return struct.pack(f"{len(values)}Q", *values)


def _record(kind, misc, body):
    return struct.pack("IHH", kind, misc, 8 + len(body)) + body


def _padded(text):
    return text.encode() + bytes(8 - len(text.encode()) % 8)


class Records:
    """Samples of a living process, in the layout that cgmeter asks for."""

    def __init__(self, path, cgroup, pid):
        self.path, self.pid, self.data = path, pid, b""
        self.cgroup_id = os.stat(V1.get("perf_event", V2) + cgroup.path).st_ino
        self.time = time.monotonic_ns()
        self.wrapper = ["env", *map("=".join, other_machine(PERF_RECORDS=path).items())]

    def add(self, mode, ip, chain=(), lbr=None, pid=None, tid=None):
        """lbr is the words of the branch stack, which comes in place of a copy of the stack."""
        self.time += 1
        pid = pid or self.pid
        self.data += _record(RECORD_SAMPLE, mode, _words(
            ip, pid | (tid or pid) << 32, self.time, 1, len(chain), *chain,
            *([*lbr, NO_REGISTERS] if lbr else [NO_REGISTERS, NO_STACK]), self.cgroup_id))
        self.path.write_bytes(self.data)

    def _mappings(self):
        task = self.pid | self.pid << 32
        yield _record(RECORD_COMM, USER, _words(task) + _padded("program") + _words(task, 1))
        with open(f"/proc/{self.pid}/maps") as maps:
            for span, rights, offset, _, _, *name in map(str.split, maps):
                start, end = (int(address, 16) for address in span.split("-"))
                if rights == "r-xp" and name[0].startswith("/"):
                    yield _record(RECORD_MMAP2, USER, _words(
                        task, start, end - start, int(offset, 16), 0, 0, 0, 5 | 2 << 32)
                        + _padded(name[0]) + _words(task, 2))

    def perf(self, *arguments, lbr_size=0, guest_text=None):
        """What perf makes of them, given the attributes that cgmeter opened its event with."""
        attr = bytearray(self.path.with_name(self.path.name + ".attr").read_bytes() + _words(0, 0))
        # perf 6.1 crashes on a guest's sample that has a cgroup, so it is to skip that last word.
        attr[SAMPLE_TYPE_AT + SAMPLE_CGROUP_BIT // 8] &= ~(1 << SAMPLE_CGROUP_BIT % 8)
        data = b"".join(self._mappings())
        if guest_text:
            data += _record(RECORD_MMAP, GUEST_KERNEL,
                            _words(0, guest_text, 2**64 - 1 - guest_text, guest_text)
                            + _padded("[guest.kernel.kallsyms]_text") + _words(0, 3))
        data += self.data
        texts = [_padded("branches"), _padded(str(lbr_size))]
        caps = struct.pack("I", 1) + b"".join(struct.pack("I", len(text)) + text for text in texts)
        header_size = 104
        data_at = header_size + len(attr)
        file = self.path.with_name("perf.data")
        file.write_bytes(
            b"PERFILE2" + _words(header_size, len(attr), header_size, len(attr), data_at, len(data),
                                 0, 0, 1 << FEATURE_CPU_PMU_CAPS, 0, 0, 0)
            + attr + data + _words(data_at + len(data) + 16, len(caps)) + caps)
        return subprocess.run(["perf", *map(str, arguments), "-i", file], check=True, text=True,
                              stdout=subprocess.PIPE).stdout


class LbrRing:
    """The CPU's ring in call-stack mode: a call pushes, and a return clears the entry and pops."""

    def __init__(self, size):
        self.entries, self.top = [None] * size, 0

    def call(self, source, target):
        self.top = (self.top + 1) % len(self.entries)
        self.entries[self.top] = (source, target, 0)

    def leave(self):
        self.entries[self.top] = None
        self.top = (self.top - 1) % len(self.entries)

    def read(self, has_index=True):
        """As the kernel does: from the top down to the first empty entry."""
        found = [self.entries[self.top - back] for back in range(len(self.entries))] + [None]
        found = found[:found.index(None)]
        return [len(found), self.top if has_index else UNKNOWN_INDEX, *sum(found, ())]
