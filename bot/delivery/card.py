"""One hunt's messages: its card, edited while it has machines, and a new message for each outcome."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial
from typing import Literal

import structlog

from bot.delivery.api import BAD_MESSAGE, RefusedError
from bot.delivery.writer import Shared
from bot.views import card as view
from bot.views.blocks import Block, Message, context, footnote
from bot.views.text import who
from hunter.config.slack import is_user_id
from hunter.errors import JournalError
from hunter.model import Hunt, HuntState, Resource, Snapshot, Status
from hunter.service.messages import CardState
from hunter.watch.idle.assessing import Readiness

log = structlog.get_logger()

_AT_ONCE = 3  # announcements; later ones gather for twice as long each time
_FIRST_GATHER_S, _LONGEST_GATHER_S = 30.0, 900.0
_LONGEST_EDIT_GAP_S = 120.0
_TICK_S = 60.0  # for the time so far, when nothing else changes
_LONGEST_BOOT_S = 900.0

_JOURNAL_RETRY_S = 5.0


class Card:
    def __init__(self, shared: Shared, hunt: Hunt, record: CardState, forget: Callable[[], object]) -> None:
        self.hunt = hunt
        self.record = record
        self.placed = asyncio.Event()  # Slack has had a first message, or none is due
        self.booting: list[Resource] = []  # these are watched until they are ready, or long overdue
        self._boots: dict[str, str] = {}
        self._service, self._api, self._writer = shared.service, shared.api, shared.writer
        self._clock = shared.service.clock
        self._forget = forget
        self._place = record.channel  # fixed, so that the writer never runs two of its posts at once
        self._shown: Message | None = None
        self._shown_state: tuple[HuntState, int] | None = None
        self._posted_state: tuple[HuntState, int] | None = None
        self._was_deleted = False
        self._was_told_before = record.end_told  # by an earlier run of the bot, so others' news goes first
        self._shown_at = 0.0
        self._shown_last = False  # nothing will change after what the card shows
        self.at_rest = False  # only its machines can still change
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._refused = False  # Slack refuses its card everywhere
        self._closed = False

    @property
    def may_have_news(self) -> bool:
        """Whether a snapshot is worth reading. Most changes are misses, which need none."""
        if self.hunt.state.ended:
            return not self.record.end_told
        return self.hunt.won > 0 and "announce" not in self._timers

    def review(self, snapshot: Snapshot) -> None:
        """Queue an announcement, if one is due."""
        if snapshot.hunt.state.ended:
            self._after("announce", 0, self._announce_soon)
        elif self._fresh(snapshot):
            self._after("announce", self._gather_s(), self._announce_soon)

    def redraw(self) -> None:
        """Queue the card. A new state goes at once; mere progress goes less often as the hunt ages."""
        hunt = self.hunt
        if self.record.ts is None:
            if not hunt.state.ended and not self._refused:
                self._writer.posts.submit(self._place, ("card", hunt.id), self._post_card)
        elif _state(hunt) != self._shown_state:
            self._after("edit", 0, lambda: self.edit_soon(urgent=not self._was_told_before))
        else:
            age_s = 0 if self.at_rest else self._clock.now() - hunt.created_at
            gap_s = min(age_s / 20, _LONGEST_EDIT_GAP_S)
            self._after("edit", self._shown_at + gap_s - self._clock.monotonic(), self.edit_soon)

    def learn(self, readiness: Mapping[str, Readiness]) -> None:
        now = self._clock.now()
        news = {m.name: readiness[m.name] for m in self.booting if m.name in readiness}
        overdue = [m.name for m in self.booting if not _may_be_booting(m, now)]
        if overdue or news.items() - self._boots.items():
            self._boots = {name: word for name, word in (self._boots | news).items() if name not in overdue}
            self.booting = [machine for machine in self.booting if self._is_awaited(machine)]
            self.redraw()

    def close(self) -> None:
        self._closed = True
        for timer in self._timers.values():
            timer.cancel()

    def _after(self, name: str, delay_s: float, then: Callable[[], None]) -> None:
        if timer := self._timers.pop(name, None):
            timer.cancel()
        if self._closed:
            return
        if delay_s <= 0:
            then()
        else:
            self._timers[name] = asyncio.get_running_loop().call_later(delay_s, self._after, name, 0, then)

    def _announce_soon(self) -> None:
        self._writer.posts.submit(self._place, ("outcome", self.hunt.id), self._announce, urgent=True)

    def edit_soon(self, *, urgent: bool = False) -> None:
        self._writer.edits.submit(self.hunt.id, self.hunt.id, self._edit, urgent=urgent)

    def _gather_s(self) -> float:
        record = self.record
        if record.announcements < _AT_ONCE:
            return 0
        gap_s = min(_FIRST_GATHER_S * 2.0 ** min(record.announcements - _AT_ONCE, 10), _LONGEST_GATHER_S)
        return min(gap_s, record.announced_at + gap_s - self._clock.now())

    def _fresh(self, snapshot: Snapshot) -> list[Resource]:
        announced = set(self.record.announced)
        return [machine for machine in snapshot.machines if machine.id not in announced]

    async def _snapshot(self) -> Snapshot:
        [snapshot] = await self._service.hunts.get([self.hunt.id])
        return snapshot

    async def _cancelled_by(self, hunt: Hunt) -> str | None:
        cancelled = hunt.state is HuntState.CANCELLED
        return await self._service.messages.cancelled_by(hunt) if cancelled else None

    async def _announce(self) -> None:
        snapshot, record = await self._snapshot(), self.record
        hunt, fresh = snapshot.hunt, self._fresh(snapshot)
        if not record.end_told and (fresh or hunt.state.ended):
            by = await self._cancelled_by(hunt)
            reader = await self._service.messages.reader(self.hunt)
            if fresh or by != reader:  # nobody needs telling of their own cancel
                addressed = replace(snapshot, hunt=replace(hunt, owner=reader))
                await self._post(view.outcome(addressed, fresh, self._service.config.slack.command, by))
            record.announced = [machine.id for machine in snapshot.machines]
            record.announcements += 1
            record.announced_at = self._clock.now()
            record.end_told = hunt.state.ended
        await self._save()
        await self._forget_if_done()

    async def _post_card(self) -> None:
        snapshot = await self._snapshot()
        if self.record.ts is None and not snapshot.hunt.state.ended:  # else the outcome says it all
            message = await self._render(snapshot)
            self.record.ts = await self._post(message)
            self._refused = self.record.ts is None
            self._posted_state = _state(snapshot.hunt)
            self._note_shown(snapshot, message)
            if self.hunt.revision > snapshot.hunt.revision:
                self.redraw()
        await self._save()

    async def _edit(self) -> None:
        if self._closed:
            return
        snapshot, record = await self._snapshot(), self.record
        message = await self._render(snapshot)
        boots = self._boots
        if record.ts and message != self._shown:
            try:
                body = self._placed(message).body()
                await self._api.call("chat.update", channel=record.channel, ts=record.ts, **body)
            except RefusedError as error:
                log.warning("card.not_edited", hunt=self.hunt.id, error=error.code)
                self._give_up_card(error.code, snapshot.hunt)
        self._note_shown(snapshot, message)
        self._shown_last &= boots is self._boots  # else news came meanwhile, and another edit is queued
        await self._forget_if_done()

    def _give_up_card(self, code: str, hunt: Hunt) -> None:
        """Post a new card only if the state has changed, or the card was deleted for the first time."""
        first_deleted = code == "message_not_found" and not self._was_deleted
        self._was_deleted |= first_deleted
        if code not in BAD_MESSAGE and (first_deleted or _state(hunt) != self._posted_state):
            self.record.ts = None

    async def _forget_if_done(self) -> None:
        """Forget the hunt once its owner has been told and its card has nothing more to show."""
        if self.record.end_told and (self.record.ts is None or self._shown_last):
            self.close()
            self.placed.set()
            await self._service.messages.forget_card(self.hunt.id)
            self._forget()
        elif self.record.ts is None:
            self.redraw()

    def _is_awaited(self, machine: Resource) -> bool:
        settled = self._boots.get(machine.name, Readiness.BOOTING) != Readiness.BOOTING
        return not settled and _may_be_booting(machine, self._clock.now())

    def _note_shown(self, snapshot: Snapshot, message: Message) -> None:
        hunt = snapshot.hunt
        self._shown, self._shown_at = message, self._clock.monotonic()
        self._shown_state = _state(hunt)
        for machine in snapshot.machines:
            if machine.status.down:  # it will boot afresh
                self._boots.pop(machine.name, None)
        self.booting = [machine for machine in snapshot.machines if self._is_awaited(machine)]
        tidying = any(not resource.doubtful for resource in snapshot.unsettled)
        self.at_rest = not snapshot.is_under_way and not snapshot.spares
        self._shown_last = not (snapshot.is_under_way or tidying or snapshot.machines)
        if hunt.state.active and self.record.ts:
            self._after("tick", max(_TICK_S, (self._clock.now() - hunt.created_at) / 20), self.redraw)

    async def _render(self, snapshot: Snapshot) -> Message:
        by = await self._cancelled_by(snapshot.hunt)
        notes: list[Block] = [context(f"Cancelled by {who(by)}.")] if by else []
        if (trouble := self._service.upkeep.journal_trouble()) and not self.at_rest:
            notes.append(footnote(f"⚠️ {trouble}"))
        return view.card(snapshot, self._clock.now(), self._boots, notes)

    def _placed(self, message: Message) -> Message:
        if not self.record.moved or not self.hunt.reply_to:
            return message
        return replace(message, blocks=[*message.blocks, view.moved(self.hunt.reply_to)])

    async def _post(self, message: Message) -> str | None:
        """To the hunt's channel, or else by DM. Returns None if Slack will take it nowhere."""
        record = self.record
        while True:
            try:
                record.channel, ts = await self._api.post(record.channel, self._placed(message))
            except RefusedError as error:
                log.warning("slack.refused", hunt=self.hunt.id, channel=record.channel, error=error.code)
                if record.moved or not is_user_id(reader := await self._service.messages.reader(self.hunt)):
                    return None
                record.channel, record.moved, record.ts = reader, True, None
            else:
                self.placed.set()
                return ts

    async def _save(self) -> None:
        if not self._closed:
            await self._service.messages.save_card(self.hunt.id, self.record)


