"""A socket that can be made to fail, and signed HTTP."""

import hashlib
import hmac
import json
import secrets
import time
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlencode

import aiohttp
from aiohttp import web

from bot.demo import slack
from bot.demo.slack import Kind, Undelivered
from bot.demo.workspace import Json

Signature = Literal["good", "forged", "stale"]

_STALE_S = 600


class SocketMode(slack.SocketMode):
    def __init__(self, api, url):
        super().__init__(api.workspace, url)
        self.refuse_handshakes = False
        self.handshakes = 0  # tried, whether or not they were accepted
        self._api = api

    async def connected(self):
        await self._workspace.until(lambda: self._links)

    def expire_tickets(self) -> None:
        """Spoil the URLs given out so far. The SDK retries a refused one for ever, so a watchdog must act."""
        self._tickets.clear()

    async def disconnect(self, reason: str = "refresh_requested") -> None:
        """Ask the bot to reconnect, as Slack does every few hours, and send no more on the old links."""
        links, self._links = self._links, {}
        for link in links:
            await link.send_json({"type": "disconnect", "reason": reason})

    async def handle(self, request: web.Request) -> web.StreamResponse:
        self.handshakes += 1
        self._api.workspace.touch()
        if self.refuse_handshakes or self._api.down:
            raise web.HTTPServiceUnavailable
        return await super().handle(request)


@dataclass(frozen=True)
class SignedHttp:
    url: str
    secret: str
    signature: Signature

    async def deliver(self, kind: Kind, payload: Json) -> Json:
        if kind == "events_api":
            body, content_type = json.dumps(payload), "application/json"
        else:
            form = payload if kind == "slash_commands" else {"payload": json.dumps(payload)}
            body, content_type = urlencode(form), "application/x-www-form-urlencoded"
        headers = {"Content-Type": content_type, **self._signed(body)}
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
