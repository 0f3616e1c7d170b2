"""Block Kit's parts, each cut to Slack's limits: one oversized field would fail the whole message."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any, Literal

from bot.views.text import clip, escape
from hunter.model import Hunt, Resource

Block = dict[str, Any]

_MOST_TEXT = 3000
_BLOCKS_A_PAGE = 30  # of Slack's 50, leaving room for the title, the footer and the buttons


class Press(StrEnum):
    """What a button does. Old messages hold these values, so they must not change."""

    CANCEL = "cancel"
    KEEP = "keep"
    STOP = "stop"
    START = "start"
    MOVE = "move"
    DELETE = "delete"
    DELETE_STRAY = "delete_stray"
    SSH = "ssh"
    HUNT_AGAIN = "hunt_again"
    CLEAN_UP = "clean_up"
    DISMISS = "dismiss"
    PREVIOUS = "previous"
    NEXT = "next"
    FORM = "form"
    REFRESH = "refresh"


@dataclass(frozen=True, slots=True)
class Message:
    text: str  # markup, for notifications and screen readers
    blocks: Sequence[Block]

    def body(self) -> dict[str, Any]:
        return {"text": _fit(self.text), "blocks": list(self.blocks)}

    def as_text(self) -> "Message":
        """Its words without its blocks, for when Slack refuses those."""
        parts = (part for block in self.blocks for part in block.get("elements") or [block.get("text", {})])
        words = [
            part["text"] if part["type"] == "mrkdwn" else escape(part["text"])
            for part in parts
            if part.get("type") in ("mrkdwn", "plain_text")
        ]
        return Message("\n".join(words) or self.text, [])


def say(markup: str, *more: Block) -> Message:
    return Message(markup, [section(markup), *more])


def say_plainly(text: str, *more: Block) -> Message:
    return Message(escape(text), [verbatim(text), *more])


def plain(text: str, most: int = _MOST_TEXT) -> Block:
    return {"type": "plain_text", "text": clip(text, most) or " ", "emoji": False}


def section(markup: str) -> Block:
    return {"type": "section", "text": _markup(markup)}


def verbatim(text: str) -> Block:
    """Someone else's words, such as a cloud's error."""
    return {"type": "section", "text": plain(text)}


def context(markup: str) -> Block:
    return {"type": "context", "elements": [_markup(markup)]}


def footnote(text: str) -> Block:
    """Someone else's words, in small print."""
    return {"type": "context", "elements": [plain(text)]}


def header(text: str) -> Block:
    return {"type": "header", "text": plain(text, 150)}


def divider() -> Block:
    return {"type": "divider"}


def actions(*buttons: Block) -> Block:
    return {"type": "actions", "elements": list(buttons)}


def button(
    label: str, press: Press, value: str = "-", style: Literal["primary", "danger"] | None = None
) -> Block:
    element = {"type": "button", "text": plain(label, 75), "action_id": press.value, "value": value}
    return element | ({"style": style} if style else {})


def asking_first(element: Block, verb: str, warning: str) -> Block:
    dialog = {
        "title": plain(f"{verb} this machine?"),
        "text": plain(warning, 300),
        "confirm": plain(verb),
        "deny": plain("Leave it"),
        "style": "danger",
    }
    return element | {"confirm": dialog}


def handle(thing: Hunt | Resource) -> str:
    """What a button holds. A new or restored journal uses IDs again, so the time of birth goes with it."""
    return f"{thing.id}-{int(thing.created_at * 1000):x}"


def _markup(markup: str) -> Block:
    # Without `verbatim`, Slack turns a bare @here into a real mention.
    return {"type": "mrkdwn", "text": _fit(markup), "verbatim": True}


def _fit(markup: str) -> str:
    """Cut between entities and mentions, never inside one."""
    if len(markup) <= _MOST_TEXT:
        return markup
    return re.sub(r"(&[a-z]*|<[^>]*)\Z", "", markup[: _MOST_TEXT - 1]) + "…"


@dataclass(frozen=True)
class Pages:
    title: str
    rows: Sequence[Sequence[Block]]
    footer: Sequence[Block] = ()

    @cached_property
    def pages(self) -> list[list[Block]]:
        pages: list[list[Block]] = [[]]
        for row in self.rows:
            if len(pages[-1]) + len(row) > _BLOCKS_A_PAGE:
                pages.append([])
            pages[-1] += row
        return pages

    def page(self, number: int, token: str, query: str) -> Message:
        """Counting from 0. The list may have shrunk since the button for this page was made.

        A press in a private message comes without that message, so each row's ID says how to draw it again.
        """
        last = len(self.pages) - 1
        number = min(max(number, 0), last)
        rows = [
            block | {"block_id": f"row {at} {number} {query}"} if _has_buttons(block) else block
            for at, block in enumerate(self.pages[number])
        ]
        blocks = [section(self.title), *rows, *self.footer]
        if last:
            turns = [("Show previous", Press.PREVIOUS, number - 1), ("Show next", Press.NEXT, number + 1)]
            buttons = [button(label, press, f"{token}-{to}") for label, press, to in turns if 0 <= to <= last]
            blocks += [context(f"Page {number + 1} of {last + 1}"), actions(*buttons)]
        return Message(self.title, blocks)


def listed_in(block_id: str) -> tuple[int, str] | None:
    """The page and the query that a pressed row came from."""
    match = re.fullmatch("row [0-9]+ ([0-9]+) (.+)", block_id)
    return (int(match[1]), match[2]) if match else None


def _has_buttons(block: Block) -> bool:
    return block["type"] == "actions" or "accessory" in block


def in_sections(rows: Sequence[str], each: int = 10) -> list[list[Block]]:
    """One-line rows, several to a block."""
    return [[section("\n".join(rows[start : start + each]))] for start in range(0, len(rows), each)]
