"""Socket Mode, under a watchdog.

The SDK reconnects by itself, but after a failed handshake it tries the same spent URL for ever. So a
connection that stays down is thrown away and built afresh.
"""

import asyncio
from typing import Any

import structlog
from slack_bolt.adapter.socket_mode.async_handler import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp

from bot.delivery.api import open_session, proxy_for
from hunter.support.tasks import backoff

log = structlog.get_logger()

_CONNECT_S = 8.0  # under the SDK's own pause before it tries a URL again
_CHECKS_DOWN = 3  # Slack's routine refresh leaves a gap, which the SDK closes


class Socket:
    def __init__(self, app: AsyncApp, app_token: str, check_s: float) -> None:
        self._app = app
        self._app_token = app_token
        self._check_s = check_s
        self.connected = False
        self.rebuilds = 0

    async def run(self) -> None:
        pauses = backoff(self._check_s, 30)
        while True:
            handler = AsyncSocketModeHandler(self._app, self._app_token)
            handler.client.proxy = proxy_for(self._app.client.base_url)
            handler.client.message_listeners.append(_count_connections)
            try:
                await handler.client.aiohttp_client_session.close()  # it trusts the system's authorities only
                handler.client.aiohttp_client_session = await open_session()
                async with asyncio.timeout(_CONNECT_S * self._check_s):
                    await handler.client.connect()  # type: ignore[no-untyped-call]
                log.info("socket.connected")
                pauses = backoff(self._check_s, 30)
                await self._watch(handler)
            except TimeoutError:
                pass
            finally:
                self.connected = False
                await _close(handler)
            self.rebuilds += 1
            log.warning("socket.down")
            await asyncio.sleep(next(pauses))

    async def _watch(self, handler: AsyncSocketModeHandler) -> None:
        down = 0
        while down < _CHECKS_DOWN:
            self.connected = await handler.client.is_connected()
            down = 0 if self.connected else down + 1
            await asyncio.sleep(self._check_s)


async def _close(handler: AsyncSocketModeHandler) -> None:
    """A dead peer never answers the goodbye. Dropping its connection first makes the SDK skip the wait."""
    await handler.client.aiohttp_client_session.close()
    await handler.client.close()  # type: ignore[no-untyped-call]


async def _count_connections(_: object, message: dict[str, Any], __: str | None) -> None:
    if message.get("type") == "hello" and message.get("num_connections", 1) > 1:
        log.warning(
            "socket.shared",
            connections=message["num_connections"],
            hint="If this persists, another process has this app token and takes some of the clicks.",
        )
