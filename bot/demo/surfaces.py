"""Messages and views, and the controls on them."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Control:
    """A button, or one option of a menu. It can be kept and pressed after its message has changed."""

    block_id: str
    element: Json
    option: Json | None = None


@dataclass(eq=False, kw_only=True)
class Surface:
    id: str
    blocks: list[Json]
    changed: int = 0  # the workspace's mark when this was last written

    def controls(self) -> Iterator[Control]:
        for block in self.blocks:
            for element in _controls_of(block):
                if element["type"] == "button":
                    yield Control(block["block_id"], element)
                for option in element.get("options", ()):
                    yield Control(block["block_id"], element, option)


@dataclass(eq=False, kw_only=True)
class Message(Surface):
    channel: str
    fallback: str  # the top-level text, which notifications show
    only_for: str | None = None
    author: str | None = None  # None: the bot

    @property
    def ts(self) -> str:
        return self.id

    def as_json(self) -> Json:
        return {"type": "message", "ts": self.ts, "text": self.fallback, "blocks": self.blocks}


@dataclass(eq=False, kw_only=True)
class View(Surface):
    """A modal or a Home tab."""

    user: str
    spec: Json  # as the bot sent it
    entered: dict[tuple[str, str], Any] = field(default_factory=dict)  # by block_id and action_id
    errors: dict[str, str] = field(default_factory=dict)  # by block_id

    @property
    def hash(self) -> str:
        return f"{self.id}.{self.changed}"

    @property
    def inputs(self) -> list[Json]:
        return [block for block in self.blocks if block["type"] == "input"]

    def as_json(self) -> Json:
        blank = {"callback_id": "", "private_metadata": ""}
        return blank | self.spec | {"id": self.id, "hash": self.hash, "blocks": self.blocks}


def with_ids(blocks: list[Json]) -> list[Json]:
    """A copy in which, as in Slack, every block and element has an ID."""
    blocks = copy.deepcopy(blocks)
    for position, block in enumerate(blocks):
        block.setdefault("block_id", f"={position}")
        for index, element in enumerate([block["element"]] if "element" in block else _controls_of(block)):
            element.setdefault("action_id", f"={position}.{index}")
    return blocks


def _controls_of(block: Json) -> list[Json]:
    if block["type"] == "actions":
        return list(block["elements"])
    return [block["accessory"]] if "accessory" in block else []
