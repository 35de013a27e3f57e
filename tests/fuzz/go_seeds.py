"""go_seeds.py DIRECTORY: writes tiny programs with Go's tables. Real ones are too large to fuzz."""

import struct
import sys
from pathlib import Path

TEXT = 0x1000
NAMES = b"main.work\0main.inlined\0runtime.systemstack_switch\0runtime.mcall\0c_function\0"
FILES = b"work.go\0inlined.go\0"
# Where each map starts. A map is pairs of a zigzag change and a length, and ends with 0.
FRAME, FILE, LINE, INLINE = 1, 8, 13, 18
PC_VALUES = bytes([0, 2, 4, 48, 20, 47, 1, 0, 2, 12, 2, 13, 0, 20, 12, 6, 13, 0, 0, 12, 2, 13, 0])


def functions(is_old):
    index, records = b"", b""
    names = [b"main.work", b"runtime.systemstack_switch", b"runtime.mcall", b"c_function"]
    for number, name in enumerate(names):
        index += struct.pack("II", 32 * number, 8 * len(names) + 8 + len(records))
        records += struct.pack("9I", 32 * number, NAMES.index(name), 0, 0,
                               FRAME * (name != b"c_function"), FILE, LINE, 3, 0)
        records += bytes(0 if is_old else 4) + bytes([0, number, 0, 4])
        records += struct.pack("3I4i", 0, 0, INLINE, -1, -1, -1, 0)
    return index + struct.pack("II", 32 * len(names), 0) + records


def program(is_old, is_relocated):
    dynamic, module, relocations = 176, 224, 224 + 384
    table = relocations + (24 * 8 if is_relocated else 0)
    parts = [NAMES, struct.pack("II", 0, 8), FILES, PC_VALUES, functions(is_old)]
    starts = [72 + sum(map(len, parts[:i])) for i in range(len(parts) + 1)]
    words = [0] * 48
    words[0], words[21], words[22] = table, TEXT + 128, TEXT
    for i, part in enumerate(parts):
        length = len(part) // (4 if i == 1 else 1)
        words[1 + 3 * i:4 + 3 * i] = table + starts[i], length, length
    words[38 if is_old else 40] = table + starts[-1]
    pointers = [0, 1, 4, 7, 10, 13, 21, 22] if is_relocated else []
    entries = b"".join(struct.pack("3Q", module + 8 * i, 8, words[i]) for i in pointers)
    body = struct.pack("6Q", 7, relocations, 8, len(entries), 0, 0)
    body += struct.pack("48Q", *(0 if i in pointers else word for i, word in enumerate(words)))
    body += entries + struct.pack("IHBB8Q", 0xfffffff1 - is_old, 0, 1, 8, 4, 2, 0, *starts[:-1])
    body += b"".join(parts) + bytes(12 if is_old else 4)
    body += struct.pack("3I", NAMES.index(b"main.inlined"), 4, 0)
    size = dynamic + len(body)
    return (b"\x7fELF\2\1\1" + bytes(9)
            + struct.pack("HHI3QI6H", 3, 62, 1, TEXT, 64, 0, 0, 64, 56, 2, 64, 0, 0)
            + struct.pack("II6Q", 1, 6, 0, 0, 0, size, size, 8)
            + struct.pack("II6Q", 2, 6, dynamic, dynamic, dynamic, 48, 48, 8) + body)


for old, relocated in ((True, False), (False, False), (False, True)):
    Path(sys.argv[1], f"program-{old:d}{relocated:d}").write_bytes(program(old, relocated))
