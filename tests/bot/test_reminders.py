import asyncio
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from bot.delivery.writer import Pace
from hunter.engine import Intervals
from hunter.model import Status
from tests.bot.office import ZONE
from tests.bot.strict import Fault
from tests.world import virtual_time

pytestmark = virtual_time
BERLIN = ZoneInfo("Europe/Berlin")
HOUR, DAY = 3600, 86400


def march(day, hour):
    """In 2027 Berlin's clocks go forward on Sunday the 28th."""
    return datetime(2027, 3, day, hour, tzinfo=BERLIN).timestamp()


@pytest.fixture(autouse=True)
def slow_days(world, office):
    world.clock.epoch = march(24, 12)
    world.intervals = Intervals(watch_s=300, heartbeat_s=HOUR, keep_alive_s=HOUR, recover_s=DAY, sweep_s=DAY)
    office.pace = Pace(notices_s=3300, boots_s=HOUR)  # so the hour of a message is exact
    world.set("idle", timezone="Europe/Berlin", alert_usd=10_000, after="30m", channel="C0TEAM")
    office.workspace.add_channel("C0TEAM", "team")
    world.gce.set_stock(ZONE, 20, world.clock.epoch)


async def machine(world, owner, options=""):
    return (await world.hunt(f"l4 {ZONE} --owner {owner} {options}")).machines[0].name


async def sleep_until(world, at):
    await asyncio.sleep(at - world.now)


def hours(messages):
    return [f"{datetime.fromtimestamp(float(message.ts), BERLIN):%a %H}" for message in messages]


async def test_a_week_with_restarts_and_a_clock_change_sends_exactly_these(office, world):
    anns, bobs = await machine(world, "U0ANN"), await machine(world, "U0BOB")
    await machine(world, "U0ADMIN")  # busy all week
    async with office.bot():
        office.make_idle(anns)
        office.make_idle(bobs)
        await sleep_until(world, march(25, 10))
    async with office.bot():  # a restart repeats nothing
        await office.bob.press(await office.bob.sees(bobs), "Keep 2d", "No reminders")
        await sleep_until(world, march(26, 8))
    await sleep_until(world, march(26, 14))
    async with office.bot():  # Friday's was missed
        await sleep_until(world, march(29, 8))
        office.api.down = True  # Monday's is issued, and outlives the process in the outbox
        await sleep_until(world, march(29, 11))
    office.api.down = False
    async with office.bot():
        await sleep_until(world, march(30, 12))
        await office.ann.press(await office.ann.sees(anns), "Delete", "is deleted")
        await sleep_until(world, march(31, 12))
    to_ann, to_bob = (office.public(channel=person.dm) for person in (office.ann, office.bob))
    assert hours(to_ann) == ["Thu 09", "Fri 14", "Sat 09", "Sun 09", "Mon 11", "Tue 09"]
    assert hours(to_bob) == ["Thu 09", "Sun 09", "Mon 11", "Tue 09", "Wed 09"]
    assert len(office.public()) - len(office.public("digest")) == 11 and not office.owed()
    assert to_ann[0].buttons == ["Keep 2d", "Stop", "Delete"] and to_ann[0].notified == {"U0ANN"}
    assert "so far" in to_ann[0].text and "under 5%" in to_ann[0].text


async def test_an_outage_of_days_ends_in_one_reminder(office, world):
    world.set("idle", channel=None)
    office.make_idle(await machine(world, "U0ANN"), DAY)
    office.api.faults.append(Fault(times=2, retry_after_s=23 * HOUR))
    async with office.bot():
        await sleep_until(world, march(26, 13))
    assert hours(office.public()) == ["Fri 10"] and not office.owed()


async def test_the_team_hears_of_owners_out_of_reach_and_of_other_machines(office, world):
    left, local = await machine(world, "U0GONE"), await machine(world, "carol")
    world.gce.plant(ZONE, "old-box", {}, world.now)
    for name in (left, local, "old-box"):
        office.make_idle(name, DAY)
    office.workspace.unreachable["U0GONE"] = "user_disabled"
    async with office.bot():
        digest = await office.bob.sees(f"digest.*{local} · carol.*old-box.*adopt", channel="C0TEAM")
        await office.bob.sees(f"{left}.*cannot message @U0GONE", channel="C0TEAM")
        await office.bob.press(digest, "Stop", "Only its owner")
        await office.admin.press(digest, "Stop", "is stopped")
    assert digest.buttons == ["Keep 2d", "Start", "Delete"]


