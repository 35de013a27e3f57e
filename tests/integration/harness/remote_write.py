"""Remote-Write bodies, read and written from the protocol's field numbers, not from our schema."""

import struct
from collections import namedtuple

import snappy

STALE = struct.pack("<Q", 0x7ff0000000000002)

Point = namedtuple("Point", "labels time_ms value is_stale")


def _read_varint(data, at):
    value = shift = 0
    while data[at] & 0x80:
        value |= (data[at] & 0x7f) << shift
        at, shift = at + 1, shift + 7
    return value | data[at] << shift, at + 1


def _fields(data):
    """{number: [value]}"""
    fields, at = {}, 0
    while at < len(data):
        tag, at = _read_varint(data, at)
        value, at = (8, at) if tag & 7 == 1 else _read_varint(data, at)
        if tag & 7 != 0:
            value, at = data[at:at + value], at + value
        fields.setdefault(tag >> 3, []).append(value)
    return fields


def decode(body):
    """The points of a request, which must keep the rules that no receiver checks."""
    points = []
    for series in map(_fields, _fields(snappy.uncompress(body))[1]):
        pairs = [(label[1][0], label[2][0]) for label in map(_fields, series[1])]
        assert pairs == sorted(dict(pairs).items()) and all(map(all, pairs))
        labels = {name.decode(): value.decode() for name, value in pairs}
        for sample in map(_fields, series[2]):
            bits = sample[1][0]
            points.append(Point(labels, sample[2][0], struct.unpack("<d", bits)[0], bits == STALE))
    return points


def varint(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7f | 0x80]) + varint(value >> 7)


def field(number, data):
    """A protobuf field that holds bytes or a message."""
    return varint(number << 3 | 2) + varint(len(data)) + data


def encode(labels, time_ms, value):
    """A request with one sample."""
    series = b"".join(field(1, field(1, name.encode()) + field(2, text.encode()))
                      for name, text in sorted(labels.items()))
    sample = b"\x09" + struct.pack("<d", value) + b"\x10" + varint(time_ms)
    return snappy.compress(field(1, series + field(2, sample)))
