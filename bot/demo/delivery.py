"""Slack's side of Socket Mode, by which a payload reaches the bot."""

import asyncio
import secrets
from typing import Literal

import aiohttp
from aiohttp import web

from bot.demo.surfaces import Json
from bot.demo.workspace import APP, Workspace

Kind = Literal["slash_commands", "interactive", "events_api"]


class Undelivered(Exception):
    """The user saw an error: `dispatch_failed`, `operation_timeout`, or `http_401` and its like."""


class SocketMode:
    def __init__(self, workspace: Workspace, url: str) -> None:
        self._workspace = workspace
        self._url = url.replace("http", "ws", 1) + "/socket"
        self._tickets: set[str] = set()
        self._links: dict[web.WebSocketResponse, web.Request] = {}
        self._acks: dict[str, asyncio.Future[Json]] = {}
        self._sent = 0

    def new_ticket(self, _: Json) -> Json:
        """Answers `apps.connections.open`."""
        self._tickets.add(ticket := secrets.token_hex(12))
        return {"url": f"{self._url}?ticket={ticket}"}

    def drop(self) -> None:
        """Cut every connection without a word."""
        for request in self._links.values():
            if request.transport:
                request.transport.abort()
        self._links.clear()

    async def deliver(self, kind: Kind, payload: Json) -> Json:
        if not self._links:
            raise Undelivered("dispatch_failed")
        self._sent += 1
        link, envelope_id = list(self._links)[self._sent % len(self._links)], f"envelope-{self._sent}"
        envelope: Json = {"type": kind, "envelope_id": envelope_id, "payload": payload}
        envelope["accepts_response_payload"] = kind != "events_api"
        self._acks[envelope_id] = asyncio.get_running_loop().create_future()
        try:
            await link.send_json(envelope)
            return await self._acks[envelope_id]
        except ConnectionError as error:
            raise Undelivered("dispatch_failed") from error
        finally:
            del self._acks[envelope_id]

    async def handle(self, request: web.Request) -> web.StreamResponse:
        if (ticket := request.query.get("ticket", "")) not in self._tickets:
            raise web.HTTPUnauthorized
        self._tickets.remove(ticket)
        link = web.WebSocketResponse()
        await link.prepare(request)
        hello = {"type": "hello", "num_connections": len(self._links) + 1, "connection_info": {"app_id": APP}}
        await link.send_json(hello)
        self._links[link] = request
        self._workspace.touch()
        try:
            async for frame in link:
                if frame.type is aiohttp.WSMsgType.TEXT:
                    self._take_ack(frame.json())
        finally:
            self._links.pop(link, None)
            self._workspace.touch()
        return link

    def _take_ack(self, frame: Json) -> None:
        if (ack := self._acks.get(frame.get("envelope_id", ""))) and not ack.done():
            ack.set_result(frame.get("payload") or {})
