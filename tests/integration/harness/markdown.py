"""Reads README.md and docs/: their blocks, code spans, links and headings."""

import re
import shlex

from . import REPO

_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)
_SPAN = re.compile(r"`([^`]+)`")


class Page:
    def __init__(self, path):
        self.path = path
        self.text = path.read_text()
        self.blocks = _BLOCK.findall(self.text)
        self.prose = _BLOCK.sub("", self.text)
        self.spans = [" ".join(span.split()).replace("\\|", "|")
                      for span in _SPAN.findall(self.prose)]
        self.links = re.findall(r"\]\(([^)]*)\)", _SPAN.sub("", self.prose))
        # As GitHub makes them.
        self.anchors = {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
                        for heading in re.findall(r"^#+ (.*)", self.prose, re.M)}

    def code(self, language):
        return [text for kind, text in self.blocks if kind == language]

    def command_lines(self):
        """Those of the blocks."""
        shown = re.findall(r"^\$ (.*)", "".join(self.code("console")), re.M)
        return shown + "".join(self.code("sh")).replace("\\\n", "").splitlines()


def words_of(line):
    """Without sudo and a comment."""
    words = shlex.split(line, comments=True)
    return words[words[:1] == ["sudo"]:]


def pages():
    return [Page(path) for path in (REPO / "README.md", *sorted((REPO / "docs").glob("*.md")))]
