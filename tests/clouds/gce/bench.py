"""The bench for Compute Engine, whose tests vary the request and the config."""

from hunter.clouds.gce.provider import GceProvider
from hunter.clouds.reading import config_class
from hunter.clouds.transport import Reply
from hunter.model import Choice, Order, Request
from tests.clock import LoopClock
from tests.clouds import bench
from tests.simulated.compute import ComputeCloud, Settings
from tests.simulated.network import Network

PROJECT, ZONE, REGION = "test-project", "us-central1-a", "us-central1"
KEY = "ssh-ed25519 AAAAC3Nza"


def ask(gpu="l4", gpus=1, places=(ZONE,), **options):
    return Request((Choice(gpu, gpus),), tuple(places), **options)


def refusal(status, reason, message, **more):
    errors = [{"reason": reason, "message": message}]
    return Reply(status, {"error": {"code": status, "message": message, "errors": errors, **more}})


class Bench(bench.Bench):
    def __init__(self, gce=None, config=None, **settings):
        self.clock = LoopClock()
        self.config = config_class()(gce={"project": PROJECT} | (gce or {}), **(config or {}))
        network = Network(ComputeCloud(1, Settings(**settings)), self.clock, latency_s=0.01)
        self.calls = network.watch()
        super().__init__(GceProvider(self.config, network, self.clock, quotas=network), network, ask())

    async def outcome(self, request=None):
        """The error of a create that Google accepted, if any."""
        resource = await self.resource(request)
        return await self.follow(resource, await self.provider.create(resource, Order(request or ask())))

    async def win(self, request=None, **order):
        resource = await self.resource(request)
        self.cloud.set_stock(resource.offering.zone, 1, self.now)
        operation = await self.provider.create(resource, Order(request or ask(), **order))
        assert await self.follow(resource, operation) is None
        return await self.seen(resource)

    def body(self, resource):
        return self.cloud.machine(resource.name, self.now).body

    def metadata(self, resource):
        return {item["key"]: item["value"] for item in self.body(resource)["metadata"]["items"]}
