import asyncio
import re

import pytest

from tests.bot.office import ZONE
from tests.bot.strict import GPUS, User
from tests.world import SINGAPORE, virtual_time

pytestmark = virtual_time


async def test_one_card_follows_the_hunt_and_a_new_message_tells_the_owner(office, world):
    world.stock(SINGAPORE[1:])
    async with office.bot():
        await office.ann.type("/gpu l4:2 asia-southeast1")
        card = await office.ann.sees("No capacity: asia-southeast1-a", button="Cancel")
        assert "g2-standard-24 · $2.47/h" in card.text
        assert "Trying: asia-southeast1-b, asia-southeast1-c" in card.text
        outcome = await office.ann.sees("is yours", pings="U0ANN")
        await office.ann.sees("Won.*booting")
        await office.ann.sees("Won.*ready.*1 duplicate deleted")
        await office.until(lambda: not office.owed())
    [name] = office.names()
    assert f"gcloud compute ssh {name}" in outcome.text and "$2.47/h" in outcome.text
    assert (outcome.buttons, card.buttons) == (["Stop", "Delete"], [])
    assert list(office.workspace.messages.values()) == [card, outcome]


async def test_a_failed_driver_shows_on_the_card_and_in_the_list(office, world):
    world.stock([ZONE])
    async with office.bot():
        _, name = await office.ann.win()
        world.gce.machine(name, world.now).driver_works = False
        await office.ann.sees("Won.*driver failed")
        assert "driver failed" in (await office.ann.ask("/gpu list")).text


async def test_a_keep_alive_hunt_stays_a_card_until_its_time_is_up(office, world):
    world.stock([ZONE])
    async with office.bot():
        await office.ann.win(f"l4 {ZONE} spot keep-alive for=5m")
        card = await office.ann.sees("Keeping alive", button="Cancel")
        await office.ann.sees("is over, so preempted machines are not replaced", pings="U0ANN")
        await office.until(lambda: not card.buttons)


async def test_a_wide_hunt_is_shown_by_region_with_its_next_try(office):
    async with office.bot():
        await office.ann.type("/gpu l4 europe")
        card = await office.ann.sees("No capacity in any zone. Next try")
        assert re.search(r"No capacity: \d+ zones in europe-west4 \(3\)", card.text)


@pytest.mark.parametrize(
    ("text", "quota", "expected"),
    [
        (f"l4 {ZONE} timeout=1m", 64, "no capacity.*timeout=6h"),
        (f"l4 {ZONE}", 0, "not enough quota.*/gpu quota"),
    ],
)
async def test_a_failure_says_its_kind_and_what_to_try(office, world, text, quota, expected):
    world.gce.settings.gpu_quota = quota
    async with office.bot():
        await office.ann.type(f"/gpu {text}")
        await office.ann.sees(expected, pings="U0ANN", private=False)
        await office.until(lambda: not office.owed())


async def test_only_the_owner_or_an_admin_cancels(office):
    outsider = User(office.slack, "U0GUEST", team="T0OTHER")
    async with office.bot():
        await office.ann.type(f"/gpu l4 {ZONE}")
        card = await office.ann.sees(button="Cancel")
        assert "Only its owner" in (await office.bob.ask("/gpu cancel 1")).text
        await office.bob.press(card, "Cancel", "Only its owner")
        await outsider.click(card, "Cancel")
        await outsider.sees("Only its owner")
        cancel = card.button("Cancel")
        await office.admin.press(card, cancel, "is cancelled")
        await office.ann.sees("was cancelled by @U0ADMIN", pings="U0ANN")
        await office.ann.press(card, cancel, "is cancelled")
        await office.until(lambda: not card.buttons)
        assert "Cancelled by @U0ADMIN" in card.text


async def test_the_same_request_asks_first_and_the_answer_works_once(office):
    async with office.bot() as service:
        await office.ann.type(f"/gpu l4 {ZONE}")
        await office.ann.sees(button="Cancel")
        question = await office.ann.ask(f"/gpu L4 {ZONE}")
        assert len(await service.hunts.recent()) == 1
        again = question.button("Start another")
        await asyncio.gather(office.ann.click(question, again), office.ann.click(question, again))
        await office.ann.sees("started already")
        assert len(await service.hunts.recent()) == 2


async def test_two_quick_commands_cannot_both_slip_under_a_cap(office, world):
    world.set("caps", usd_per_hour_per_person=5)
    async with office.bot() as service:
        await asyncio.gather(*(office.ann.type(f"/gpu l4:4 {zone}") for zone in (ZONE, "us-east4-a")))
        await office.ann.sees(r"cap of \$5.00 an hour", private=True)
        assert len(await service.hunts.recent()) == 1


async def test_an_unknown_price_passes_no_cap(office, world):
    world.set("slack", service_account="default")
    async with office.bot():
        assert "price is unknown" in (await office.ann.ask("/gpu tpu-v3-8 spot")).text
        await office.ann.type("/gpu tpu-v3-8 us")
        await office.ann.sees("Hunting tpu-v3-8", button="Cancel")


