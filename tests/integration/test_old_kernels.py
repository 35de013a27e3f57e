"""No 5.10 kernel is at hand, so check at least that the programs ask for nothing newer."""

import json
import re
import struct
import subprocess

import pytest
from harness import BUILD

pytestmark = pytest.mark.host_only

LAST_HELPER = 155  # bpf_redirect_peer
LAST_MAP_TYPE = 28  # BPF_MAP_TYPE_INODE_STORAGE
CALL, ATOMICS, ADD = 0x85, (0xc3, 0xdb), 0


def instructions(program):
    """(opcode, source register, immediate) for each instruction in an ELF object."""
    data = program.read_bytes()
    table, size, count = struct.unpack_from("<Q10xHH", data, 40)
    for header in range(table, table + size * count, size):
        flags, _, start, length = struct.unpack_from("<QQQQ", data, header + 8)
        if flags & 4:
            for opcode, registers, _, value in struct.iter_unpack("<BBhi", data[start:][:length]):
                yield opcode, registers >> 4, value


def map_types(program):
    """A map's type is declared as a pointer to an array of that many elements."""
    dump = subprocess.check_output(["/usr/sbin/bpftool", "-j", "btf", "dump", "file", program])
    types = {entry["id"]: entry for entry in json.loads(dump)["types"]}
    return {types[types[member["type_id"]]["type_id"]]["nr_elems"]
            for entry in types.values() for member in entry.get("members", ())
            if member["name"] == "type" and types[member["type_id"]]["kind"] == "PTR"}


def newer_features(program):
    found = {f"map type {kind}" for kind in map_types(program) if kind > LAST_MAP_TYPE}
    for opcode, source, value in instructions(program):
        if opcode == CALL and source == 0 and value > LAST_HELPER:
            found.add(f"helper {value}")
        elif opcode in ATOMICS and value != ADD:
            found.add("an atomic that returns a value")
    return found


def test_only_the_programs_on_locks_and_sleeps_need_more_than_5_10():
    programs = {re.sub(r"\..*", "", path.name): path for path in BUILD.glob("gen/*.bpf.o")}

    for name in "locks", "stalls":
        assert "an atomic that returns a value" in newer_features(programs.pop(name))
    # bpf_map_lookup_percpu_elem(), which is reached only where the kernel has it.
    assert newer_features(programs.pop("cgroups")) == {"helper 195"}
    # And bpf_get_current_task_btf(), which is reached only on a hybrid host under lockdown.
    assert newer_features(programs.pop("switch")) == {"helper 158", "helper 195"}
    # The cgroup iterator is left out where it does not load.
    del programs["cgroup_stats"]
    # Off-CPU profiles ask for 5.19 before they load it.
    del programs["off_cpu"]
    for name, program in programs.items():
        assert map_types(program) and not newer_features(program), name
