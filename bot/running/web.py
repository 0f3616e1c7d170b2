"""The bot's HTTP server: `/healthz`, `/metrics` and, in HTTP mode, `/slack/events`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web
from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Counter,
    Gauge,
    disable_created_metrics,
    generate_latest,
)
from slack_bolt.adapter.aiohttp import to_aiohttp_response, to_bolt_request
from slack_bolt.async_app import AsyncApp

from bot.delivery.writer import Shared
from bot.running.socket import Socket
from hunter.errors import HunterError, JournalError
from hunter.model import HuntState, ResourceState, Status
from hunter.support.logs import redact
from hunter.watch.reports.wording import usd_per_hour

EVENTS_PATH = "/slack/events"
disable_created_metrics()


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
        upkeep = self.shared.service.upkeep
        try:
            trouble = await upkeep.cloud_trouble()
            checks["cloud"], journal = not trouble, upkeep.journal_trouble()
        except JournalError as error:
            trouble, journal = [], str(error)
        checks["journal"] = journal is None
        reasons = [redact(text) for text in (journal, *trouble) if text]
        said = {"trouble": reasons} if reasons else {}
        healthy = all(checks.values())
        return web.json_response({"ok": healthy, **checks, **said}, status=200 if healthy else 503)

    async def _metrics(self, _: web.Request) -> web.Response:
        under_way, live = await self.shared.service.upkeep.open_work()
        registry, writer = CollectorRegistry(), self.shared.writer  # afresh, as every value is read afresh
        others = (await self.shared.service.machines.list(check=False)).unsettled
        if self.shared.service.upkeep.journal_trouble():  # then nothing in flight can be settled
            others = [each for each in live if each.state is not ResourceState.KEPT]
        kept = [resource for resource in live if resource.state is ResourceState.KEPT]

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"gpu_hunter_{name}", meaning, labels, registry=registry)

        hunts = gauge("hunts", "Hunts under way.", "state")
        machines = gauge("machines", "Machines handed over.", "status")
        for state in (state for state in HuntState if not state.ended):
            hunts.labels(state).set(sum(hunt.state is state for hunt in under_way))
        for status in Status:
            machines.labels(status).set(sum(machine.status is status for machine in kept))
        gauge("usd_per_hour", "List price of all that may be running.").set(usd_per_hour([*kept, *others]))
        gauge("unsettled_resources", "Not machines, and yet perhaps billing.").set(len(others))
        surplus = sum(resource.state is ResourceState.SURPLUS for resource in live)
        gauge("surplus_resources", "To be deleted, and not confirmed gone.").set(surplus)
        backlog = gauge("slack_backlog", "Messages waiting for Slack.", "lane")
        backlog.labels("post").set(writer.posts.backlog)
        backlog.labels("edit").set(writer.edits.backlog)
        calls = Counter("gpu_hunter_slack_calls", "Calls to Slack.", ("method", "result"), registry=registry)
        for labels, count in self.shared.api.calls.items():
            calls.labels(*labels).inc(count)
        if self.socket:
            gauge("socket_connected", "Whether the socket is up.").set(self.socket.connected)
            rebuilds = Counter(
                "gpu_hunter_socket_rebuilds", "Times the socket was replaced.", registry=registry
            )
            rebuilds.inc(self.socket.rebuilds)
        return web.Response(
            body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        )
