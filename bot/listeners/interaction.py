"""One command, click or submission: who it came from, and how to answer them alone."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from bot.delivery.api import RefusedError, SlackApi
from bot.delivery.card import Cards
from bot.delivery.homes import Homes
from bot.views.blocks import Block, Message, divider, handle
from hunter.errors import UsageError
from hunter.model import Actor, Hunt, Resource, ResourceState
from hunter.service import Service
from hunter.support.text import quote

_STALE = "That button is from before this bot's records began. `list` shows how things stand."
_HUNT_ID = re.compile(r"(?:hunt ?)?#?([0-9]{1,15})", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Interaction:
    service: Service
    api: SlackApi
    cards: Cards
    homes: Homes
    actor: Actor
    channel: str | None = None  # None in App Home
    response_url: str | None = field(default=None, repr=False)
    trigger_id: str | None = None
    shared: dict[str, Any] | None = None  # the clicked message, unless it was a private one
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)  # at rewriting that message
    in_private: bool = False  # a click in a private answer
    listing: Callable[[], Awaitable[Message]] | None = None  # draws afresh the list whose row was clicked

    @property
    def command(self) -> str:
        return self.service.config.slack.command

    @property
    def is_admin(self) -> bool:
        return self.service.rules.is_admin(self.actor)

    @property
    def reply_to(self) -> str:
        return self.channel or self.actor.name

    async def reply(self, message: Message) -> None:
        if self.response_url:
            await self._respond(message, replace_original=False, response_type="ephemeral")
        elif self.channel is None:
            await self.homes.answer(self.actor.name, message.blocks)
        else:  # a form has no response URL
            user, body = self.actor.name, message.body()
            try:
                await self.api.answer("chat.postEphemeral", channel=self.channel, user=user, **body)
            except RefusedError:
                await self.api.answer("chat.postMessage", channel=user, **body)

    async def replace(self, message: Message) -> None:
        """Answer in place of the private message that was clicked. A shared one is left alone.

        A list stays, below the answer, with its rows as they are now.
        """
        if self.listing:
            words = [block for block in message.blocks if block["type"] != "actions"]
            message = Message(message.text, [*words, divider(), *(await self.listing()).blocks])
        if self.in_private:
            await self._respond(message, replace_original=True)
        else:
            await self.reply(message)

    async def rewrite(self, blocks: Sequence[Block]) -> None:
        """Change the shared message that was clicked."""
        assert self.shared is not None
        await self._respond(Message(self.shared.get("text") or "Updated", blocks), replace_original=True)

    async def ask(self, **about: Any) -> str:
        """A token for a button, by which this person alone can `recall` what it is about."""
        return await self.service.messages.ask(self.actor, about)

    async def recall(self, token: str) -> dict[str, Any]:
        return await self.service.messages.recall(self.actor, token)

    async def hunt(self, value: str) -> Hunt:
        """The very hunt that a button was made for."""
        hunt = (await self.service.hunts.get([_id_in(value)]))[0].hunt
        if handle(hunt) != value:
            raise UsageError(_STALE)
        return hunt

    async def resource(self, value: str) -> Resource:
        """The very resource that a button was made for, in whatever state."""
        resource = await self.service.machines.by_id(_id_in(value))
        if resource is None or handle(resource) != value:
            raise UsageError(_STALE)
        return resource

    async def machine(self, value: str, verb: str) -> Resource:
        """The very machine that a button was made for, if it is still there and this person may act on it."""
        machine = await self.resource(value)
        self.require_owner(machine, verb)
        going = machine.state is ResourceState.SURPLUS and not machine.problem and verb != "stop"
        if going or machine.state is ResourceState.GONE:
            raise UsageError(f"{machine.name} {'is being' if going else 'has been'} deleted.")
        return machine

    def may_act_on(self, machine: Resource) -> bool:
        """Whether to show buttons. A press is checked afresh."""
        return self.is_admin or machine.owner == self.actor.name

    def require_owner(self, machine: Resource, verb: str) -> None:
        self.service.rules.require_owner(self.actor, machine.owner, f"{verb} {machine.name}")

    async def _respond(self, message: Message, **how: object) -> None:
        await self.api.answer("response_url", url=self.response_url, **how, **message.body())


def _id_in(value: str) -> int:
    number = value.partition("-")[0]
    if not number.isdecimal() or len(number) > 15:
        raise UsageError(_STALE)
    return int(number)


def read_hunt_id(text: str, usage: str) -> int:
    if not (match := _HUNT_ID.fullmatch(text)):
        machine = " A machine is ended with stop or delete." if text and usage.endswith("cancel") else ""
        raise UsageError(f"Give a hunt's number, as in {usage} 7. Each card shows its own.{machine}")
    return int(match[1])


def machine_name(text: str, usage: str) -> str:
    """Machine names are lower case, and a phone's keyboard may have added a capital."""
    if (hunt := _HUNT_ID.fullmatch(text)) or len(text.split()) != 1:
        command, _, verb = usage.partition(" ")
        hint = f"{command} list shows their names."
        if hunt and verb in ("stop", "delete"):
            hint = f"To end a hunt, write {command} cancel {hunt[1]}."
        elif text and verb == "start":
            hint = f"For a new one, leave out start, as in {command} l4 us."
        raise UsageError(f"Name one machine, as in {usage} NAME. {hint}")
    return text.lower()


def is_all(text: str, usage: str) -> bool:
    if text.lower() not in ("", "all", "--all"):
        raise UsageError(f"I do not know {quote(text)}. Write {usage}, or {usage} all for the whole team's.")
    return bool(text)
