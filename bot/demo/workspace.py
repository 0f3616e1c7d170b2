"""The state of a workspace, and waiting for it to change. No sockets, and no work per stored message."""

import asyncio
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from bot.demo.surfaces import Json, Message, Surface, View, with_ids
from hunter.support.clock import Clock

Check = Callable[[str, object], list[str]]  # the limits that a message, modal or home breaks
T = TypeVar("T")

TEAM, APP, BOT = "T0DEMO", "A0DEMO", "U0BOT"
YOU, GPUS = "U0YOU", "C0GPUS"
WAIT_S = 20.0

_MAX_TEXT = 4000
_MAX_VIEW_BYTES = 250_000
_MAX_MODALS = 3


class Refused(Exception):
    """Slack says no, with this error code."""

    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.code = code


@dataclass
class Channel:
    id: str
    name: str
    refusal: str | None = None  # the error that the bot gets when it posts here
    user: str | None = None  # whose DM with the bot this is
    messages: dict[str, Message] = field(default_factory=dict, repr=False)


class Workspace:
    def __init__(self, clock: Clock | None = None, check: Check = lambda kind, surface: []) -> None:
        self._violations = check
        self.clock = clock or Clock()
        self.deadline_s = 3.0  # for acks and trigger IDs
        self.channels = {GPUS: Channel(GPUS, "gpus")}
        self.profiles: dict[str, Json] = {YOU: {"name": "you"}}  # laid over what users.info says
        self.unreachable: dict[str, str] = {}  # user -> the error that messaging them gives
        self.messages: dict[str, Message] = {}
        self.views: dict[str, View] = {}
        self.homes: dict[str, View] = {}
        self.modals: dict[str, list[View]] = defaultdict(list)
        self.complaints: list[str] = []
        self.mark = 0  # counts changes
        self._last_us = 0
        self._watchers: set[Callable[[Surface | None], None]] = set()

    def add_channel(self, channel_id: str, name: str, refusal: str | None = None) -> None:
        self.channels[channel_id] = Channel(channel_id, name, refusal)

    def dm(self, user: str) -> str:
        """The ID of this user's DM with the bot."""
        channel_id = f"D{user}"
        if channel_id not in self.channels:
            self.channels[channel_id] = Channel(channel_id, "directmessage", user=user)
        return channel_id

    def timestamp(self) -> str:
        self._last_us = max(self._last_us + 1, int(self.clock.now() * 1e6))
        return f"{self._last_us // 10**6}.{self._last_us % 10**6:06}"

    def complain(self, code: str, details: Iterable[str]) -> Refused:
        """Record a mistake of the bot's, and return the refusal to raise."""
        self.complaints.extend(f"{code}: {detail}" for detail in details)
        return Refused(code)

    def post(
        self, channel: str, body: Json, only_for: str | None = None, author: str | None = None
    ) -> Message:
        fallback, blocks = self._checked_content(body)
        message = Message(
            id=self.timestamp(),
            channel=channel,
            fallback=fallback,
            blocks=blocks,
            only_for=only_for,
            author=author,
            thread_ts=body.get("thread_ts"),
            link_names=body.get("link_names") in (True, "1", "true"),
        )
        message.notified = frozenset(message.pings)
        self.messages[message.ts] = self.channels[channel].messages[message.ts] = message
        self.touch(message)
        return message

    def edit(self, message: Message, body: Json) -> None:
        message.fallback, message.blocks = self._checked_content(body)
        message.edits += 1
        self.touch(message)

    def delete(self, message: Message) -> None:
        message.deleted = True
        del self.messages[message.ts], self.channels[message.channel].messages[message.ts]
        self.touch()

    def push_modal(self, user: str, spec: Any) -> View:
        if len(self.modals[user]) == _MAX_MODALS:
            raise self.complain("push_limit_reached", [f"more than {_MAX_MODALS} modals on one stack"])
        view = self._new_view(user, "modal", spec)
        self.modals[user].append(view)
        self.touch(view)
        return view

    def close_modals(self, user: str, keep: int = 0) -> None:
        while len(self.modals[user]) > keep:
            del self.views[self.modals[user].pop().id]
        self.touch()

    def publish_home(self, user: str, spec: Any) -> View:
        if user not in self.homes:
            self.homes[user] = self._new_view(user, "home", spec)
        self.redraw(self.homes[user], spec)
        return self.homes[user]

    def redraw(self, view: View, spec: Any) -> None:
        view.blocks = self._checked_blocks(view.spec["type"], spec)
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

    def find(self, pattern: str = "", **where: Any) -> list[Message]:
        """The messages that match now, oldest first."""
        return [message for message in self.messages.values() if self._matches(message, pattern, **where)]

    async def message(self, pattern: str = "", *, timeout_s: float = WAIT_S, **where: Any) -> Message:
        """The newest message that matches, as soon as there is one."""

        def look(changed: Surface | None) -> Message | None:
            if isinstance(changed, Message) and self._matches(changed, pattern, **where):
                return changed
            return None

        already = next(filter(look, reversed(self.messages.values())), None)
        return already or await self._wait(look, f"a message matching {pattern!r} {where}", timeout_s)

    async def until(self, condition: Callable[[], T | None], timeout_s: float = WAIT_S) -> T:
        """The first true value of `condition`, which is tried again after each change and each call."""
        return condition() or await self._wait(lambda _: condition(), "a condition", timeout_s)

    @contextmanager
    def watching(self, watcher: Callable[[Surface | None], None]) -> Iterator[None]:
        self._watchers.add(watcher)
        try:
            yield
        finally:
            self._watchers.remove(watcher)

    async def _wait(self, look: Callable[[Surface | None], T | None], what: str, timeout_s: float) -> T:
        result: asyncio.Future[T] = asyncio.get_running_loop().create_future()

        def watcher(changed: Surface | None) -> None:
            try:
                if not result.done() and (found := look(changed)):
                    result.set_result(found)
            except Exception as error:  # the waiter's fault, so it must not fail the bot's call
                result.set_exception(error)

        with self.watching(watcher):
            await asyncio.wait([result], timeout=timeout_s)
        if result.done():
            return result.result()
        latest = [f"[{message.channel}] {message.text}" for message in list(self.messages.values())[-5:]]
        raise TimeoutError("\n".join([f"waited {timeout_s:g} s for {what}; saw:", *latest, *self.complaints]))

    def _checked_content(self, body: Json) -> tuple[str, list[Json]]:
        text, blocks = str(body.get("text") or ""), body.get("blocks") or []
        if not text and not blocks:
            raise self.complain("no_text", ["a message needs text or blocks"])
        if len(text) > _MAX_TEXT:
            raise self.complain("msg_too_long", [f"{len(text)} characters, over the limit of {_MAX_TEXT}"])
        if found := self._violations("message", {"blocks": blocks}):
            raise self.complain("invalid_blocks", found)
        if not text:
            self.complaints.append("blocks without text: notifications and screen readers get nothing")
        return text, with_ids(blocks)

    def _checked_blocks(self, kind: str, spec: Any) -> list[Json]:
        if found := self._violations(kind, spec):
            raise self.complain("invalid_arguments", found)
        if (size := len(json.dumps(spec, ensure_ascii=False).encode())) > _MAX_VIEW_BYTES:
            raise self.complain("view_too_large", [f"{size} bytes, over the limit of {_MAX_VIEW_BYTES}"])
        return with_ids(spec["blocks"])

    def _new_view(self, user: str, kind: str, spec: Any) -> View:
        view_id = "V" + self.timestamp().replace(".", "")
        self.views[view_id] = View(id=view_id, user=user, spec=spec, blocks=self._checked_blocks(kind, spec))
        return self.views[view_id]

    def _matches(
        self,
        message: Message,
        pattern: str,
        *,
        channel: str | None = None,
        seen_by: str | None = None,
        since: int = 0,
        private: bool | None = None,
        button: str | None = None,
        pings: str | None = None,
    ) -> bool:
        return bool(
            message.changed > since
            and channel in (None, message.channel)
            and (seen_by is None or self.can_see(seen_by, message))
            and private in (None, message.only_for is not None)
            and (pings is None or pings in message.notified)
            and (button is None or any(label.startswith(button) for label in message.buttons))
            and re.search(pattern, message.text, re.IGNORECASE | re.DOTALL)
        )