def _state(hunt: Hunt) -> tuple[HuntState, int]:
    return hunt.state, min(hunt.won, 1)


def _may_be_booting(machine: Resource, now: float) -> bool:
    started_at = machine.started_at or machine.created_at
    return machine.status is Status.RUNNING and now - started_at < _LONGEST_BOOT_S


class Cards:
    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._service = shared.service
        self._cards: dict[int, Card] = {}
        self._newest = 0  # the latest hunt that has been given a card
        self._added = asyncio.Event()

    async def run(self) -> None:
        try:
            while True:
                try:
                    await self._follow()
                except JournalError as error:
                    log.warning("cards.postponed", error=str(error))
                    await asyncio.sleep(_JOURNAL_RETRY_S)
        finally:
            for card in self._cards.values():
                card.close()

    async def watch_readiness(self) -> None:
        """Poll for ready drivers and for trouble, once for all cards."""
        upkeep = self._service.upkeep
        said: list[str | None] = [None]
        while True:
            await asyncio.sleep(self._shared.writer.pace.boots_s)
            trouble = [upkeep.journal_trouble()]
            with suppress(JournalError):
                trouble += await upkeep.cloud_trouble() if self._cards else []
            if trouble != said:
                for card in self._cards.values():
                    if not card.at_rest:
                        card.edit_soon()
            said = trouble
            if cards := [card for card in self._cards.values() if card.booting]:
                with suppress(JournalError):
                    readiness = await self._service.idle.readiness([m for c in cards for m in c.booting])
                    for card in cards:
                        card.learn(readiness)

    async def placed(self, hunt_id: int, timeout_s: float) -> Literal["as asked", "in a DM", "late"]:
        """Wait for a new hunt's first message, and say how it went."""
        try:
            async with asyncio.timeout(timeout_s):
                while hunt_id > self._newest:
                    await self._added.wait()
                if card := self._cards.get(hunt_id):
                    await card.placed.wait()
        except TimeoutError:
            return "late"
        return "in a DM" if card and card.record.moved else "as asked"

    async def _follow(self) -> None:
        async with aclosing(self._service.hunts.changes()) as changes:
            await anext(changes)  # from here on nothing is missed
            await self._add(await self._service.messages.cards())
            async for changed in changes:
                await self._update(changed)
                if newer := [hunt.id for hunt in changed if hunt.id > self._newest and hunt.reply_to]:
                    await self._add(await self._service.messages.cards(self._newest), *newer)

    async def _add(self, found: dict[int, CardState], *seen: int) -> None:
        hunts = [snapshot.hunt for snapshot in await self._service.hunts.get(list(found))]
        for hunt in hunts:
            forget = partial(self._cards.pop, hunt.id, None)
            self._cards.setdefault(hunt.id, Card(self._shared, hunt, found[hunt.id], forget))
        self._newest = max([self._newest, *found, *seen])
        self._added.set()
        self._added = asyncio.Event()
        await self._update(hunts)

    async def _update(self, changed: Sequence[Hunt]) -> None:
        cards = {hunt.id: card for hunt in changed if (card := self._cards.get(hunt.id))}
        for hunt in changed:
            if card := cards.get(hunt.id):
                card.hunt = hunt
                card.redraw()
        if newsworthy := [hunt_id for hunt_id, card in cards.items() if card.may_have_news]:
            for snapshot in await self._service.hunts.get(newsworthy):
                cards[snapshot.hunt.id].review(snapshot)
