"""The real service, journal and providers over the simulated clouds, with no sockets, threads or files.

Use it on virtual time: `pytestmark = virtual_time`.
"""

import asyncio
import copy
from contextlib import asynccontextmanager
from random import Random

import pytest

from hunter.clouds.gce.provider import GceProvider
from hunter.clouds.reading import config_class
from hunter.clouds.tpu.provider import TpuProvider
from hunter.clouds.vast.provider import VastProvider
from hunter.engine import Context, Intervals
from hunter.journal import resources
from hunter.model import JOURNAL_LABEL, Actor, Origin, ResourceState
from hunter.service import Service
from tests.clock import LoopClock
from tests.memory import MemoryDisk
from tests.simulated.compute import ComputeCloud, Delay, Settings
from tests.simulated.network import Network
from tests.simulated.tpu import TpuCloud
from tests.simulated.vast import VastCloud

virtual_time = pytest.mark.looptime(noop_cycles=0)  # idle cycles only help real sockets
SINGAPORE = ["asia-southeast1-a", "asia-southeast1-b", "asia-southeast1-c"]
PUBLIC_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + "A" * 43
ANN, BOB, ADMIN = (Actor(name, Origin.SLACK, restricted=True) for name in ("U0ANN", "U0BOB", "U0ADMIN"))


class World:
    """Stockouts take exactly 10 s, successes 40 s and deletes 30 s, unless a test says otherwise."""

    def __init__(self, seed=0, gce=None, tpu=None, vast=None):
        self.random = Random(seed)
        self.clock = LoopClock()
        self.disk = MemoryDisk()
        self.gce = gce or ComputeCloud(seed, Settings(Delay(10), Delay(40), Delay(30)))
        self.tpu = tpu or TpuCloud(seed=seed)
        self.vast = vast or VastCloud(seed=seed)
        self.clouds = {"gce": self.gce, "tpu": self.tpu, "vast": self.vast}
        self.networks = {name: Network(cloud, self.clock, 0.05) for name, cloud in self.clouds.items()}
        self.network = self.networks["gce"]
        self.config = {"gce": {"project": "acme-ml"}, "slack": {"admins": [ADMIN.name]}}
        self.intervals = Intervals()

    @property
    def now(self):
        return self.clock.now()

    def set(self, section, **keys):
        self.config.setdefault(section, {}).update(keys)

    def stock(self, zones, machines=9):
        for zone in zones:
            self.gce.set_stock(zone, machines, self.now)

    def elsewhere(self):
        """Another host: the same clouds and settings, and a journal of its own."""
        other = copy.copy(self)
        other.disk, other.config = MemoryDisk(), copy.deepcopy(self.config)
        return other

    async def start(self, clock=None, networks=None, connection=None):
        """A new process, for the caller to close. The arguments let a test stand in the middle."""
        config, clock, networks = (
            config_class().model_validate(self.config),
            clock or self.clock,
            networks or self.networks,
        )
        providers = {
            "gce": GceProvider(config, networks["gce"], clock, quotas=networks["gce"]),
            "tpu": TpuProvider(config, networks["tpu"], networks["tpu"], clock),
            "vast": VastProvider(config, networks["vast"], "simulated-key", clock),
        }
        journal, random = await self.disk.journal(clock, connection), Random(self.random.getrandbits(64))
        locks, searched = self.disk.locks(), tuple(providers)
        context = Context(journal, locks, providers, config.limits, clock, random, searched, self.intervals)
        return Service(config, context)

    @asynccontextmanager
    async def process(self, *, crash=False):
        """A process that winds down at the end of the block, or with `crash` is killed there."""
        service = await self.start()
        try:
            yield service
            if not crash:
                await service.wind_down()
        finally:
            await service.close(crash=crash)

    async def hunt(self, text):
        """What `run` does, in a process of its own. Returns the hunt once all is settled."""
        async with self.process() as service:
            hunt = (await service.hunt(text)).hunt
            await service.upkeep.settle()
            return (await service.hunts.get([hunt.id]))[0]

    async def cleanup(self):
        async with self.process() as service:
            return await service.upkeep.clean_up()

    def alive(self):
        return [machine for cloud in self.clouds.values() for machine in cloud.alive(self.now)]

    def history(self):
        return [created for cloud in self.clouds.values() for created in cloud.history(self.now)]

    async def holds_only(self, machines):
        """Once all has played out, the clouds and the journal have these machines of ours, and no more."""
        await asyncio.sleep(300)
        journal, names = await self.disk.journal(self.clock), sorted(machine.name for machine in machines)
        assert sorted(m.name for m in self.alive() if m.labels.get(JOURNAL_LABEL) == journal.uuid) == names
        live = await journal.read(resources.live)
        assert sorted((r.name, r.state) for r in live) == [(name, ResourceState.KEPT) for name in names]


async def begin(service, text, actor=None, **how):
    actor = actor or service.me
    [hunt] = await service.hunts.begin(
        [service.hunts.parse(text, actor)], actor, resumable=actor.restricted, **how
    )
    return hunt


async def snapshot(service, hunt):
    return (await service.hunts.get([hunt.id]))[0]


async def ended(service, hunt):
    return [update async for (update,) in service.hunts.follow([hunt.id])][-1]
