"""Reads a guide's examples, and compares what they print with what it shows."""

import re
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).parents[2]
_BLOCK = re.compile(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)
# What differs from one run to the next: the random end of a name, a path, and figures.
_VARYING = re.compile(r"(?<=\d-)[a-z0-9]{6}\b|(?<![\w.])[/~][\w./~-]*/|\d[\d.,]*")


@dataclass
class Step:
    command: str
    shown: list[str] = field(default_factory=list)

    def check(self, printed):
        """The lines that the guide shows are printed, and in that order."""
        lines = iter(map(_steady, printed.splitlines()))
        for line in self.shown:
            assert line == "..." or _steady(line) in lines, f"{self.command}\nlacks: {line}\n{printed}"


def _steady(line):
    return " ".join(_VARYING.sub("#", line).split())


def files(page):
    return {name: text for _, name, text in _BLOCK.findall(page.read_text()) if name}


def steps(page):
    found = []
    for kind, _, text in _BLOCK.findall(page.read_text()):
        if kind not in ("console", "slack"):
            continue
        for line in text.splitlines():
            if line.startswith(("$ ", "> ")):
                found.append(Step(line[2:]))
            else:
                found[-1].shown.append(line)
    return found
