"""The bot's listeners, cards and reminders over the simulated clouds and Slack, without sockets."""

import asyncio
import json
import re
from contextlib import asynccontextmanager

from slack_bolt.request.async_request import AsyncBoltRequest

from bot.delivery.api import SlackApi
from bot.delivery.card import Cards
from bot.delivery.notices import NoticeSender
from bot.delivery.writer import Pace, Shared, Writer
from bot.listeners.app import Listeners
from hunter.support.tasks import Tasks
from tests.bot.strict import GPUS, Slack, User, WebApi, Workspace
from tests.world import ADMIN, ANN, BOB

ZONE = "us-central1-a"
PATIENCE_S = 600  # of virtual time


class DirectApi(SlackApi):
    async def _respond(self, url, **body):
        await self._client.api_call("response_url", json={"key": url.rpartition("/")[2], **body})
        return {}


class DirectDelivery:
    def __init__(self, app):
        self.app = app

    async def deliver(self, kind, payload):
        response = await self.app.async_dispatch(AsyncBoltRequest(body=payload, mode="socket_mode"))
        assert response.status == 200
        return json.loads(response.body or "{}")


class Person(User):
    async def sees(self, pattern="", **filters):
        return await super().sees(pattern, timeout_s=PATIENCE_S, **filters)

    async def press(self, on, button, pattern=""):
        """Click, and wait for a private answer."""
        ack = await self.click(on, button)
        return await self.sees(pattern, since=ack.mark, private=True)

    async def win(self, text=f"l4 {ZONE}", channel=GPUS):
        """Hunt, and return the outcome and the machine's name."""
        ack = await self.type(f"/gpu {text}", channel)
        outcome = await self.sees("is yours", since=ack.mark)
        return outcome, re.search(r"(\S+) is yours", outcome.text)[1]


class Office:
    """Slack, with its rate limits, outlives each run of the bot."""

    def __init__(self, world):
        self.world = world
        self.workspace = Workspace(world.clock)
        self.api = WebApi(self.workspace, rate_limits=True)
        self.slack = Slack(self.api, "http://127.0.0.1")
        self.ann, self.bob, self.admin = (Person(self.slack, actor.name) for actor in (ANN, BOB, ADMIN))
        self.pace = Pace()

    @asynccontextmanager
    async def bot(self):
        """Runs until the end of the block, where it is killed."""
        async with self.world.process(crash=True) as service:
            tasks, api = Tasks(), DirectApi(self.api.client())
            try:
                await service.upkeep.serve_bot()
                shared = Shared(service, api, Writer(self.pace, tasks))
                cards = Cards(shared)
                vital = [
                    tasks.spawn("bot", w)
                    for w in (cards.run(), cards.watch_readiness(), NoticeSender(shared).run())
                ]
                app = Listeners(service, api, cards, tasks).app(self.api.client(), None)
                self.slack.use(DirectDelivery(app))
                yield service
                assert not any(task.done() for task in vital)
            finally:
                await tasks.close()

    def public(self, pattern="", **filters):
        return self.workspace.find(pattern, private=False, **filters)

    def calls(self, method):
        return [call for call in self.api.calls if call.method == method]

    def owed(self):
        """What the journal says that Slack has yet to be told."""
        return self.world.disk.db.execute(
            "SELECT hunt_id FROM cards WHERE NOT end_told UNION SELECT key FROM outbox"
        ).fetchall()

    def names(self):
        return sorted(machine.name for machine in self.world.alive())

    def make_idle(self, name, for_s=0):
        now = self.world.now
        self.world.gce.backdate(name, for_s, now)
        self.world.gce.set_use(
            name, now, gpu_percent=0, cpu_percent=1, since=now - for_s - 3600 * bool(for_s)
        )

    async def until(self, condition):
        async with asyncio.timeout(PATIENCE_S):
            while not condition():
                await asyncio.sleep(1)
