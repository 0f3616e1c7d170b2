import asyncio
import re

import pytest

from tests.bot.strict import GPUS
from tests.world import virtual_time

pytestmark = virtual_time


async def test_the_whole_form_is_judged_and_the_hunt_says_which_zone_has_no_price(office):
    async with office.bot() as service:
        await office.ann.type("/gpu")
        assert await office.ann.submit({"Accelerator": "h100", "Where": "europe", "Tier": "spot"}) == {}
        await office.ann.sees("h100 europe --spot", channel=GPUS, button="Cancel")
        note = await office.ann.sees("leaves out what has no known price, in europe", private=True)
        left_out = note.text.rpartition(" ")[2].rstrip(".")
        assert f"Skipped {left_out}" in (await office.ann.ask("/gpu plan h100 europe spot")).text
        await asyncio.sleep(300)
        tried = {attempt.zone for attempt in await service.hunts.attempts()}
    assert len(tried) > 1 and left_out not in tried


@pytest.mark.parametrize(
    ("entered", "field", "words"),
    [
        ({"Accelerator": "h100"}, "Tier", "Ask for it as Spot or as Flex-start."),
        ({"Accelerator": "h200", "Tier": "spot"}, "GPUs per machine", "use “Machines”"),
        ({"Tier": "flex"}, "Stop after", "Flex-start needs “Stop after”"),
        ({"Where": "us-central9"}, "Where", "Did you mean us-central1?"),
        ({"More options": "BEGIN OPENSSH PRIVATE KEY"}, "More options", "make a new pair"),
        ({"Where": "us", "Machines": 200}, "Machines", "cap of $100.00"),
        ({"Accelerator": "tpu-v3-8"}, "Accelerator", "service_account"),
        ({"More options": "ownr=me"}, "More options", "owner is not allowed from Slack"),
        ({"Where": "us", "More options": "max-price=0.01"}, "More options", "raise max-price"),
    ],
)
async def test_a_refusal_keeps_the_form_open_and_stands_at_its_field(office, entered, field, words):
    async with office.bot() as service:
        await office.ann.type("/gpu")
        errors = await office.ann.submit(entered)
        assert list(errors) == [field] and words in errors[field] and "--" not in errors[field]
        assert await service.hunts.recent() == []


async def test_after_a_slow_cloud_the_form_comes_back_filled_in(office, world):
    world.network.latency_s = 4
    async with office.bot():
        await office.ann.type("/gpu")
        await office.ann.submit({"Accelerator": "t4", "Where": "us-central9", "Stop after": "4h"})
        await office.ann.modal("Asking the cloud")
        form = await office.ann.modal("Where.*No zone matches.*Machines", timeout_s=60)
        form.entered.clear()  # Slack forgets what was in the fields that went
        await office.ann.submit({"Where": "us-central1"})
        await office.ann.sees("t4 us-central1 --for 4h", button="Cancel")


async def test_whoever_closes_the_form_meanwhile_is_told_privately(office, world):
    world.network.latency_s = 4
    async with office.bot():
        await office.ann.type("/gpu")
        await office.ann.submit({"Where": "us-central9"})
        await office.ann.close_modal()
        await office.ann.sees("No hunt was started. No zone matches", private=True)


async def test_a_refusal_that_no_field_can_mend_stands_at_the_top(office, world):
    world.set("caps", hunts_per_person=0)
    async with office.bot():
        await office.ann.type("/gpu")
        assert list(await office.ann.submit({"More options": "disk=200"})) == ["Accelerator"]


@pytest.mark.parametrize("options", ["", "disk=200 spot"])
async def test_what_the_form_suggests_can_be_entered_and_fits(office, world, options):
    world.set("caps", machines_per_person=4, usd_per_hour_per_person=100)
    asked = {"Accelerator": "h100", "GPUs per machine": 8, "Machines": 5, "More options": options}
    async with office.bot():
        await office.ann.type("/gpu")
        [(field, error)] = (await office.ann.submit(asked)).items()
        changes = dict(re.findall("“(.+?)” ([^;]+)", error.partition("This would fit:")[2].rstrip(".")))
        assert field == "Machines" and "max-price=" in changes["More options"]
        assert await office.ann.submit(changes) == {}
        await office.ann.sees("h100:8", button="Cancel")
