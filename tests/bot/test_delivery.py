import asyncio
import math
import re
from functools import partial

import pytest

from bot.delivery.api import UnavailableError
from bot.delivery.writer import Pace, Writer
from bot.views.blocks import say
from bot.views.text import escape
from hunter.support.tasks import Tasks
from tests.bot.office import ZONE, DirectApi, Person
from tests.bot.strict import GPUS, Fault
from tests.world import ANN, begin, virtual_time

pytestmark = virtual_time


async def test_a_restarted_bot_resumes_its_hunt_and_edits_the_same_card(office, world):
    async with office.bot():
        await office.ann.type(f"/gpu l4 {ZONE}")
        card = await office.ann.sees("No capacity", button="Cancel")
    world.stock([ZONE])
    async with office.bot():
        outcome = await office.ann.sees("is yours")
        await office.until(lambda: "Won" in card.text)
    async with office.bot():
        await office.until(lambda: not office.owed())
        world.gce.shut_down(office.names()[0], world.now)  # a change to a hunt that is done with
        await asyncio.sleep(700)
    assert office.public() == [card, outcome, *office.public("somebody", channel=office.ann.dm)]
    assert not office.owed()


async def test_a_hunt_that_was_won_before_it_had_a_card_is_still_announced(office, world):
    world.stock([ZONE])
    async with world.process(crash=True) as service:
        await begin(service, f"l4 {ZONE}", ANN, reply_to=GPUS)
        await asyncio.sleep(60)
    await world.hunt(f"l4 {ZONE}")  # from the command line, so not Slack's to hear of
    async with office.bot():
        outcome = await office.ann.sees("is yours")
        await asyncio.sleep(60)
    assert office.public() == [outcome] and not office.owed()


@pytest.mark.parametrize("kill_at_s", [0.1, 0.3, 0.5, 5, 40.3, 40.5, 41, 42, 75])
async def test_a_kill_at_any_moment_loses_no_outcome(office, world, kill_at_s):
    world.stock([ZONE])
    office.api.faults.append(Fault(times=math.inf, delay_s=0.3))
    async with office.bot() as service:
        await begin(service, f"l4 {ZONE}", ANN, reply_to=GPUS)
        await asyncio.sleep(kill_at_s)
    async with office.bot():
        await office.ann.sees("is yours")
        await office.until(lambda: not office.owed())
    [name] = office.names()
    # A kill between Slack taking a message and the journal noting it repeats that one message.
    assert office.public(f"{name} is yours") and len(office.public()) <= 3
    assert all("Won" in card.text for card in office.public("attempt")[-1:])


async def test_a_dead_slack_delays_no_hunt_and_hears_of_it_afterwards(office, world):
    world.stock([ZONE, "us-central1-b"])
    async with office.bot():
        await office.ann.type("/gpu l4 us-central1")
        card = await office.ann.sees(button="Cancel")
        office.api.down = True
        await asyncio.sleep(80)
        assert len(world.history()) > 1 and len(office.names()) == 1
        await asyncio.sleep(1000)
        assert len(office.api.calls) < 80
    office.api.down = False
    async with office.bot():
        await office.ann.sees("is yours")
        await office.until(lambda: "Won" in card.text)


@pytest.mark.parametrize(
    ("fault", "least_s"),
    [
        ({"retry_after_s": 30}, 30),
        ({"status": 503}, 1),
        ({"status": 403}, 1),
        ({"error": "token_revoked"}, 1),
        ({"error": "accesslimited"}, 1),
        ({"error": {"from": "a gateway"}}, 1),
    ],
)
async def test_a_refused_outcome_is_sent_again_no_sooner_than_asked(office, world, fault, least_s):
    world.stock([ZONE])
    async with office.bot():
        await office.ann.type(f"/gpu l4 {ZONE}")
        await office.ann.sees(button="Cancel")
        office.api.faults.append(Fault("chat.postMessage", **fault))
        await office.ann.sees("is yours", channel=GPUS)
    _, refused, taken = office.calls("chat.postMessage")
    assert refused.error and taken.at - refused.at >= least_s - 0.001


async def test_a_deleted_card_is_posted_again(office):
    async with office.bot():
        await office.ann.type(f"/gpu l4 {ZONE}")
        office.workspace.delete(await office.ann.sees(button="Cancel"))
        await asyncio.sleep(60)
    assert len(office.public(button="Cancel")) == 1


