"""Keeps each App Home tab true for a while after its owner last looked at it."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from bot.delivery.api import SlackApi, SlackError
from bot.views import home as view
from bot.views.blocks import Block
from hunter.errors import HunterError
from hunter.service import Service
from hunter.support.clock import Bucket
from hunter.support.tasks import Tasks, wait_for

_FOLLOW_S = 12 * 3600  # Slack does not say when a tab is left
_LEAST_GAP_S, _LONGEST_GAP_S = 2.0, 60.0
_PER_SECOND = 1.0  # of Slack's 100 a minute, leaving the rest to answers


@dataclass(slots=True)
class _Tab:
    looked_at: float = 0.0
    answer: Sequence[Block] = ()  # to their last press, above the rest
    problems: Sequence[str] = ()  # of the last check against the cloud
    shown: list[Block] | None = None
    looked: asyncio.Event = field(default_factory=asyncio.Event)
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)  # so that an old drawing never lands last


class Homes:
    def __init__(self, service: Service, api: SlackApi, tasks: Tasks) -> None:
        self._service = service
        self._api = api
        self._tasks = tasks
        self._bucket = Bucket(_PER_SECOND, burst=10)
        self._tabs: dict[str, _Tab] = {}
        tasks.spawn("homes", self._resume())

    async def open(self, user: str) -> None:
        """Draw it from the journal at once, and again if the cloud says otherwise."""
        tab = self._look(user)
        tab.answer, tab.shown = (), None
        await self._draw(user, tab)
        await self._check(user, tab)
        await self._draw(user, tab)

    async def answer(self, user: str, blocks: Sequence[Block]) -> None:
        tab = self._look(user)
        tab.answer = view.answer(blocks, self._service.clock.now())
        await self._draw(user, tab)

    async def _resume(self) -> None:
        """Whoever started a hunt in their tab before a restart may still be watching it there."""
        with suppress(HunterError):
            for snapshot in await self._service.hunts.recent(limit=0):
                if snapshot.hunt.reply_to == snapshot.hunt.owner:
                    self._look(snapshot.hunt.owner)

    def _look(self, user: str) -> _Tab:
        if (tab := self._tabs.get(user)) is None:
            tab = self._tabs[user] = _Tab()
            self._tasks.spawn(f"home {user}", self._follow(user, tab))
        tab.looked_at = self._service.clock.monotonic()
        tab.looked.set()
        return tab

    async def _follow(self, user: str, tab: _Tab) -> None:
        """Less often as time passes, since they have most likely left."""
        try:
            while (away_s := self._service.clock.monotonic() - tab.looked_at) < _FOLLOW_S:
                tab.looked.clear()
                if await wait_for(tab.looked, min(max(away_s / 20, _LEAST_GAP_S), _LONGEST_GAP_S)):
                    continue
                with suppress(SlackError, HunterError):  # the next round tries again
                    if tab.problems:
                        await self._check(user, tab)
                    if await self._render(user, tab) != tab.shown:
                        await self._bucket.take()
                        await self._draw(user, tab)
        finally:
            del self._tabs[user]

    async def _check(self, user: str, tab: _Tab) -> None:
        tab.problems = (await self._service.machines.list(user)).problems

    async def _draw(self, user: str, tab: _Tab) -> None:
        async with tab.turn:
            if (blocks := await self._render(user, tab)) != tab.shown:
                whole = [*blocks, view.as_of(self._service.clock.now())]
                await self._api.answer("views.publish", user_id=user, view={"type": "home", "blocks": whole})
                tab.shown = blocks

    async def _render(self, user: str, tab: _Tab) -> list[Block]:
        service = self._service
        under_way = await service.hunts.recent(user, limit=0)
        owned = (await service.machines.list(user, check=False)).billing
        boots, command = await service.idle.readiness(owned), service.config.slack.command
        return [
            *tab.answer,
            *view.home(user, under_way, owned, boots, tab.problems, service.clock.now(), command),
        ]
