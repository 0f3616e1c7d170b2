"""The bot's HTTP face: `/healthz`, `/metrics` and, in HTTP mode, `/slack/events`."""

from collections import Counter
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web
from slack_bolt.adapter.aiohttp import to_aiohttp_response, to_bolt_request
from slack_bolt.async_app import AsyncApp

from bot.delivery.writer import Shared
from bot.running.socket import Socket
from bot.views.machines import usd_per_hour
from hunter.errors import HunterError, JournalError
from hunter.journal import hunts, resources
from hunter.model import HuntState, ResourceState, Status

EVENTS_PATH = "/slack/events"


@dataclass(frozen=True, slots=True)
class Site:
    shared: Shared
    app: AsyncApp
    socket: Socket | None  # None in HTTP mode

    @asynccontextmanager
    async def serve(self, host: str, port: int) -> AsyncIterator[int]:
        """Yields the port, which the system picks if given 0."""
        site = web.Application()
        site.router.add_get("/healthz", self._health)
        site.router.add_get("/metrics", self._metrics)
        if self.socket is None:
            site.router.add_post(EVENTS_PATH, self._event)
        runner = web.AppRunner(site, access_log=None, shutdown_timeout=0.5)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, host, port, backlog=1024).start()
            except OSError as error:
                fix = "Change --port or `slack.port`."
                raise HunterError(f"Cannot listen on {host}:{port}: {error.strerror}. {fix}") from None
            yield runner.addresses[0][1]
        finally:
            await runner.cleanup()

    async def _event(self, request: web.Request) -> web.Response:
        """Bolt checks the signature and its age."""
        try:
            response = await self.app.async_dispatch(await to_bolt_request(request))
        except (ValueError, AttributeError, TypeError):  # Bolt parses before it checks
            raise web.HTTPBadRequest from None
        return await to_aiohttp_response(response)

    async def _health(self, _: web.Request) -> web.Response:
        checks = {"token": not self.shared.api.token_refused, "journal": True}
        if self.socket:
            checks["socket"] = self.socket.connected
        try:
            await self.shared.service.journal.read(hunts.revision)
        except JournalError:
            checks["journal"] = False
        healthy = all(checks.values())
        return web.json_response({"ok": healthy, **checks}, status=200 if healthy else 503)

    async def _metrics(self, _: web.Request) -> web.Response:
        journal, writer = self.shared.service.journal, self.shared.writer
        under_way, live = await journal.read(lambda tx: (hunts.unended(tx), resources.live(tx)))
        kept = [resource for resource in live if resource.state is ResourceState.KEPT]
        states, statuses = Counter(hunt.state for hunt in under_way), Counter(m.status for m in kept)
        surplus = sum(resource.state is ResourceState.SURPLUS for resource in live)
        calls = {f'method="{m}",result="{r}"': count for (m, r), count in self.shared.api.calls.items()}
        backlog = {'lane="post"': writer.posts.backlog, 'lane="edit"': writer.edits.backlog}
        rows = [
            *_metric(
                "hunts", "Hunts under way.", {f'state="{s}"': states[s] for s in HuntState if not s.ended}
            ),
            *_metric("machines", "Machines handed over.", {f'status="{s}"': statuses[s] for s in Status}),
            *_metric("usd_per_hour", "List price of the machines that run.", {"": usd_per_hour(kept)}),
            *_metric("surplus_resources", "To be deleted, and not confirmed gone.", {"": surplus}),
            *_metric("slack_backlog", "Messages waiting for Slack.", backlog),
            *_metric("slack_calls_total", "Calls to Slack.", calls),
        ]
        if socket := self.socket:
            rows += _metric("socket_connected", "Whether the socket is up.", {"": int(socket.connected)})
            rows += _metric("socket_rebuilds_total", "Times the watchdog stepped in.", {"": socket.rebuilds})
        return web.Response(text="\n".join(rows) + "\n")


def _metric(name: str, meaning: str, samples: Mapping[str, float]) -> Iterator[str]:
    """Prometheus's text format; `samples` are by their labels."""
    yield f"# HELP gpu_hunter_{name} {meaning}"
    yield f"# TYPE gpu_hunter_{name} {'counter' if name.endswith('_total') else 'gauge'}"
    for labels, value in samples.items():
        yield f"gpu_hunter_{name}{labels and f'{{{labels}}}'} {round(value, 6)}"
