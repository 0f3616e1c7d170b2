"""Sends the reminders, alerts and warnings in the service's outbox."""

from collections import Counter
from functools import partial

import structlog

from bot.delivery.api import RefusedError, UnavailableError
from bot.delivery.writer import Shared
from bot.views.machines import keep_s
from bot.views.notices import NoticeView, forwarded
from hunter.errors import HunterError
from hunter.watch.notices.kinds import CommandEnded, Notice

log = structlog.get_logger()

_DM_TRIES = 10  # about a minute's worth; an error that we do not know may never pass


class NoticeSender:
    def __init__(self, shared: Shared) -> None:
        self._service, self._api, self._writer = shared.service, shared.api, shared.writer
        self._channel = shared.service.config.idle.channel
        self._view = NoticeView(shared.service.config.slack.command, keep_s(shared.service.config))
        self._sent: dict[str, bool] = {}  # dealt with, but still in the outbox: whether delivered
        self._failures: Counter[str] = Counter()

    async def run(self) -> None:
        self._service.commands.keep_checking()
        while True:
            for step in (self._queue_all, self._service.notices.issue_due, self._queue_all):
                try:
                    await step()
                except HunterError as error:
                    log.warning("reminders.postponed", error=str(error))
                except Exception:
                    log.exception("reminders.crashed")
            await self._service.notices.until_news(self._writer.pace.notices_s)

    async def _queue_all(self) -> None:
        for notice in await self._service.notices.waiting():
            place = self._channel if notice.for_team else notice.owner
            self._writer.posts.submit(place, notice.key, partial(self._send, notice), urgent=True)

    async def _send(self, notice: Notice) -> None:
        notices = self._service.notices
        if notice.key not in self._sent:
            self._sent[notice.key] = await notices.is_worth_sending(notice) and await self._post(notice)
        await notices.done(notice, delivered=self._sent[notice.key])
        del self._sent[notice.key], self._failures[notice.key]

    async def _post(self, notice: Notice) -> bool:
        """To its owner, or else to the team."""
        message = self._view.render(notice, self._service.clock.now())
        ways = [] if notice.for_team else [(notice.owner, message)]
        if self._channel and not isinstance(notice, CommandEnded):
            ways.append((self._channel, message if notice.for_team else forwarded(message, notice.owner)))
        for place, version in ways:
            try:
                await self._api.post(place, version)
                return True
            except RefusedError as error:
                log.warning("slack.refused", notice=notice.key, channel=place, error=error.code)
            except UnavailableError as error:
                if error.general:
                    raise
                self._failures[notice.key] += 1
                if place == ways[-1][0] or self._failures[notice.key] < _DM_TRIES:
                    raise
        fix = "Set idle.channel, and invite the bot there."
        log.warning("notice.undelivered", notice=notice.key, owner=notice.owner, fix=fix)
        return False
