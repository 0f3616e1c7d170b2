import pytest

from hunter.errors import UsageError
from tests.world import SINGAPORE, virtual_time

pytestmark = virtual_time


async def lookup(world, text):
    async with world.process() as service:
        return await service.catalog.lookup(text)


async def test_zones_are_those_that_the_project_can_use_and_prices_follow_the_config(world):
    world.set("gce", places=["asia-southeast1", "us-east4"])
    world.set("prices", **{"g2-standard-24@asia-southeast1": 1.5})
    [entry] = (await lookup(world, "2xL4 asia")).entries
    assert entry.live and entry.machine_type == "g2-standard-24"
    assert [(list(area.zones), area.prices.usd_per_hour) for area in entry.regions] == [(SINGAPORE, 1.5)]
    assert {host.request for host in entry.hosts} == {"l4:1", "l4:2", "l4:4", "l4:8"}


async def test_a_cloud_that_refuses_leaves_the_table_and_says_why(world):
    world.gce.settings.api_enabled = False
    [entry] = (await lookup(world, "h100")).entries
    assert not entry.live and entry.regions and "built-in table" in entry.notes[0]
    assert entry.prices.usd_per_hour is None and entry.prices.spot_usd_per_hour > 0


async def test_a_place_alone_lists_what_it_offers(world):
    found = await lookup(world, "europe-west4")
    names = {entry.accelerator for entry in found.entries}
    assert not found.detailed and {"l4", "tpu-v3-8"} <= names and "tpu-v4-8" not in names


@pytest.mark.parametrize(
    ("text", "hint"),
    [("l4:3", "1, 2, 4, 8"), ("l4 asia-southest1", "asia-southeast1"), ("l4 vast", "offers")],
)
async def test_a_mistake_names_what_would_work(world, text, hint):
    with pytest.raises(UsageError, match=hint):
        await lookup(world, text)


async def test_what_is_sold_as_flex_start_has_its_price(world):
    async with world.process() as service:
        [entry] = (await service.catalog.lookup("h100 us-central1")).entries
    assert entry.prices.usd_per_hour is None and entry.prices.flex_usd_per_hour == pytest.approx(
        11.06, abs=0.01
    )
