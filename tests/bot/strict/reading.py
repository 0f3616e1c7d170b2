"""Messages and views, read the way a person reads them."""

import re
from dataclasses import dataclass
from functools import lru_cache

from bot.demo import workspace

_CODE = re.compile(r"```(.+?)```|`([^`\n]+)`", re.DOTALL)
_EMPHASIS = re.compile(r"(?<![^\W_])([*_~])(?=\S)([^\n]+?)(?<=\S)\1(?![^\W_])")
_REFERENCE = re.compile(r"<([^<>|\n]+)(?:\|([^<>]*))?>")
_MENTION = re.compile(r"<(?:@|!subteam\^)(\w+)[|>]|<!(here|channel|everyone)[|>]")
_BARE_MENTION = re.compile(r"(?<![^\W_])(?<!<)@[^\W_]+")
# Stands in for a piece of code while the emphasis around it is removed.
_HOLE = "\ue000"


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


def _shown(text) -> str:
    return (shown if text["type"] == "mrkdwn" else unescape)(text["text"])


class Button(workspace.Control):
    @property
    def label(self):
        return _shown((self.option or self.element)["text"])

    @property
    def confirm(self) -> str | None:
        """The question that is asked before the click is sent."""
        dialog = self.element.get("confirm")
        return f"{_shown(dialog['title'])}\n{_shown(dialog['text'])}" if dialog else None


class Readable(workspace.Surface):
    @property
    def text(self) -> str:
        """Everything to be read, one line per piece, apart from buttons and options."""
        return "\n".join(_shown(text) for text in self._texts())

    @property
    def buttons(self) -> list[str]:
        return [button.label for button in self.controls() if not button.option]

    def controls(self):
        return (Button(each.block_id, each.element, each.option) for each in super().controls())

    def button(self, label: str, nth: int = 0) -> Button:
        """The `nth` button or option with this label or, if there is none, whose label starts so."""
        every = list(self.controls())
        found = [b for b in every if b.label == label] or [b for b in every if b.label.startswith(label)]
        if nth >= len(found):
            raise LookupError(f"no button {label!r} among {[b.label for b in every]} on: {self.text}")
        return found[nth]

    def _texts(self):
        for block in self.blocks:
            yield from (block[key] for key in ("text", "label", "hint") if key in block)
            yield from block.get("elements" if block["type"] == "context" else "fields", ())


@dataclass(eq=False, kw_only=True)
class Message(Readable, workspace.Message):
    edits: int = 0
    deleted: bool = False
    notified: frozenset[str] = frozenset()  # who was pinged when it was posted; edits ping nobody

    @property
    def text(self) -> str:
        return super().text if self.blocks else shown(self.fallback)

    @property
    def pings(self) -> set[str]:
        """Who this would ping if it were posted as it stands."""
        found = pings(self.fallback, verbatim=True)
        for text in self._texts():
            if text["type"] == "mrkdwn":
                found |= pings(text["text"], verbatim=text.get("verbatim", False))
        return found


class View(Readable, workspace.View):
    @property
    def title(self) -> str:
        return _shown(self.spec["title"]) if "title" in self.spec else ""
