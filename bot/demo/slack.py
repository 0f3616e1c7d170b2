"""A running stand-in: its addresses and secrets, and Slack's side of the conversation with the bot."""

import asyncio
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from bot.demo.api import WebApi
from bot.demo.delivery import Delivery, Kind, Signature, SignedHttp, SocketMode, Undelivered
from bot.demo.surfaces import Json, Message
from bot.demo.workspace import GPUS


@dataclass(frozen=True)
class Ack:
    payload: Json
    latency_s: float
    mark: int  # the workspace's mark before the bot heard anything: pass it as `since`


class Slack:
    def __init__(self, api: WebApi, url: str) -> None:
        self.api = api
        self.workspace = api.workspace
        self.url = url
        self.api_url = f"{url}/api/"
        self.bot_token = f"xoxb-demo-{secrets.token_hex(12)}"
        self.app_token = f"xapp-demo-{secrets.token_hex(12)}"
        self.signing_secret = secrets.token_hex(16)
        self.socket = SocketMode(api, f"{url.replace('http', 'ws', 1)}/socket")
        self._delivery: Delivery = self.socket
        self._last_event: tuple[Json, int] | None = None

    def use_http(self, request_url: str, signature: Signature = "good") -> None:
        """From now on deliver to the bot's request URL instead of its socket."""
        self.use(SignedHttp(request_url, self.signing_secret, signature))

    def use(self, delivery: Delivery) -> None:
        """From now on deliver this way, such as straight to a Bolt app on virtual time."""
        self._delivery = delivery

    def webhook_url(self, channel: str = GPUS) -> str:
        return f"{self.url}/webhook/{self.api.methods.new_webhook_key(channel)}"

    def response_url(self, user: str, channel: str, clicked: Message | None = None) -> str:
        return f"{self.url}/response_url/{self.api.methods.new_response_key(user, channel, clicked)}"

    @contextmanager
    def outage(self) -> Iterator[None]:
        """Drop the sockets, and every call and handshake until the block ends."""
        self.api.down = True
        self.socket.drop()
        try:
            yield
        finally:
            self.api.down = False

    async def deliver(self, kind: Kind, payload: Json, retry: int = 0) -> Ack:
        if kind == "events_api":
            self._last_event = payload, retry
        if self.api.down:
            raise Undelivered("dispatch_failed")
        workspace = self.workspace
        mark, started = workspace.mark, workspace.clock.monotonic()
        try:
            async with asyncio.timeout(workspace.deadline_s):
                answer = await self._delivery.deliver(kind, payload, retry)
        except TimeoutError:
            late = workspace.complain("operation_timeout", [f"no ack in {workspace.deadline_s:g} s: {kind}"])
            raise Undelivered(late.code) from None
        return Ack(answer, workspace.clock.monotonic() - started, mark)

    async def redeliver(self) -> Ack:
        """Send the last event again under the same event ID, as Slack does when it misses an ack."""
        if not self._last_event:
            raise LookupError("no event has been sent yet")
        payload, retry = self._last_event
        return await self.deliver("events_api", payload, retry + 1)
