"""Reads Prometheus's text format."""

import re
from collections import namedtuple

Sample = namedtuple("Sample", "name labels value")

_LINE = re.compile(r"([a-zA-Z_:][\w:]*)(?:\{(.*)\})? (\S+)")
_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


def _unescape(text):
    return re.sub(r"\\(.)", lambda match: "\n" if match[1] == "n" else match[1], text)


class Metrics:
    """One scrape. Its lines are parsed when they are asked for."""

    def __init__(self, text):
        self.text = text
        self._lines = [line for line in text.split("\n") if line and line[0] != "#"]

    def select(self, metric=None, /, **wanted):
        """The samples of a metric, or of all, that have these labels."""
        found = []
        for line in self._lines:
            if metric and not line.startswith((metric + "{", metric + " ")):
                continue
            name, labels, value = _LINE.fullmatch(line).groups()
            labels = {key: _unescape(text) for key, text in _LABEL.findall(labels or "")}
            if all(labels.get(key) == text for key, text in wanted.items()):
                found.append(Sample(name, labels, float(value)))
        return found

    def value(self, metric, /, **wanted):
        """The sum of the matching samples, or None if there is none."""
        samples = self.select(metric, **wanted)
        return sum(sample.value for sample in samples) if samples else None

    def total(self, metric, /, **wanted):
        """The same, but 0 if there is none."""
        return self.value(metric, **wanted) or 0
