"""Reminders, alerts and warnings. The service says what is due; an outbox holds each until Slack has it."""

import asyncio
from dataclasses import asdict, dataclass
from datetime import datetime, time, timedelta
from functools import partial
from zoneinfo import ZoneInfo

import structlog

from bot.delivery.api import RefusedError
from bot.delivery.writer import Shared
from bot.views.blocks import Block, Message
from bot.views.machines import keep_s
from bot.views.notices import Notices, forwarded
from bot.views.text import is_user_id
from hunter.errors import HunterError
from hunter.journal import Tx, memos
from hunter.machines import Digest, Expiring, Notice, Reminder, StopWarning

log = structlog.get_logger()

_OUTBOX = "slack_outbox"


@dataclass(frozen=True, slots=True)
class _Letter:
    owner: str
    for_team: bool
    text: str
    blocks: list[Block]
    stale_at: float | None  # when it stops being worth sending
    warns_of_stop: bool = False


class Reminders:
    def __init__(self, shared: Shared) -> None:
        self._service, self._api, self._writer = shared.service, shared.api, shared.writer
        self._config = shared.service.config.idle
        self._view = Notices(shared.service.config.slack.command, keep_s(shared.service.config))
        self._unsettled: dict[str, bool] = {}  # dealt with, but still in the outbox: whether delivered
        self._caught_up = False  # with what happened while no bot ran

    async def run(self) -> None:
        while True:
            for step in (self._queue_all, self._issue):
                try:
                    await step()
                except HunterError as error:
                    log.warning("reminders.postponed", error=str(error))
                except Exception:
                    log.exception("reminders.crashed")
            await asyncio.sleep(self._writer.pace.notices_s)

    async def _issue(self) -> None:
        await self._service.notices.issue(self._file, is_user_id)
        self._caught_up = True
        await self._queue_all()

    def _file(self, tx: Tx, notice: Notice) -> None:
        message = self._view.render(notice, tx.now)
        letter = _Letter(
            notice.owner,
            notice.for_team,
            message.text,
            list(message.blocks),
            self._stale_at(notice, tx.now),
            isinstance(notice, StopWarning),
        )
        memos.put(tx, _OUTBOX, notice.key, asdict(letter))

    def _stale_at(self, notice: Notice, now: float) -> float | None:
        """The next day's reminder takes the place of this one, and a warning is no use after the event."""
        if isinstance(notice, Expiring):
            return max(machine.expires_at or now for machine in notice.machines)
        return self._midnight_after(now) if isinstance(notice, Reminder | Digest) else None

    def _midnight_after(self, now: float) -> float:
        zone = ZoneInfo(self._config.timezone)
        return datetime.combine(
            datetime.fromtimestamp(now, zone) + timedelta(days=1), time(), zone
        ).timestamp()

    async def _queue_all(self) -> None:
        for key, stored in (await self._service.journal.read(memos.of_kind, _OUTBOX)).items():
            place = self._config.channel if stored["for_team"] else stored["owner"]
            self._writer.posts.submit(place, key, partial(self._send, key), urgent=True)

    async def _send(self, key: str) -> None:
        journal = self._service.journal
        if (stored := await journal.read(memos.get, _OUTBOX, key)) is None:
            return
        letter = _Letter(**stored)
        if letter.warns_of_stop and not self._caught_up:
            return
        if key not in self._unsettled:
            self._unsettled[key] = await self._is_current(key, letter) and await self._post(key, letter)

        def settle(tx: Tx) -> None:
            memos.drop(tx, _OUTBOX, key)
            if self._unsettled[key]:
                self._service.notices.delivered(tx, key)

        await journal.write(settle)
        del self._unsettled[key]

    async def _is_current(self, key: str, letter: _Letter) -> bool:
        if letter.warns_of_stop:
            return await self._service.journal.read(self._service.notices.warning_stands, key)
        return letter.stale_at is None or self._service.clock.now() < letter.stale_at

    async def _post(self, key: str, letter: _Letter) -> bool:
        """To its owner, or else to the team."""
        message = Message(letter.text, letter.blocks)
        ways = [] if letter.for_team else [(letter.owner, message)]
        if channel := self._config.channel:
            ways.append((channel, message if letter.for_team else forwarded(message, letter.owner)))
        for place, version in ways:
            try:
                await self._api.post(place, version)
                return True
            except RefusedError as error:
                log.warning("slack.refused", notice=key, channel=place, error=error.code)
        fix = "Set idle.channel, and invite the bot there."
        log.warning("notice.undelivered", notice=key, owner=letter.owner, fix=fix)
        return False
