"""What a process holds, as the kernel tells it. The agent's own figures play no part."""

import contextlib
import ctypes
import os
import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from harness import BUILD, wait_for

from . import MIB

_HASH_MAP_TYPES = {1, 5, 9, 10}  # plain and LRU, each also per CPU
_libbpf = ctypes.CDLL("libbpf.so.1")


@dataclass
class Footprint:
    heap: int  # anonymous resident bytes; pages of files come and go with the page cache
    resident: int
    descriptors: int  # without the history's own, see _history_descriptors()
    watches: int
    threads: int
    maps: int
    map_bytes: int
    map_entries: int

    def __str__(self):
        return (f"heap {self.heap / MIB:.1f} MiB, RSS {self.resident / MIB:.1f} MiB, "
                f"{self.descriptors} descriptors, {self.watches} inotify watches, "
                f"{self.threads} threads, {self.maps} BPF maps of {self.map_bytes / MIB:.1f} MiB "
                f"with {self.map_entries} entries")


def _fields(text):
    pairs = (line.partition(":") for line in text.splitlines())
    return {name: rest.split()[0] for name, _, rest in pairs if rest.strip()}


def _count_entries(info):
    fd = _libbpf.bpf_map_get_fd_by_id(int(info["map_id"]))
    if fd < 0:
        return 0
    key, previous, seen = ctypes.create_string_buffer(int(info["key_size"])), None, set()
    # The walk starts over when its key is deleted, hence the set.
    for _ in range(2 * int(info["max_entries"])):
        if _libbpf.bpf_map_get_next_key(fd, previous, key) != 0:
            break
        previous = key.raw
        seen.add(previous)
    os.close(fd)
    return len(seen)


def _history_descriptors(targets):
    """The history opens a resolution's file, with SQLite's two beside it, when the first frame for
    that is due, and may start a new one at any time. A second of any of these twelve is a leak."""
    matches = (re.search(r"/(1s|10s|1m|1h)-\d+-\d+\.db(|-wal|-shm)$", each) for each in targets)
    return len({match.groups() for match in matches if match})


def _read(pid):
    status = _fields(Path(f"/proc/{pid}/status").read_text())
    infos, targets = [], []
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            target = os.readlink(f"/proc/{pid}/fd/{path.name}")
            infos.append(path.read_text())
            targets.append(target)
    maps = {info["map_id"]: info for info in map(_fields, infos) if "map_type" in info}.values()
    return (int(status["RssAnon"]) * 1024, int(status["VmRSS"]) * 1024,
            len(infos) - _history_descriptors(targets),
            sum(info.count("inotify wd:") for info in infos), int(status["Threads"]), len(maps),
            sum(int(info["memlock"]) for info in maps),
            sum(_count_entries(info) for info in maps if int(info["map_type"]) in _HASH_MAP_TYPES))


def footprint(agent, readings=5):
    """The least of a few readings, so that a file that is open for a moment does not count."""
    return Footprint(*map(min, zip(*(_read(agent.process.pid) for _ in range(readings)))))


class HeapGauge:
    """Give `env` to an agent that is built without sanitizers."""

    def __init__(self, directory):
        self.pipe = directory / "heap-use"
        self.env = {"LD_PRELOAD": str(BUILD / "tests/faults/heap_use.so"),
                    "HEAP_USE": str(self.pipe),
                    # Freed blocks in a thread's cache would count as allocated.
                    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}

    def allocated(self):
        """Bytes that have not been freed."""
        wait_for(self.pipe.exists, "the gauge")
        return int(self.pipe.read_text())


def growth(values, part):
    """By how much all of the last `part` values lie above all of the first."""
    return min(values[-part:]) - max(values[:part])


def steady_growth(values, part):
    """The same without the largest step. A table keeps its largest size, and may reach that late:
    it depends on how many units happen to meet in one frame. A leak takes many steps."""
    between = values[part - 1:len(values) - part + 1]
    return growth(values, part) - max(after - before for before, after in pairwise(between))


def peak_resident(agent):
    return int(_fields(Path(f"/proc/{agent.process.pid}/status").read_text())["VmHWM"]) * 1024


def cpu_seconds(agent):
    fields = Path(f"/proc/{agent.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
