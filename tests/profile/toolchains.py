"""Compilers and runtimes from conda-forge, and reading a pprof file down to its lines."""

import collections
import gzip
import os
import subprocess
from pathlib import Path

from harness import REPO
from harness.profiles import _varint, fields

PROGRAMS = REPO / "tests/profile/programs"
NEWEST_GO = "go=1.26"

# lines: (function, file, number), the inlined functions first.
Location = collections.namedtuple("Location", "binary offset lines")


def output_of(*command, **options):
    return subprocess.run([str(word) for word in command], check=True, stdout=subprocess.PIPE,
                          text=True, **options).stdout


def conda(package):
    return Path(output_of(REPO / "tests/profile/fetch.sh", package).strip())


def go(compiler, *arguments, cgo=False, architecture="", **options):
    """compiler is "debian" or "newest"."""
    program = "/usr/bin/go" if compiler == "debian" else conda(NEWEST_GO) / "go/bin/go"
    cache = Path(os.environ.get("PROFILE_DIR", REPO / "build/profile")) / "cache"
    environment = {"PATH": os.environ["PATH"], "GOCACHE": str(cache), "GO111MODULE": "off",
                   "GOPATH": "/usr/share/gocode", "GOTOOLCHAIN": "local", "CC": "gcc",
                   "CGO_ENABLED": str(int(cgo)), "GOARCH": architecture}
    return output_of(program, *arguments, env=environment, **options)


def _numbers(values):
    """Of a repeated field, packed or not."""
    for value in values:
        at = 0
        if isinstance(value, int):
            yield value
        while isinstance(value, bytes) and at < len(value):
            number, at = _varint(value, at)
            yield number


def read_pprof(path):
    """Each stack's labels, its locations from the leaf up, and its number of samples."""
    profile = fields(gzip.decompress(Path(path).read_bytes()))
    texts = [text.decode() for text in profile[6]]

    def number(message, field):
        return (message[field] or [0])[0]

    def table(field):
        return {message[1][0]: message for message in map(fields, profile[field])}

    mappings, functions = table(3), table(5)
    locations = {
        key: Location(texts[number(mappings[location[2][0]], 5)] if location[2] else "",
                      number(location, 3),
                      tuple((texts[number(functions[line[1][0]], 2)],
                             texts[number(functions[line[1][0]], 4)], number(line, 2))
                            for line in map(fields, location[4])))
        for key, location in table(4).items()}
    return [({texts[label[1][0]]: texts[number(label, 2)] for label in map(fields, sample[3])},
             [locations[key] for key in _numbers(sample[1])], next(_numbers(sample[2])))
            for sample in map(fields, profile[2])]
