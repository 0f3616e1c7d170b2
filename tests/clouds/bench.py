"""A provider joined to its simulated cloud, and the steps that the engine would take with it."""

import asyncio
import itertools
import uuid
from dataclasses import dataclass, replace

import pytest

from hunter.clouds.provider import Provider
from hunter.errors import CloudError
from hunter.model import HUNT_LABEL, JOURNAL_LABEL, MANAGED_BY, OWNER_LABEL, Order, Request, Resource
from tests.simulated.network import Network

LABELS = dict([MANAGED_BY, (JOURNAL_LABEL, str(uuid.UUID(int=1))), (HUNT_LABEL, "7"), (OWNER_LABEL, "ann")])
_numbers = itertools.count(1)


def new_id():
    return str(uuid.UUID(int=next(_numbers), version=4))


async def refusal(call):
    with pytest.raises(CloudError) as caught:
        await call
    return caught.value


@dataclass
class Bench:
    provider: Provider
    network: Network
    request: Request
    serial: int = 0

    @property
    def cloud(self):
        return self.network.cloud

    @property
    def now(self):
        return self.network.clock.now()

    def alive(self):
        return {machine.name: machine.status for machine in self.cloud.alive(self.now)}

    async def survey(self, **changes):
        return await self.provider.survey(replace(self.request, **changes))

    async def resource(self, request=None, *, name=None, offering=None):
        offering = offering or (await self.provider.survey(request or self.request)).offerings[0]
        self.serial += 1
        name = name or f"hunt-{self.serial}"
        return Resource(name, self.provider.project, offering, new_id(), LABELS, self.now, sent_at=self.now)

    async def create(self, resource, **order):
        await self.provider.creates.take()
        return await self.provider.create(resource, Order(self.request, **order))

    async def follow(self, resource, operation):
        """The error that the operation ended with, if any."""
        async with asyncio.timeout(3600):
            while operation:
                if ended := await self.provider.wait(resource, operation):
                    return ended.error
                await asyncio.sleep(self.provider.traits.poll_s)
        return None

    async def attempt(self, resource):
        """The error of a create, whether it came at once or later."""
        try:
            return await self.follow(resource, await self.create(resource))
        except CloudError as error:
            return error

    async def machine(self):
        resource = await self.resource()
        assert await self.attempt(resource) is None
        return await self.seen(resource)

    async def seen(self, resource):
        seen = await self.provider.look(resource)
        fields = ("cloud_id", "started_at", "status", "ssh")
        return replace(resource, **{field: getattr(seen, field) for field in fields})

    async def change(self, verb, resource):
        return await self.follow(resource, await getattr(self.provider, verb)(resource, new_id()))

    async def remove(self, resource):
        async with asyncio.timeout(3600):
            while (seen := await self.provider.look(resource)) and resource.is_seen_in(seen):
                await self.change("delete", resource)
