"""Runs `cgmeter profile` around workloads, and reads what it writes."""

import collections
import contextlib
import gzip
import signal
import subprocess
from pathlib import Path

from . import CGMETER, PATIENCE, REPO, wait_for
from .agent import environment


def build_leaves(path, *flags):
    """The workload `leaves`, linked dynamically and without frame pointers unless flags say so."""
    subprocess.run(["gcc", "-D_GNU_SOURCE", "-O2", "-fomit-frame-pointer", *flags, "-o", path,
                    REPO / "tests/workloads/leaves.c"], check=True)
    return path


def children_of(pid):
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_bytes().rsplit(b")", 1)[1].split()[1]) == pid:
                found.append(int(stat.parent.name))
    return found


class Recording:
    """Samples while its `with` block runs, and then ends as Ctrl-C would end it."""

    def __init__(self, output, *arguments, frequency=499, wrapper=()):
        self.output = Path(output)
        self.log_file = self.output.with_suffix(".log")
        self.command = [*wrapper, CGMETER, "profile", "--duration", "10m", "--frequency",
                        frequency, "--output", output, *arguments]

    def __enter__(self):
        with self.log_file.open("wb") as log:
            self.process = subprocess.Popen([str(word) for word in self.command], stderr=log,
                                            stdin=subprocess.DEVNULL, env=environment())
        wait_for(lambda: "sampling" in self.log or self.process.poll() is not None, "sampling")
        assert self.process.poll() is None, self.log
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGINT)
        try:
            assert self.process.wait(2 * PATIENCE) == 0, self.log
        finally:
            self.process.kill()

    @property
    def log(self):
        return self.log_file.read_text()

    def parser(self):
        """The child's directory in /proc, once it is in its sandbox."""
        def confined():
            for pid in children_of(self.process.pid):
                with contextlib.suppress(OSError):
                    status = Path(f"/proc/{pid}/status").read_text()
                    if "CapPrm:\t0000000000000000" in status and "Seccomp:\t2" in status:
                        return Path(f"/proc/{pid}")
        return wait_for(confined, "the parser")

    def stacks(self, unit=None):
        """Of folded output: the unit's, without its name; or all, with it."""
        stacks = Stacks()
        for line in self.output.read_text().splitlines():
            stack, count = line.rsplit(" ", 1)
            if unit is None or stack.startswith(f"{unit};"):
                stacks[stack.removeprefix(f"{unit};")] += int(count)
        return stacks


class Stacks(collections.Counter):
    """From "thread;caller;callee" to its value."""

    def having(self, *parts):
        """The sum of those that have each of these runs of whole frames."""
        return sum(value for stack, value in self.items()
                   if all(f";{part};" in f";{stack};" for part in parts))

    def share(self, *parts):
        assert self.total() > 0
        return self.having(*parts) / self.total()


def _varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return value, at


def fields(data):
    """A protobuf message of numbers and strings, as lists by field number."""
    found, at = collections.defaultdict(list), 0
    while at < len(data):
        tag, at = _varint(data, at)
        value, at = _varint(data, at)
        assert tag & 7 in (0, 2)
        if tag & 7 == 2:
            value, at = data[at:at + value], at + value
        found[tag >> 3].append(value)
    return found


def pushed_series(body):
    """The labels and the gzipped pprof of each series in a request to Pyroscope."""
    for series in map(fields, fields(body)[1]):
        labels = [(label[1][0].decode(), label[2][0].decode()) for label in map(fields, series[1])]
        assert len(dict(labels)) == len(labels)
        for sample in map(fields, series[2]):
            yield dict(labels), sample[1][0]


def pprof_texts(raw):
    return {text.decode() for text in fields(gzip.decompress(raw))[6]}
