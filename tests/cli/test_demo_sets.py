"""The demo's luck must let a whole set of machines come up in one zone."""

import pytest

from hunter.demo.compute.state import Settings
from tests.world import virtual_time

pytestmark = virtual_time


@pytest.mark.parametrize(("gpu", "count"), [("h100:8", 2), ("h100:8", 8), ("l4", 16)])
async def test_a_set_is_won(world, gpu, count):
    world.gce.settings.luck = Settings().luck
    won = await world.hunt(f"{gpu} us --spot --count {count} --same-zone --timeout 30m")
    assert len(won.machines) == count
