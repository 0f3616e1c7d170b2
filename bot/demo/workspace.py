"""The state of a workspace: the messages and views that there are for people to see, and their controls."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from hunter.support.clock import Clock

Json = dict[str, Any]
TEAM, APP, BOT = "T0DEMO", "A0DEMO", "U0BOT"
YOU, GPUS = "U0YOU", "C0GPUS"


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


def _with_ids(blocks: list[Json]) -> list[Json]:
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


class Refused(Exception):
    """Slack says no, with this error code."""

    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.code = code


@dataclass
class Channel:
    id: str
    name: str
    user: str | None = None  # whose DM with the bot this is
    messages: dict[str, Message] = field(default_factory=dict, repr=False)


class Workspace:
    message_class = Message
    view_class = View

    def __init__(self, clock: Clock | None = None) -> None:
        self.clock = clock or Clock()
        self.channels = {GPUS: Channel(GPUS, "gpus")}
        self.messages: dict[str, Message] = {}
        self.views: dict[str, View] = {}
        self.homes: dict[str, View] = {}  # by user
        self.modals: dict[str, View] = {}  # by user
        self.mark = 0  # counts changes
        self._last_us = 0
        self._watchers: set[Callable[[Surface | None], None]] = set()

    def dm(self, user: str) -> str:
        """The ID of this user's DM with the bot."""
        channel_id = f"D{user}"
        if channel_id not in self.channels:
            self.channels[channel_id] = Channel(channel_id, "directmessage", user=user)
        return channel_id

    def timestamp(self) -> str:
        self._last_us = max(self._last_us + 1, int(self.clock.now() * 1e6))
        return f"{self._last_us // 10**6}.{self._last_us % 10**6:06}"

    def post(
        self, channel: str, body: Json, only_for: str | None = None, author: str | None = None
    ) -> Message:
        message = self.message_class(
            id=self.timestamp(), channel=channel, fallback="", blocks=[], only_for=only_for, author=author
        )
        self.write(message, body)
        self.messages[message.ts] = self.channels[channel].messages[message.ts] = message
        self.touch(message)
        return message

    def edit(self, message: Message, body: Json) -> None:
        self.write(message, body)
        self.touch(message)

    def write(self, message: Message, body: Json) -> None:
        message.fallback = str(body.get("text") or "")
        message.blocks = _with_ids(body.get("blocks") or [])

    def open_modal(self, user: str, spec: Json) -> None:
        self.close_modal(user)
        self.modals[user] = self._new_view(user, spec)
        self.touch(self.modals[user])

    def close_modal(self, user: str) -> None:
        if modal := self.modals.pop(user, None):
            del self.views[modal.id]
        self.touch()

    def publish_home(self, user: str, spec: Json) -> None:
        if user not in self.homes:
            self.homes[user] = self._new_view(user, spec)
        self.redraw(self.homes[user], spec)

    def redraw(self, view: View, spec: Json) -> None:
        view.blocks = _with_ids(spec["blocks"])
        view.spec, view.errors = spec, {}
        self.touch(view)

    def touch(self, surface: Surface | None = None) -> None:
        """Tell those who wait that something has changed."""
        self.mark += 1
        if surface:
            surface.changed = self.mark
        for watcher in self._watchers:
            watcher(surface)

    def can_see(self, user: str, message: Message) -> bool:
        return message.only_for in (None, user) and self.channels[message.channel].user in (None, user)

    @contextmanager
    def watching(self, watcher: Callable[[Surface | None], None]) -> Iterator[None]:
        self._watchers.add(watcher)
        try:
            yield
        finally:
            self._watchers.remove(watcher)

    def _new_view(self, user: str, spec: Json) -> View:
        view_id = "V" + self.timestamp().replace(".", "")
        self.views[view_id] = self.view_class(
            id=view_id, user=user, spec=spec, blocks=_with_ids(spec["blocks"])
        )
        return self.views[view_id]
