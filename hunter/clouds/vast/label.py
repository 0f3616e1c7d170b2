"""An instance has no name and one free-text label, so that label holds our name and labels.

NAME managed-by=gpu-hunter KEY=VALUE ... | whatever it said before it was adopted
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self
from urllib.parse import quote, unquote

from hunter.errors import CloudError, Kind, Scope
from hunter.model import MANAGED_BY

_LONGEST = 256
_OURS = re.compile(r"(?P<name>[a-z][-a-z0-9]*)(?P<pairs>(?: [\w.~%-]+=[\w.~%-]*)+)(?: \|(?P<note>.*))?", re.A)


@dataclass(frozen=True, slots=True)
class Label:
    name: str | None  # None on an instance made elsewhere
    labels: Mapping[str, str]
    note: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        if ours := _OURS.fullmatch(text):
            pairs = [pair.partition("=") for pair in ours["pairs"].split()]
            labels = {unquote(key): unquote(value) for key, _, value in pairs}
            if MANAGED_BY in labels.items():
                return cls(ours["name"], labels, (ours["note"] or "").strip())
        return cls(None, {}, text)

    def text(self) -> str:
        """Only the note may be cut short. A label that would not read back is refused."""
        labels = {**self.labels, MANAGED_BY[0]: MANAGED_BY[1]}
        pairs = (f"{quote(key, safe='')}={quote(value, safe='')}" for key, value in labels.items())
        text = f"{self.name} {' '.join(pairs)}"
        if len(text) > _LONGEST or not _OURS.fullmatch(text):
            message = f"The name and labels of {self.name} do not fit Vast.ai's {_LONGEST}-character label."
            raise CloudError(Kind.REJECTED, message, scope=Scope.PROVIDER, fix="use a shorter --name.")
        return f"{text} | {self.note}"[:_LONGEST] if self.note else text
