"""The two ways in which a payload reaches the bot: Socket Mode and signed HTTP."""

import asyncio
import hashlib
import hmac
import json
import secrets
import time
from dataclasses import dataclass
from typing import Literal, Protocol
from urllib.parse import urlencode

import aiohttp
from aiohttp import web

from bot.demo.api import WebApi
from bot.demo.surfaces import Json
from bot.demo.workspace import APP

Kind = Literal["slash_commands", "interactive", "events_api"]
Signature = Literal["good", "forged", "stale"]

_STALE_S = 600


class Undelivered(Exception):
    """The user saw an error: `dispatch_failed`, `operation_timeout`, or `http_401` and its like."""


class Delivery(Protocol):
    async def deliver(self, kind: Kind, payload: Json, retry: int) -> Json:
        """Hand the payload over and return what the ack carried."""


class SocketMode:
    def __init__(self, api: WebApi, url: str) -> None:
        self.refuse_handshakes = False
        self.handshakes = 0  # tried, whether or not they were accepted
        self._api = api
        self._url = url
        self._tickets: set[str] = set()
        self._links: dict[web.WebSocketResponse, web.Request] = {}
        self._acks: dict[str, asyncio.Future[Json]] = {}
        self._sent = 0
        api.methods.by_name["apps.connections.open"] = self._new_ticket

    @property
    def connections(self) -> int:
        return len(self._links)

    async def connected(self) -> None:
        await self._api.workspace.until(lambda: self.connections)

    def drop(self) -> None:
        """Cut every connection without a word."""
        for request in self._links.values():
            if request.transport:
                request.transport.abort()
        self._links.clear()

    def expire_tickets(self) -> None:
        """Spoil the URLs given out so far. The SDK retries a refused one for ever, so a watchdog must act."""
        self._tickets.clear()

    async def disconnect(self, reason: str = "refresh_requested") -> None:
        """Ask the bot to reconnect, as Slack does every few hours, and send no more on the old links."""
        links, self._links = self._links, {}
        for link in links:
            await link.send_json({"type": "disconnect", "reason": reason})

    async def deliver(self, kind: Kind, payload: Json, retry: int) -> Json:
        if not self._links:
            raise Undelivered("dispatch_failed")
        self._sent += 1
        link, envelope_id = list(self._links)[self._sent % len(self._links)], f"envelope-{self._sent}"
        envelope: Json = {"type": kind, "envelope_id": envelope_id, "payload": payload}
        envelope["accepts_response_payload"] = kind != "events_api"
        if kind == "events_api":
            envelope |= {"retry_attempt": retry, "retry_reason": "timeout" if retry else ""}
        self._acks[envelope_id] = asyncio.get_running_loop().create_future()
        try:
            await link.send_json(envelope)
            return await self._acks[envelope_id]
        except ConnectionError as error:
            raise Undelivered("dispatch_failed") from error
        finally:
            del self._acks[envelope_id]

    async def handle(self, request: web.Request) -> web.StreamResponse:
        self.handshakes += 1
        self._api.workspace.touch()
        if self.refuse_handshakes or self._api.down:
            raise web.HTTPServiceUnavailable
        if (ticket := request.query.get("ticket", "")) not in self._tickets:
            raise web.HTTPUnauthorized
        self._tickets.remove(ticket)
        link = web.WebSocketResponse()
        await link.prepare(request)
        hello = {"type": "hello", "num_connections": self.connections + 1, "connection_info": {"app_id": APP}}
        await link.send_json(hello)
        self._links[link] = request
        self._api.workspace.touch()
        try:
            async for frame in link:
                if frame.type is aiohttp.WSMsgType.TEXT:
                    self._take_ack(frame.json())
        finally:
            self._links.pop(link, None)
            self._api.workspace.touch()
        return link

    def _take_ack(self, frame: Json) -> None:
        if (ack := self._acks.get(frame.get("envelope_id", ""))) and not ack.done():
            ack.set_result(frame.get("payload") or {})

    def _new_ticket(self, _: Json) -> Json:
        self._tickets.add(ticket := secrets.token_hex(12))
        return {"url": f"{self._url}?ticket={ticket}"}


@dataclass(frozen=True)
class SignedHttp:
    url: str
    secret: str
    signature: Signature

    async def deliver(self, kind: Kind, payload: Json, retry: int) -> Json:
        if kind == "events_api":
            body, content_type = json.dumps(payload), "application/json"
        else:
            form = payload if kind == "slash_commands" else {"payload": json.dumps(payload)}
            body, content_type = urlencode(form), "application/x-www-form-urlencoded"
        headers = {"Content-Type": content_type, **self._signed(body)}
        if retry:
            headers |= {"X-Slack-Retry-Num": str(retry), "X-Slack-Retry-Reason": "http_timeout"}
        try:
            async with aiohttp.request("POST", self.url, data=body, headers=headers) as response:
                if response.status != 200:
                    raise Undelivered(f"http_{response.status}")
                if not (text := await response.text()):
                    return {}
                return json.loads(text) if response.content_type == "application/json" else {"text": text}
        except aiohttp.ClientError as error:
            raise Undelivered("dispatch_failed") from error

    def _signed(self, body: str) -> dict[str, str]:
        # The bot compares this with the real time, whatever clock the workspace keeps.
        sent_at = int(time.time()) - (_STALE_S if self.signature == "stale" else 0)
        secret = secrets.token_hex(16) if self.signature == "forged" else self.secret
        digest = hmac.new(secret.encode(), f"v0:{sent_at}:{body}".encode(), hashlib.sha256).hexdigest()
        return {"X-Slack-Request-Timestamp": str(sent_at), "X-Slack-Signature": f"v0={digest}"}
