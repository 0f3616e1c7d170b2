"""Puts the bot together over a service, runs it, and stops it in the right order."""

import asyncio
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from typing import Any

import aiohttp
import structlog
from slack_bolt.async_app import AsyncApp

from bot.delivery.api import SlackApi, open_session, web_client
from bot.delivery.card import Cards
from bot.delivery.notices import NoticeSender
from bot.delivery.writer import Pace, Shared, Writer
from bot.listeners.app import Listeners
from bot.running import tokens
from bot.running.socket import Socket
from bot.running.tokens import Tokens
from bot.running.web import Site
from hunter.service import Service
from hunter.support.tasks import Tasks

log = structlog.get_logger()

_CALL_S = 20.0
_VERIFY_S = 5.0  # a Slack that is out of reach keeps the hunts waiting no longer than this
_DRAIN_S = 1.5
_HTTP_PORT = 3000


class Bot:
    def __init__(self, service: Service, secrets: Tokens, pace: Pace) -> None:
        self._service = service
        self._secrets = secrets
        self._pace = pace
        self._vital: list[asyncio.Task[Any]] = []  # if one of these fails, so does the bot
        self.port: int | None = None
        self.started = asyncio.Event()

    async def run(self, stop: asyncio.Event) -> None:
        """Serve until `stop` is set, then pause the hunts and settle. Cancelling skips that, as a kill would.

        Raises `UnsettledError` if attempts are left for the next start to finish.
        """
        async with AsyncExitStack() as stack:
            session = await stack.enter_async_context(await open_session(_CALL_S))
            stack.push_async_callback((tasks := Tasks()).close)
            api = await self._check_tokens(session, tasks)
            await self._service.upkeep.serve_bot()
            shared = Shared(self._service, api, Writer(self._pace, tasks))
            cards = Cards(shared)
            self._spawn_vital(tasks, "cards", cards.run())
            self._spawn_vital(tasks, "boots", cards.watch_readiness())
            failure = await _failure_of(self._serve(session, shared, cards, stop))
            log.info("bot.stopping", reason=str(failure or "asked"))
            try:
                await self._service.wind_down(self._service.config.slack.stop_timeout)
            finally:
                await shared.writer.drain(_DRAIN_S)
            if failure:
                raise failure

    async def _serve(
        self, session: aiohttp.ClientSession, shared: Shared, cards: Cards, stop: asyncio.Event
    ) -> None:
        """All that starts new work. It ends before the hunts do, while the cards go on."""
        async with AsyncExitStack() as stack:
            stack.push_async_callback((tasks := Tasks()).close)
            client = web_client(self._service.config.slack.api_url, None, session)
            secret = None if self._secrets.app else self._secrets.signing_secret
            app = Listeners(self._service, shared.api, cards, tasks).app(client, secret)
            await self._listen(stack, tasks, shared, app)
            self._spawn_vital(tasks, "reminders", NoticeSender(shared).run())
            self.started.set()
            await self._until(tasks.spawn("stop", stop.wait()))

    async def _check_tokens(self, session: aiohttp.ClientSession, tasks: Tasks) -> SlackApi:
        url = self._service.config.slack.api_url
        given = {tokens.BOT: self._secrets.bot, tokens.APP: self._secrets.app}
        apis = {name: SlackApi(web_client(url, token, session)) for name, token in given.items() if token}
        checks = [
            tasks.spawn(f"await {name}", _failure_of(tokens.verify(name, api))) for name, api in apis.items()
        ]
        self._vital += checks
        await asyncio.wait(checks, timeout=_VERIFY_S)
        for check in checks:
            if check.done() and (refusal := check.result()):
                raise refusal
        return apis[tokens.BOT]

    async def _listen(self, stack: AsyncExitStack, tasks: Tasks, shared: Shared, app: AsyncApp) -> None:
        config = self._service.config.slack
        socket = Socket(app, self._secrets.app, self._pace.retry_s) if self._secrets.app else None
        port = _HTTP_PORT if config.port is None and socket is None else config.port
        if port is not None:
            self.port = await stack.enter_async_context(Site(shared, app, socket).serve(config.host, port))
        if socket:
            self._spawn_vital(tasks, "socket", socket.run())
        log.info("bot.started", mode="socket" if socket else "http", port=self.port, command=config.command)

    def _spawn_vital(self, tasks: Tasks, name: str, work: Coroutine[Any, Any, None]) -> None:
        self._vital.append(tasks.spawn(name, _failure_of(work)))

    async def _until(self, stopped: asyncio.Task[Any]) -> None:
        """Wait for the order to stop. Raises what a vital task fails with meanwhile."""
        waiting = {stopped, *self._vital}
        while stopped in waiting:
            done, waiting = await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
            for task in done - {stopped}:
                if isinstance(failure := task.result(), Exception):
                    raise failure


async def _failure_of(work: Coroutine[Any, Any, None]) -> Exception | None:
    """Return a failure for `run` to raise, so that it is not also logged as a crash."""
    try:
        await work
    except Exception as error:
        return error
    return None