async def test_a_hunt_that_slack_takes_nowhere_is_not_posted_for_ever(office):
    office.workspace.refusals[GPUS] = "is_archived"
    office.workspace.unreachable["U0ANN"] = "user_disabled"
    async with office.bot():
        await office.ann.type(f"/gpu l4 {ZONE} timeout=5m")
        await asyncio.sleep(400)
    assert len(office.calls("chat.postMessage")) == 3 and not office.owed()


async def test_a_fleet_is_announced_from_its_first_machine_in_a_few_messages(office, world):
    world.gce.settings.gpu_quota = 300
    world.set("caps", usd_per_hour_per_person=1000)
    async with office.bot():
        await office.ann.type(f"/gpu l4 {ZONE} count=250")
        world.stock([ZONE], 1)
        await office.ann.sees("is yours. That makes 1 of 250")
        world.stock([ZONE], 249)
        await office.ann.sees("That makes 250 of 250")
    told = [re.search(r"(\d+) machines are yours|$", m.text)[1] or 1 for m in office.public("yours")]
    assert sum(map(int, told)) == 250 and len(told) <= 8


async def test_many_hunts_share_the_rate_limits_and_outcomes_go_first(office, world):
    world.stock(["us-east4-a"])
    async with office.bot():
        await office.ann.type("/gpu l4 us-east4-a")
        for number in range(80):
            await Person(office.slack, f"U{number:04}").type(f"/gpu l4 {ZONE}")
        await office.ann.sees("is yours")
        assert len(office.public(button="Cancel")) < 60
        await asyncio.sleep(180)
    assert len(office.public(button="Cancel")) == 80
    assert len(office.calls("chat.update")) > 100 and not any(call.error for call in office.api.calls)


async def test_a_job_that_crashes_is_tried_again_and_holds_up_no_other():
    tasks, done, crashes = Tasks(), [], [ValueError()]

    async def job(name):
        if crashes:
            raise crashes.pop()
        done.append(name)

    lane = Writer(Pace(), tasks).posts
    for name in ("first", "second"):
        lane.submit(GPUS, name, partial(job, name))
    await asyncio.sleep(120)
    await tasks.close()
    assert done == ["second", "first"]


async def test_a_message_that_keeps_failing_backs_off_alone():
    tasks, tries, done = Tasks(), [], asyncio.Event()

    async def poison():
        tries.append(1)
        raise UnavailableError("internal_error")

    async def card():
        done.set()

    lane = Writer(Pace(), tasks).posts
    for _ in range(300):
        lane.submit(GPUS, "poison", poison, urgent=True)
        await asyncio.sleep(1)
    lane.submit(GPUS, "card", card)
    await asyncio.wait_for(done.wait(), 3)
    await tasks.close()
    assert 5 < len(tries) < 20


@pytest.mark.parametrize(("error", "cards"), [("edit_window_closed", 1), ("message_not_found", 2)])
async def test_refused_edits_do_not_flood_the_channel(office, error, cards):
    office.api.faults.append(Fault("chat.update", times=math.inf, error=error))
    async with office.bot():
        await office.ann.type(f"/gpu l4 {ZONE}")
        await asyncio.sleep(300)
    assert len(office.public(button="Cancel")) == cards


async def test_only_a_call_with_the_token_shows_that_it_works_again(office):
    api = DirectApi(office.api.client())
    office.api.faults.append(Fault("chat.postMessage", error="token_revoked"))
    with pytest.raises(UnavailableError):
        await api.post(GPUS, say("hello"))

    async def accept(url, **body):
        return {}

    api._respond = accept
    await api.call("response_url", url="http://127.0.0.1/respond")
    assert api.token_refused
    await api.post(GPUS, say("hello"))
    assert not api.token_refused


def test_long_text_is_cut_between_entities_and_mentions():
    for padding in range(2990, 3000):
        for tail in (escape("&&&&"), "<@U0ANN> hello"):
            text = say("x" * padding + tail).blocks[0]["text"]["text"]
            assert len(text) <= 3000 and re.fullmatch(r"x+(&amp;|<@U0ANN>|[ helo])*…", text)
