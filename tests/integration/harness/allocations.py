"""Counts the allocations of an agent that is built without sanitizers."""

import struct
from collections import namedtuple
from pathlib import Path

from . import BUILD

Counts = namedtuple("Counts", "collecting own libraries")


class Allocations:
    """Give `env` to the agent. tests/faults/count_allocations.c says what the counts are."""

    def __init__(self, directory):
        self.file = Path(directory) / "allocations"
        self.env = {"LD_PRELOAD": str(BUILD / "tests/faults/count_allocations.so"),
                    "ALLOCATIONS": str(self.file)}

    def read(self, since=Counts(0, 0, 0)):
        now = struct.unpack("3Q", self.file.read_bytes())
        return Counts(*(count - before for count, before in zip(now, since)))