async def test_the_lists_of_users_and_channels_hold(office, world):
    world.set("slack", users=["U0ANN"], channels=["C0ML"])
    async with office.bot() as service:
        for line in ("/gpu l4", "/gpu list", "/gpu cost", "/gpu"):
            assert "not among" in (await office.bob.ask(line)).text
        for line in ("/gpu l4", "/gpu plan l4", "/gpu"):
            assert "cannot be started here" in (await office.ann.ask(line)).text
        assert await service.hunts.recent() == []


async def test_a_channel_that_refuses_becomes_a_dm_and_says_so(office, world):
    world.stock([ZONE])
    office.workspace.add_channel("C0SECRET", "secret", refusal="channel_not_found")
    async with office.bot():
        outcome, _ = await office.ann.win(channel="C0SECRET")
        await office.ann.sees("in a DM", channel="C0SECRET", private=True)
        await office.ann.sees("Won", channel=office.ann.dm)
    assert outcome.channel == office.ann.dm and "/invite" in outcome.text


async def test_mistakes_are_answered_privately_and_stay_text(office, world):
    expected = {
        "<!channel> us": "channel",
        "l4 @here": "@here",
        "l4 us name=<@U0BOB>": "--name",
        "x" * 3900: "",
        "l4 us --on-ready id": "not allowed from Slack",
        "l4 vast": "Vast.ai is off",
        "lsit": "Did you mean /gpu list",
        "why": "Give a hunt's number",
        "why 99": "no hunt 99",
        "delete": "Name one machine",
        "stop <!here>": "no machine named",
        "keep box": "a machine and a time",
        "list <!everyone>": "I do not know",
        "cost soon": "not a duration",
    }
    async with office.bot():
        for text, words in expected.items():
            ack = await office.ann.type(f"/gpu {text}", raw=True)
            answer = await office.ann.sees(since=ack.mark)
            assert words in answer.text and answer.only_for == "U0ANN" and not answer.pings
    assert world.history() == []


async def test_text_is_understood_as_phones_deliver_it(office):
    async with office.bot():
        for text in ("Plan `l4:2\u00a0Asia-Southeast1`.", "*plan* 2xL4 singapore \u2014spot"):
            assert "g2-standard-24" in (await office.ann.ask(f"/gpu {text}")).text


async def test_every_example_in_the_help_works_under_the_default_caps(office):
    async with office.bot() as service:
        assert "--owner" not in (await office.ann.ask("/gpu help options")).text
        examples = re.findall(r"^(/gpu .*?)  ", (await office.ann.ask("/gpu help")).text, re.MULTILINE)
        for line in examples:
            await office.ann.type(line)
        await office.ann.sees("Plan for")
        await asyncio.sleep(5)
        assert len(await service.hunts.recent()) == len(examples) - 1 == 3


async def test_the_form_puts_each_error_by_its_field_and_then_hunts(office):
    async with office.bot():
        await office.ann.type("/gpu")
        wrong = {
            "GPUs per machine": 3,
            "Where": "singapor",
            "Stop after": "soon",
            "More options": "owner=bob",
        }
        errors = await office.ann.submit(wrong)
        assert errors.keys() == wrong.keys() and "singapore" in errors["Where"]
        right = {"GPUs per machine": 2, "Where": "singapore", "Stop after": "4h", "More options": None}
        assert await office.ann.submit(right | {"Tier": "spot", "Machines": 2}) == {}
        await office.ann.sees("l4:2 singapore --count 2 --spot --for 4h", channel=GPUS, button="Cancel")


async def test_plan_shows_the_cap_that_the_hunt_would_meet(office, world):
    world.set("caps", hunts_per_person=0)
    async with office.bot():
        assert "would not start. You have 0 hunts" in (await office.ann.ask("/gpu plan l4 us")).text
        assert "the cap is 0" in (await office.ann.ask("/gpu l4 us")).text


async def test_status_and_why_show_a_hunt_and_its_attempts(office):
    async with office.bot():
        await office.ann.type(f"/gpu l4 {ZONE}")
        await office.ann.sees("No capacity")
        assert (await office.ann.ask("/gpu status")).buttons == ["Cancel"]
        assert "No hunts" in (await office.bob.ask("/gpu status")).text
        theirs = await office.bob.ask("/gpu status all")
        assert "@U0ANN" in theirs.text and not theirs.buttons
        assert (await office.ann.ask("/gpu status 1")).text.startswith("Hunt 1\n")
        await asyncio.sleep(600)
        why = (await office.bob.ask("/gpu why #1")).text
        assert re.search(rf"No capacity · (\d+) attempts · last .*\n{ZONE} \(\1\)", why)
        assert why.count("No capacity ·") == 1
