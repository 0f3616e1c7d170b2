"""A workspace that holds the bot to Slack's limits, and that a test can search and wait on."""

import asyncio
import json
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from bot.demo import workspace
from bot.demo.workspace import Channel, Refused, Surface
from tests.bot.blockkit import violations
from tests.bot.strict.reading import Message, View

T = TypeVar("T")

WAIT_S = 20.0
_MAX_TEXT = 4000
_MAX_VIEW_BYTES = 250_000


class Workspace(workspace.Workspace):
    message_class = Message
    view_class = View

    def __init__(self, clock=None, check=violations):
        super().__init__(clock)
        self._violations = check  # gives the limits that a message, modal or home breaks
        self.deadline_s = 3.0  # for acks and trigger IDs
        self.refusals = {}  # channel -> the error that the bot gets when it posts there
        self.unreachable = {}  # user -> the error that messaging them gives
        self.complaints = []

    def add_channel(self, channel_id, name, refusal=None):
        self.channels[channel_id] = Channel(channel_id, name)
        self.refusals[channel_id] = refusal

    def complain(self, code: str, details: Iterable[str]) -> Refused:
        """Record a mistake of the bot's, and return the refusal to raise."""
        self.complaints.extend(f"{code}: {detail}" for detail in details)
        return Refused(code)

    def write(self, message, body):
        self._check_content(body)
        super().write(message, body)
        if message.ts in self.messages:
            message.edits += 1
        else:
            message.notified = frozenset(message.pings)

    def delete(self, message: Message) -> None:
        message.deleted = True
        del self.messages[message.ts], self.channels[message.channel].messages[message.ts]
        self.touch()

    def open_modal(self, user, spec):
        self._check_view("modal", spec)
        super().open_modal(user, spec)

    def publish_home(self, user, spec):
        self._check_view("home", spec)
        super().publish_home(user, spec)

    def redraw(self, view, spec):
        if view.spec["type"] == "modal":
            self._check_view("modal", spec)
        super().redraw(view, spec)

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

    def _check_content(self, body):
        text, blocks = str(body.get("text") or ""), body.get("blocks") or []
        if not text and not blocks:
            raise self.complain("no_text", ["a message needs text or blocks"])
        if len(text) > _MAX_TEXT:
            raise self.complain("msg_too_long", [f"{len(text)} characters, over the limit of {_MAX_TEXT}"])
        if found := self._violations("message", {"blocks": blocks}):
            raise self.complain("invalid_blocks", found)
        if not text:
            self.complaints.append("blocks without text: notifications and screen readers get nothing")

    def _check_view(self, kind, spec):
        if found := self._violations(kind, spec):
            raise self.complain("invalid_arguments", found)
        if (size := len(json.dumps(spec, ensure_ascii=False).encode())) > _MAX_VIEW_BYTES:
            raise self.complain("view_too_large", [f"{size} bytes, over the limit of {_MAX_VIEW_BYTES}"])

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
