"""What lies between a provider and a simulated cloud: latency and faults."""

import asyncio
from dataclasses import dataclass, field
from typing import Literal

from aiohttp import web

from hunter.clouds.transport import Call, Reply
from hunter.demo import network
from hunter.demo.network import TOKEN
from hunter.errors import CloudError, Kind
from tests.clock import LoopClock

BACKEND_ERROR = Reply(503, {"error": {"code": 503, "message": "Backend Error"}})


@dataclass(slots=True)
class Fault:
    """Spoils the next `times` calls of one kind.

    refuse: answer `reply` and do nothing. fail_after: act, then answer `reply`. lose_reply: act, then drop
    the connection. drop: drop it and do nothing. arrive_late: drop it, and act `delay_s` later.
    """

    kind: str
    how: Literal["refuse", "fail_after", "lose_reply", "drop", "arrive_late"]
    times: int = 1
    reply: Reply = field(default_factory=lambda: BACKEND_ERROR)
    delay_s: float = 3.0


@dataclass(frozen=True, slots=True)
class Seen:
    at: float
    kind: str
    call: Call


class Network(network.Network):
    def __init__(self, cloud, clock=None, latency_s=0.0):
        super().__init__(cloud, clock or LoopClock())
        self.latency_s = latency_s
        self.faults: list[Fault] = []
        self.chaos = lambda kind: None  # asked when no fault is queued
        self.watchers = []

    def watch(self):
        """A list that grows with every call from now on."""
        calls: list[Seen] = []
        self.watchers.append(calls.append)
        return calls

    async def send(self, call):
        kind = self.cloud.kind(call)
        for watcher in self.watchers:
            watcher(Seen(self.clock.now(), kind, call))
        fault = self._fault(kind)
        answer = BACKEND_ERROR
        if fault and fault.how == "arrive_late":
            asyncio.get_running_loop().call_later(fault.delay_s, self._handle, call)
        elif not fault or fault.how not in ("refuse", "drop"):
            answer = self._handle(call)  # before any await: a caller's death cannot recall a call
        await asyncio.sleep(self.latency_s)
        if fault is None:
            return await self._held(call, answer)
        if fault.how in ("refuse", "fail_after"):
            return fault.reply
        raise CloudError(Kind.UNKNOWN, "No answer: the connection dropped.")

    def _fault(self, kind):
        for fault in self.faults:
            if fault.kind == kind and fault.times > 0:
                fault.times -= 1
                return fault
        return self.chaos(kind)


def serve(transport):
    """`/token` gives `TOKEN` to any key file whose `token_uri` points there."""
    return network.serve(transport, _tokens_and_drops)


@web.middleware
async def _tokens_and_drops(request, handler):
    if request.path == "/token":
        return web.json_response({"access_token": TOKEN, "expires_in": 3600})
    try:
        return await handler(request)
    except CloudError:
        if request.transport:
            request.transport.abort()
        return web.Response()
