"""Giving notices their keys and their readers."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from hunter.config.slack import is_user_id
from hunter.journal import Tx, meta
from hunter.model import Resource
from hunter.watch.idle.findings import Assessment

T = TypeVar("T", Resource, Assessment)


@dataclass(frozen=True, slots=True)
class Addresser:
    tx: Tx

    def to(self, owner: str) -> tuple[str, str, bool]:
        """The fields that every notice begins with."""
        number = int(meta.get(self.tx, "notices") or 0) + 1
        meta.put(self.tx, "notices", str(number))
        return f"notice-{number}", owner, not is_user_id(owner)


def per_owner(items: Iterable[T]) -> list[tuple[str, tuple[T, ...]]]:
    groups: dict[str, list[T]] = {}
    for item in items:
        groups.setdefault(item.owner if isinstance(item, Resource) else item.machine.owner, []).append(item)
    return [(owner, tuple(group)) for owner, group in groups.items()]
