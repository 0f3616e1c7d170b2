"""Messages and views, read the way a person reads them."""

import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

_CODE = re.compile(r"```(.+?)```|`([^`\n]+)`", re.DOTALL)
_EMPHASIS = re.compile(r"(?<![^\W_])([*_~])(?=\S)([^\n]+?)(?<=\S)\1(?![^\W_])")
_REFERENCE = re.compile(r"<([^<>|\n]+)(?:\|([^<>]*))?>")
_MENTION = re.compile(r"<(?:@|!subteam\^)(\w+)[|>]|<!(here|channel|everyone)[|>]")
_BARE_MENTION = re.compile(r"(?<![^\W_])(?<!<)@[^\W_]+")
# Stands in for a piece of code while the emphasis around it is removed.
_HOLE = "\ue000"
Json = dict[str, Any]


def unescape(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


@lru_cache(maxsize=16384)  # each of many waiters reads the same messages
def shown(markup: str) -> str:
    """The words without their marks. A mention reads `@U123`, a link its label and a date its fallback."""
    code = (block or inline for block, inline in _CODE.findall(markup))
    prose, found = _CODE.sub(_HOLE, markup), 1
    while found:
        prose, found = _EMPHASIS.subn(r"\2", prose)
    text = re.sub(_HOLE, lambda _: next(code, ""), prose)
    return unescape(_REFERENCE.sub(_label, text))


def pings(markup: str, *, verbatim: bool) -> set[str]:
    """User and group IDs, and `@here` and its like. Unless `verbatim`, Slack also links a bare `@name`."""
    found = {who or f"@{crowd}" for who, crowd in _MENTION.findall(markup)}
    return found if verbatim else found | set(_BARE_MENTION.findall(markup))


def _label(reference: re.Match[str]) -> str:
    target, label = reference.groups()
    if target.startswith(("@", "#")):
        return target
    return label or re.sub("^!", "@", target)


@dataclass(frozen=True)
class Button:
    """A button, or one option of a menu. It can be kept and pressed after its message has changed."""

    label: str
    block_id: str
    element: Json
    option: Json | None = None

    @property
    def confirm(self) -> str | None:
        """The question that is asked before the click is sent."""
        dialog = self.element.get("confirm")
        return f"{_shown(dialog['title'])}\n{_shown(dialog['text'])}" if dialog else None


@dataclass(eq=False, kw_only=True)
class Surface:
    id: str
    blocks: list[Json]
    changed: int = 0  # the workspace's mark when this was last written

    @property
    def text(self) -> str:
        """Everything to be read, one line per piece, apart from buttons and options."""
        return "\n".join(_shown(text) for text in self._texts())

    @property
    def buttons(self) -> list[str]:
        return [button.label for button in self.controls() if not button.option]

    def controls(self) -> Iterator[Button]:
        for block in self.blocks:
            for element in _controls_of(block):
                if element["type"] == "button":
                    yield Button(_shown(element["text"]), block["block_id"], element)
                for option in options_of(element):
                    yield Button(_shown(option["text"]), block["block_id"], element, option)

    def button(self, label: str, nth: int = 0) -> Button:
        """The `nth` button or option with this label or, if there is none, whose label starts so."""
        every = list(self.controls())
        found = [b for b in every if b.label == label] or [b for b in every if b.label.startswith(label)]
        if nth >= len(found):
            raise LookupError(f"no button {label!r} among {[b.label for b in every]} on: {self.text}")
        return found[nth]

    def _texts(self) -> Iterator[Json]:
        for block in self.blocks:
            yield from (block[key] for key in ("text", "label", "hint") if key in block)
            yield from block.get("elements" if block["type"] == "context" else "fields", ())


@dataclass(eq=False, kw_only=True)
class Message(Surface):
    channel: str
    fallback: str  # the top-level text, which notifications show
    only_for: str | None = None
    author: str | None = None  # None: the bot
    thread_ts: str | None = None
    link_names: bool = False
    edits: int = 0
    deleted: bool = False
    notified: frozenset[str] = frozenset()  # who was pinged when it was posted; edits ping nobody

    @property
    def ts(self) -> str:
        return self.id

    @property
    def text(self) -> str:
        return super().text if self.blocks else shown(self.fallback)

    @property
    def pings(self) -> set[str]:
        """Who this would ping if it were posted as it stands."""
        found = pings(self.fallback, verbatim=not self.link_names)
        for text in self._texts():
            if text["type"] == "mrkdwn":
                found |= pings(text["text"], verbatim=text.get("verbatim", False))
        return found

    def as_json(self) -> Json:
        thread = {"thread_ts": self.thread_ts} if self.thread_ts else {}
        return {"type": "message", "ts": self.ts, "text": self.fallback, "blocks": self.blocks, **thread}


@dataclass(eq=False, kw_only=True)
class View(Surface):
    """A modal or a Home tab."""

    user: str
    spec: Json  # as the bot sent it
    entered: dict[tuple[str, str], Any] = field(default_factory=dict)  # by block_id and action_id
    errors: dict[str, str] = field(default_factory=dict)  # by block_id

    @property
    def title(self) -> str:
        return _shown(self.spec["title"]) if "title" in self.spec else ""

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


def options_of(element: Json) -> list[Json]:
    groups = element.get("option_groups", [element])
    return [option for group in groups for option in group.get("options", ())]


def _controls_of(block: Json) -> list[Json]:
    if block["type"] == "actions":
        return list(block["elements"])
    return [block["accessory"]] if "accessory" in block else []


def _shown(text: Json) -> str:
    return (shown if text["type"] == "mrkdwn" else unescape)(text["text"])
