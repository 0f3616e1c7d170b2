"""A small cloud, and machines whose use a test decides."""

from contextlib import contextmanager
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from tests.simulated.compute import ComputeCloud, Delay, Settings
from tests.simulated.network import BACKEND_ERROR
from tests.world import World

ZONE = "us-central1-a"
MINUTE, HOUR, DAY = 60, 3600, 86400


@pytest.fixture(name="world")
def small_world():
    settings = Settings(Delay(10), Delay(40), Delay(30))
    world = World(gce=ComputeCloud(0, settings, zones=[ZONE, "us-central1-b"], gpus=["l4", "h100"]))
    world.gce.set_stock(ZONE, 99, world.clock.epoch)
    return world


def set_time(world, local, timezone="UTC"):
    at = datetime.fromisoformat(local).replace(tzinfo=ZoneInfo(timezone)).timestamp()
    world.clock.epoch += at - world.now


async def win(world, owner="U0ANN", request="l4:2", *, idle=True, age_s=0):
    """The name of a new machine that has been idle, or busy, ever since it started `age_s` ago."""
    [machine] = (await world.hunt(f"{request} {ZONE} --owner {owner}")).machines
    if idle:
        rest(world, machine.name, since=world.gce.machine(machine.name, world.now).started_at)
    world.gce.backdate(machine.name, age_s, world.now)
    return machine.name


def plant(world, name, labels=None, *, idle=True, zone=ZONE):
    world.gce.plant(zone, name, labels or {}, world.now)
    if idle:
        rest(world, name)
    world.gce.backdate(name, 2 * DAY, world.now)


def rest(world, name, **how):
    world.gce.set_use(name, world.now, gpu_percent=0, cpu_percent=1, **how)


def work(world, name):
    world.gce.set_use(name, world.now, gpu_percent=90, cpu_percent=40)


@contextmanager
def failing(world, *words, reply=BACKEND_ERROR):
    """Calls whose path holds one of these words get this reply."""
    real = world.gce.handle
    world.gce.handle = lambda call, now: reply if any(w in call.path for w in words) else real(call, now)
    yield
    world.gce.handle = real


def names(items):
    return [getattr(item, "machine", item).name for item in items]
