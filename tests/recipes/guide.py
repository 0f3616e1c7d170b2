"""Reads a guide's examples, and compares what they print with what it shows."""

import re
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).parents[2]
_BLOCK = re.compile(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)
_VARYING = re.compile(
    r"""(?<=\d-)[a-z0-9]{6}\b  # the random end of a name
      | (?<=The\ race:\ ).*
      | \$[\d.,]+
      | vast-\d+
      | [A-Z][a-z]{2}\ +\d+,?\ [\d:]+""",
    re.VERBOSE,
)


@dataclass
class Step:
    command: str
    shown: list[str] = field(default_factory=list)

    def check(self, printed):
        """Each line that the guide shows is printed. Machines work side by side, so the order may differ."""
        missing = [line for line in self.shown if line != "..." and _steady(line) not in _steady(printed)]
        assert not missing, f"{self.command}\n{printed}"


def _steady(text):
    """Without what differs from one run to the next, and with one space on each side of each word."""
    return " ".join(["", *_VARYING.sub("#", text).split(), ""])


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
