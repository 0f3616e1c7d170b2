import asyncio
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from hunter.journal import resources
from hunter.model import Status
from hunter.watch.notices import outbox
from hunter.watch.notices.kinds import Alert, Digest, Expiring, Preempted, Reminder, Stopped, StopWarning
from tests.idle.kit import (
    DAY,
    HOUR,
    MINUTE,
    failing,
    names,
    plant,
    rest,
    set_time,
    small_world,
    win,
    work,
)
from tests.simulated.network import Fault
from tests.world import ANN, BOB, virtual_time

pytestmark = virtual_time
world_fixture = small_world


class Front:
    """Calls `issue` as a bot would. Each `run` is a process that is killed at its end."""

    def __init__(self, world, *, delivers=True):
        self.world, self.delivers, self.told = world, delivers, []

    async def run(self, for_s=0, every_s=30 * MINUTE):
        start, before = self.world.clock.monotonic(), len(self.told)
        async with self.world.process(crash=True) as service:
            for tick in range(int(for_s // every_s) + 1):
                await asyncio.sleep(start + tick * every_s - self.world.clock.monotonic())
                for notice in await service.notices.issue_due():
                    assert notice in await service.notices.waiting()
                    self.told.append((self.world.now, notice))
                    if self.delivers:
                        await service.notices.done(notice, delivered=True)
        return [notice for _, notice in self.told[before:]]

    def diary(self, timezone="UTC"):
        return [
            f"{datetime.fromtimestamp(at, ZoneInfo(timezone)):%a %H:%M} {type(n).__name__} {n.owner}".strip()
            for at, n in self.told
        ]


def kinds(notices):
    return [type(notice) for notice in notices]


def after_nine(world):
    """Not a fixture, as those run before the loop's time turns virtual."""
    set_time(world, "2027-03-01 10:00")
    world.set("idle", alert_usd=1e9)
    return Front(world)


async def after_the_round(world):
    """The next one is 23 hours away."""
    front = after_nine(world)
    await front.run()
    return front


async def test_a_week_with_restarts_and_a_clock_change(world):
    front = after_nine(world)
    berlin = "Europe/Berlin"
    world.set("idle", timezone=berlin)
    set_time(world, "2027-03-24 06:00", berlin)
    anns, bobs = await win(world, age_s=DAY), await win(world, BOB.name, idle=False, age_s=DAY)

    async def up(start, hours):
        set_time(world, f"2027-03-{start}", berlin)
        await front.run(hours * HOUR, every_s=HOUR)

    await up("24 07:00", 5)  # the first start, before the time
    await up("24 12:30", 23)  # a restart repeats nothing
    rest(world, bobs)
    await up("26 14:00", 2)  # down at nine
    async with world.process() as service:
        await service.machines.keep(bobs, 2 * DAY, BOB)
    await up("26 17:00", 63)  # the clocks go forward on Sunday
    await up("31 07:00", 5)  # down all Tuesday
    work(world, anns)
    await up("31 13:00", 22)
    assert front.diary(berlin) == [
        "Wed 09:00 Reminder U0ANN",
        "Thu 09:30 Reminder U0ANN",
        "Fri 14:00 Reminder U0ANN",
        "Fri 14:00 Reminder U0BOB",
        "Sat 09:00 Reminder U0ANN",
        "Sun 09:00 Reminder U0ANN",
        "Mon 09:00 Reminder U0ANN",
        "Mon 09:00 Reminder U0BOB",
        "Wed 07:00 Reminder U0ANN",
        "Wed 07:00 Reminder U0BOB",
        "Thu 09:00 Reminder U0BOB",
    ]


@pytest.mark.parametrize(("day", "told"), [("2027-03-28", "Sun 03:30"), ("2027-10-31", "Sun 02:30")])
async def test_a_time_that_a_clock_change_skips_or_repeats_comes_once(world, day, told):
    front = after_nine(world)
    world.set("idle", timezone="Europe/Berlin", remind_at="02:30")
    await win(world, age_s=DAY)
    set_time(world, f"{day} 01:00", "Europe/Berlin")
    await front.run(5 * HOUR)
    assert front.diary("Europe/Berlin") == [f"{told} Reminder U0ANN"]


async def test_a_wrong_clock_neither_repeats_nor_silences(world):
    front = after_nine(world)
    await win(world, age_s=3 * DAY)
    for when, expected in [("2027-03-01", 1), ("2027-02-28", 0), ("2027-03-20", 1), ("2027-03-02", 1)]:
        set_time(world, f"{when} 10:00")
        assert len(await front.run()) == expected, when


async def test_the_reminder_and_the_digest_say_what_each_thing_is(world):
    front = after_nine(world)
    idle, stopped, doubtful = [await win(world, age_s=DAY) for _ in range(3)]
    just_stopped, from_a_shell = await win(world), await win(world, "carol", age_s=DAY)
    for name in (stopped, just_stopped):
        world.gce.shut_down(name, world.now)
    await asyncio.sleep(MINUTE)
    world.gce.backdate(stopped, 8 * DAY, world.now)
    journal = await world.disk.journal(world.clock)
    [row] = await journal.read(resources.named, doubtful)
    world.disk.db.execute("DROP TRIGGER kept_and_surplus_are_never_undone")
    await journal.write(lambda tx: tx.update("resources", row.id, state="held", kept_at=None, doubtful=True))
    plant(world, "old-box", idle=False)
    plant(world, "lost", {"managed-by": "gpu-hunter"})
    reminder, digest = await front.run()
    found = reminder.findings
    assert (reminder.owner, reminder.for_team, digest.for_team) == (ANN.name, False, True)
    assert (names(found.idle), names(found.stopped), names(found.doubtful)) == ([idle], [stopped], [doubtful])
    assert [(each.owner, names(each.idle)) for each in digest.findings] == [("carol", [from_a_shell])]
    assert (names(digest.others.unmanaged), names(digest.others.strays)) == (["old-box"], ["lost"])


async def test_busy_machines_are_no_reason_to_write(world):
    front = after_nine(world)
    await win(world, idle=False, age_s=DAY)
    plant(world, "old-box", idle=False)
    assert await front.run() == []
    rest(world, "old-box")
    assert kinds(await front.run(DAY, every_s=DAY)) == [Digest]


async def test_the_round_waits_until_the_cloud_can_be_read(world):
    front = after_nine(world)
    await win(world, age_s=2 * DAY)
    world.network.chaos = lambda kind: Fault(kind, "drop")
    assert await front.run(HOUR) == []
    world.network.chaos = lambda kind: None
    [reminder] = await front.run()
    assert len(reminder.findings.idle) == 1


async def test_a_notice_that_was_not_posted_is_not_marked(world, monkeypatch):
    after_nine(world)
    await win(world, age_s=DAY)
    async with world.process() as service:
        with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):
            broken.setattr(outbox, "add", lambda tx, notice: 1 / 0)
            await service.notices.issue_due()
        await asyncio.sleep(3 * MINUTE)
        assert kinds(await service.notices.issue_due()) == [Reminder]


async def test_frequent_calls_read_the_cloud_every_ten_minutes(world):
    front = await after_the_round(world)
    await win(world, idle=False)
    calls = world.network.watch()
    await front.run(25 * MINUTE, every_s=30)
    assert sum(seen.kind == "list" for seen in calls) == 3


async def test_a_dear_machine_is_flagged_once_without_waiting_for_the_morning(world):
    front = await after_the_round(world)
    world.set("idle", alert_usd=10)
    dear, kept = await win(world, request="h100:8", idle=False), await win(world, request="h100:8")
    await win(world)
    async with world.process() as service:
        await service.machines.keep(kept, DAY, ANN)
    rest(world, dear)
    [alert] = await front.run(HOUR, every_s=10 * MINUTE + 1)
    [flagged] = alert.assessments
    assert isinstance(alert, Alert) and flagged.machine.name == dear
    assert 30 * MINUTE <= flagged.idle_s <= 41 * MINUTE and flagged.idle_usd > 40
    assert await front.run(HOUR) == []


async def test_an_alert_does_not_repeat_the_reminder_beside_it(world):
    front = after_nine(world)
    world.set("idle", alert_usd=10)
    await win(world, age_s=DAY)
    assert kinds(await front.run(HOUR)) == [Reminder]


async def test_the_owner_is_warned_before_the_time_runs_out_even_under_keep(world):
    front = await after_the_round(world)
    short = await win(world, request="l4 --for 1h --then delete", idle=False)
    long = await win(world, request="l4 --for 5h", idle=False)
    async with world.process() as service:
        await service.machines.keep(long, DAY, ANN)
    await front.run(50 * MINUTE, every_s=5 * MINUTE)
    await front.run(5 * HOUR, every_s=20 * MINUTE)
    assert [(type(n), names(n.machines), n.then) for _, n in front.told] == [
        (Expiring, [short], "delete"),
        (Expiring, [long], "stop"),
    ]
    leads = [(n.machines[0].expires_at - at) / MINUTE for at, n in front.told]
    assert 10 <= leads[0] <= 15 and 40 <= leads[1] <= 60


async def test_only_the_clouds_own_evidence_makes_a_preemption(world):
    front = await after_the_round(world)
    taken, shut_down = [await win(world, request="l4 --spot", idle=False) for _ in range(2)]
    deleted = await win(world, request="l4 --spot --for 9h --then delete", idle=False)
    world.gce.shut_down(shut_down, world.now)
    for name in (taken, deleted):
        world.gce.preempt(name, world.now)
    await asyncio.sleep(2 * MINUTE)
    [notice] = await front.run(HOUR)
    assert isinstance(notice, Preempted)
    assert [(m.name, bool(m.gone_at)) for m in notice.machines] == [(taken, False), (deleted, True)]
    assert await front.run() == []
    async with world.process() as service:
        await service.machines.start(taken, ANN)
        await asyncio.sleep(5 * MINUTE)
    world.gce.preempt(taken, world.now)
    await asyncio.sleep(2 * MINUTE)
    assert kinds(await front.run()) == [Preempted]


def stopped(world):
    return [machine.name for machine in world.alive() if machine.status is not Status.RUNNING]


async def test_auto_stop_warns_waits_and_stops_only_what_it_may(world):
    front = await after_the_round(world)
    world.set("idle", auto_stop=True)
    idle, kept, logged_in = [await win(world, age_s=DAY) for _ in range(3)]
    await win(world, request="h100:8", age_s=DAY)  # it has local SSD
    rest(world, logged_in, logged_in=True)
    async with world.process() as service:
        await service.machines.keep(kept, DAY, ANN)
    [warning] = await front.run(1.5 * HOUR)
    assert isinstance(warning, StopWarning) and names(warning.assessments) == [idle] and not stopped(world)
    [done] = await front.run(2 * HOUR)
    assert isinstance(done, Stopped) and names(done.machines) == stopped(world) == [idle]
    assert len(world.alive()) == 4


async def test_auto_stop_is_off_by_default(world):
    front = await after_the_round(world)
    await win(world, age_s=DAY)
    assert await front.run(4 * HOUR, every_s=HOUR) == [] and not stopped(world)


async def test_the_grace_period_begins_when_the_warning_arrives(world):
    front = await after_the_round(world)
    world.set("idle", auto_stop=True)
    name, front.delivers = await win(world, age_s=DAY), False
    [warning] = await front.run(4 * HOUR, every_s=HOUR)
    async with world.process() as service:
        await service.notices.done(warning, delivered=True)
    assert await front.run(1.5 * HOUR) == [] and not stopped(world)
    await front.run(1.5 * HOUR)
    assert stopped(world) == [name]


@pytest.mark.parametrize("answer", ["work", "keep"])
async def test_a_warning_that_was_answered_while_nobody_watched_is_void(world, answer):
    front = await after_the_round(world)
    world.set("idle", auto_stop=True)
    name = await win(world, age_s=DAY)
    await front.run()
    if answer == "work":
        work(world, name)
    else:
        async with world.process() as service:
            await service.machines.keep(name, HOUR, ANN)
    await asyncio.sleep(HOUR)
    rest(world, name)
    await asyncio.sleep(7 * HOUR)
    assert kinds(await front.run(HOUR)) == [StopWarning] and not stopped(world)


async def test_a_failed_read_keeps_the_round_open(world):
    front = after_nine(world)
    name = await win(world, age_s=10 * HOUR)
    with failing(world, "timeSeries", "getGuestAttributes"):
        assert await front.run(10 * MINUTE, every_s=5 * MINUTE) == []
    [reminder] = await front.run(HOUR)
    assert names(reminder.findings.idle) == [name]


async def test_a_read_that_keeps_failing_delays_the_round_by_half_an_hour(world):
    front = after_nine(world)
    name = await win(world, age_s=2 * DAY)
    with failing(world, "getGuestAttributes"):
        assert await front.run() == []
        [reminder] = await front.run(40 * MINUTE, every_s=20 * MINUTE)
    assert names(reminder.findings.unknown) == [name]


async def test_a_failed_read_puts_off_a_stop_but_keeps_its_warning(world):
    front = await after_the_round(world)
    world.set("idle", auto_stop=True)
    name = await win(world, age_s=DAY)
    assert kinds(await front.run()) == [StopWarning]
    with failing(world, "timeSeries", "getGuestAttributes"):
        assert await front.run(3 * HOUR, every_s=HOUR) == [] and not stopped(world)
    assert kinds(await front.run(HOUR)) == [Stopped] and stopped(world) == [name]