async def test_a_reminder_of_many_machines_fits_even_once_every_button_is_pressed(office, world):
    for each in (await world.hunt(f"l4 {ZONE} --owner U0ANN --count 12")).machines:
        office.make_idle(each.name, DAY)
    async with office.bot():
        reminder = await office.ann.sees("12 machines are idle.*And 4 more")
        for nth in range(8):
            await office.ann.press(reminder, reminder.button("Keep", nth))
            await asyncio.sleep(1)
    assert reminder.text.count("asked to keep") == 8


async def test_dear_idleness_expiry_and_preemption_are_told_once_and_at_once(office, world):
    office.pace = Pace(notices_s=600)
    world.set("idle", alert_usd=0.5)
    idle, timed = await machine(world, "U0ANN"), await machine(world, "U0BOB", "--for 4h --then delete")
    spot = await machine(world, "U0ADMIN", "--spot")
    async with office.bot():
        office.make_idle(idle)
        world.gce.preempt(spot, world.now)
        await asyncio.sleep(5 * HOUR)
    [alert], [warning], [news] = (office.public(channel=p.dm) for p in (office.ann, office.bob, office.admin))
    assert f"{idle} is doing nothing" in alert.text
    assert f"deletes {timed}" in warning.text and "cannot extend" in warning.text
    assert f"preempted {spot}" in news.text and news.buttons == ["Start", "Delete"]


async def test_auto_stop_follows_only_a_warning_that_was_delivered(office, world):
    world.set("idle", auto_stop=True, channel=None)
    told, untold = await machine(world, "U0ANN"), await machine(world, "U0GONE")
    office.workspace.unreachable["U0GONE"] = "user_disabled"
    async with office.bot():
        office.make_idle(told)
        office.make_idle(untold)
        await asyncio.sleep(7 * HOUR)
    warning, done = office.public()
    assert "will be stopped in 2h" in warning.text and f"I stopped {told}" in done.text
    assert {m.name: m.status for m in world.alive()} == {told: Status.STOPPED, untold: Status.RUNNING}


async def test_a_reminder_is_posted_once_though_the_journal_cannot_be_written(office, world):
    office.make_idle(await machine(world, "U0ANN"), DAY)
    office.api.down = True
    async with office.bot():
        await asyncio.sleep(60)
        world.disk.set_writable(False)
        office.api.down = False
        await asyncio.sleep(600)
        world.disk.set_writable(True)
        await office.until(lambda: not office.owed())
    assert len(office.public(channel=office.ann.dm)) == 1


async def test_a_stop_warning_names_every_machine(office, world):
    world.set("idle", auto_stop=True)
    for each in (await world.hunt(f"l4 {ZONE} --owner U0ANN --count 10")).machines:
        office.make_idle(each.name, DAY)
    async with office.bot():
        warning = await office.ann.sees("will be stopped")
    assert all(name in warning.text for name in office.names())


async def test_warnings_that_an_outage_made_untrue_are_not_delivered(office, world):
    world.set("idle", auto_stop=True)
    used, idle = await machine(world, "U0ANN"), await machine(world, "U0ANN")
    await machine(world, "U0BOB", "--for 1h")
    office.make_idle(used, DAY)
    office.make_idle(idle, DAY)
    office.api.down = True
    async with office.bot():
        await asyncio.sleep(HOUR + 300)
    world.gce.set_use(used, world.now, gpu_percent=90, cpu_percent=40)
    await asyncio.sleep(300)
    office.api.down = False
    async with office.bot():
        await asyncio.sleep(60)
    [warning] = office.public("will be stopped")
    assert idle in warning.text and used not in warning.text
    assert not office.public(channel=office.bob.dm) and not office.owed()


async def test_the_digest_has_a_line_for_each_owner_and_names_no_stray(office, world):
    office.make_idle(await machine(world, "U0ANN"), DAY)
    async with office.bot():
        await office.bob.sees("digest.*@U0ANN: 1 machine is idle", channel="C0TEAM")
    for number in range(9):
        world.gce.plant(ZONE, f"box-{number}", {}, world.now)
    world.gce.plant(ZONE, "mislaid", {"managed-by": "gpu-hunter"}, world.now)
    await asyncio.sleep(DAY)
    async with office.bot():
        digest = await office.bob.sees(r"And 1 more.*idle all.*Strays.*1 running, at \$", channel="C0TEAM")
    assert "mislaid" not in digest.text


async def test_idle_shows_the_stopped_machines_that_a_reminder_may_leave_out(office, world):
    name = await machine(world, "U0ANN")
    world.gce.shut_down(name, world.now)
    await asyncio.sleep(120)
    world.gce.backdate(name, 8 * DAY, world.now)
    async with office.bot():
        answer = await office.ann.ask("/gpu idle")
    assert name in answer.text and "still paying" in answer.text
