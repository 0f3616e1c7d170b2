"""A provider wired to a simulated cloud, with the steps that the engine would take."""

import itertools
import uuid
from dataclasses import replace

from hunter.clock import LoopClock
from hunter.config import Config
from hunter.model import JOURNAL_LABEL, MANAGED_BY, Choice, Order, Request, Resource
from hunter.providers.gce import GceProvider
from hunter.providers.transport import Reply
from hunter.sim.compute import ComputeCloud, Settings
from hunter.sim.network import Network

PROJECT, ZONE, REGION = "test-project", "us-central1-a", "us-central1"
LABELS = dict([MANAGED_BY, (JOURNAL_LABEL, "j1")])
KEY = "ssh-ed25519 AAAAC3Nza"
_numbers = itertools.count(1)


def new_id():
    return str(uuid.UUID(int=next(_numbers)))


def ask(gpu="l4", gpus=1, places=(ZONE,), **options):
    return Request((Choice(gpu, gpus),), tuple(places), **options)


def refusal(status, reason, message, **more):
    errors = [{"reason": reason, "message": message}]
    return Reply(status, {"error": {"code": status, "message": message, "errors": errors, **more}})


class Bench:
    def __init__(self, gce=None, config=None, **settings):
        self.clock = LoopClock()
        self.cloud = ComputeCloud(1, Settings(**settings))
        self.network = Network(self.cloud, self.clock, latency_s=0.01)
        self.calls = self.network.watch()
        self.config = Config(gce={"project": PROJECT} | (gce or {}), **(config or {}))
        self.provider = GceProvider(self.config, self.network, self.clock)

    @property
    def now(self):
        return self.clock.now()

    async def resource(self, request=None, name=None):
        offering = (await self.provider.survey(request or ask())).offerings[0]
        return Resource(name or f"vm-{next(_numbers)}", PROJECT, offering, new_id(), LABELS)

    async def end(self, resource, operation):
        """The operation's error, if any."""
        while not (ended := await self.provider.wait(resource, operation)):
            pass
        return ended.error

    async def attempt(self, request=None):
        resource = await self.resource(request)
        return await self.end(resource, await self.provider.create(resource, Order(request or ask())))

    async def win(self, request=None, **order):
        resource = await self.resource(request)
        self.cloud.set_stock(resource.offering.zone, 1, self.now)
        operation = await self.provider.create(resource, Order(request or ask(), **order))
        assert await self.end(resource, operation) is None
        return await self.seen(resource)

    async def seen(self, resource):
        sighting = await self.provider.look(resource)
        return replace(resource, cloud_id=sighting.cloud_id, started_at=sighting.started_at, ssh=sighting.ssh)

    def body(self, resource):
        return self.cloud.machine(resource.name, self.now).body

    def metadata(self, resource):
        return {item["key"]: item["value"] for item in self.body(resource)["metadata"]["items"]}
