import asyncio

import pytest

from hunter.clouds.transport import Reply
from hunter.errors import NotAllowedError, UsageError
from hunter.watch.idle import wording
from hunter.watch.idle.assessing import Readiness
from hunter.watch.idle.judge import Use
from tests.idle.kit import DAY, HOUR, MINUTE, ZONE, failing, names, plant, rest, small_world, win, work
from tests.simulated.network import Fault
from tests.world import ANN, BOB, virtual_time

pytestmark = virtual_time
world_fixture = small_world


async def review(world, **how):
    async with world.process() as service:
        return await service.idle.review(**how)


@pytest.mark.parametrize(("reporter", "agent"), [(True, True), (True, False), (False, True)])
async def test_either_source_tells_idle_from_busy_and_since_when(world, reporter, agent):
    world.set("gce", reporter=reporter)
    world.gce.settings.ops_agent = agent
    await win(world, age_s=3 * DAY)
    await win(world, idle=False, age_s=3 * DAY)
    idle, busy = (await review(world)).assessments
    assert (idle.use, busy.use) == (Use.IDLE, Use.BUSY)
    assert idle.idle_s == pytest.approx(3 * DAY, abs=10 * MINUTE)
    assert idle.idle_usd == pytest.approx(3 * idle.usd_per_day, rel=0.01)


async def test_with_neither_source_use_is_unknown_and_the_fix_is_named(world):
    world.set("gce", reporter=False)
    world.gce.settings.ops_agent = False
    old, _ = await win(world, age_s=2 * DAY), await win(world, age_s=7 * HOUR)
    [findings] = (await review(world)).findings
    assert not findings.idle and names(findings.unknown) == [old]
    assert "install the Ops Agent" in findings.unknown[0].verdict.evidence


async def test_the_journal_remembers_a_spell_so_history_is_read_once(world):
    world.set("gce", reporter=False)
    await win(world, age_s=3 * DAY)
    [first] = (await review(world)).assessments
    await asyncio.sleep(HOUR)
    calls = world.network.watch()
    [second] = (await review(world)).assessments
    assert second.verdict.idle_since == first.verdict.idle_since
    assert sum("timeSeries" in seen.call.path for seen in calls) == 2


async def test_momentary_samples_add_up_across_processes(world):
    world.vast.add_host(1)
    [machine] = (await world.hunt("any vast --query num_gpus=1")).machines
    world.vast.set_use(machine.name, 0, 1, world.now)
    uses = []
    for _ in range(13):
        uses += [each.use for each in (await review(world)).assessments]
        await asyncio.sleep(30 * MINUTE)
    assert uses == [Use.UNKNOWN] * 12 + [Use.IDLE]
    await asyncio.sleep(2 * HOUR)  # nobody looked
    assert [each.use for each in (await review(world)).assessments] == [Use.UNKNOWN]


async def test_other_peoples_machines_are_only_read(world):
    plant(world, "old-box")
    plant(world, "old-box", idle=False, zone="us-central1-b")
    plant(world, "from-a-laptop", {"managed-by": "gpu-hunter", "hunter-owner": "bob"})
    changes = world.disk.db.total_changes
    found = await review(world, unmanaged=True)
    uses = {each.machine.offering.zone: each.use for each in found.others.unmanaged}
    assert uses == {ZONE: Use.IDLE, "us-central1-b": Use.BUSY}
    assert [(each.machine.owner, each.use) for each in found.others.strays] == [("bob", Use.IDLE)]
    assert not found.findings and world.disk.db.total_changes == changes


async def test_only_what_was_shown_and_is_still_idle_is_deleted(world):
    to_delete, revived, kept_late, kept = [await win(world, age_s=DAY) for _ in range(4)]
    async with world.process() as service:
        await service.machines.keep(kept, DAY, ANN)
        preview = await service.idle.preview(ANN.name)
        assert names(preview.idle) == [to_delete, revived, kept_late]
        assert sum(each.usd_per_day for each in preview.idle) == pytest.approx(3 * 24 * 2.0, rel=0.01)
        shown = [each.machine.id for each in preview.idle]
        unseen = await win(world, age_s=DAY)
        work(world, revived)
        await service.machines.keep(kept_late, DAY, ANN)
        await asyncio.sleep(MINUTE)
        with pytest.raises(NotAllowedError):
            await service.idle.delete(shown, BOB)
        cleaned = await service.idle.delete(shown, ANN)
        await service.deleting.confirm(cleaned.doomed)
        assert [(machine.name, why) for machine, why in cleaned.spared] == [
            (revived, "A GPU reached 90% just now."),
            (kept_late, "Someone has asked to keep it."),
        ]
        assert not (await service.idle.delete(shown, ANN)).doomed
        with pytest.raises(UsageError, match="does not have"):
            await service.idle.delete([999], ANN)
    assert set(names(world.alive())) == {revived, kept_late, kept, unseen}


async def test_nothing_is_deleted_when_it_cannot_be_judged_again(world):
    await win(world, age_s=DAY)
    async with world.process() as service:
        [shown] = (await service.idle.preview()).idle
        world.network.chaos = lambda kind: Fault(kind, "drop") if kind == "read" else None
        cleaned = await service.idle.delete([shown.machine.id], ANN)
    assert not cleaned.doomed and len(world.alive()) == 1


async def test_someone_logged_in_is_never_offered_for_deletion(world):
    name = await win(world, age_s=2 * DAY)
    rest(world, name, logged_in=True)
    [findings] = (await review(world)).findings
    assert not findings.idle and "someone is logged in" in wording.use(findings.unknown[0])


async def test_readiness(world):
    world.gce.settings.driver_s = 10 * MINUTE
    good, bad = await win(world), await win(world)
    world.gce.machine(bad, world.now).driver_works = False
    world.set("gce", reporter=False)
    await win(world)
    async with world.process() as service:
        machines = (await service.machines.list()).machines
        assert await service.idle.readiness(machines) == {good: Readiness.BOOTING, bad: Readiness.BOOTING}
        await asyncio.sleep(10 * MINUTE)
        expected = {good: Readiness.READY, bad: Readiness.DRIVER_FAILED}
        assert await service.idle.readiness(machines) == expected
        calls = world.network.watch()
        assert await service.idle.readiness(machines) == expected and len(calls) == 1
        world.network.latency_s = 60
        assert await service.idle.readiness(machines) == {good: Readiness.READY}


async def test_a_tpu_fleet_is_judged_in_two_queries(world):
    world.tpu.set_stock("europe-west4-a", 3, world.now)
    fleet = (await world.hunt("tpu-v3-8 europe-west4-a --count 3")).machines
    for machine, chips_percent in zip(fleet, (0, 80, None), strict=True):
        world.tpu.set_use(machine.name, chips_percent, 1, world.now)
    await asyncio.sleep(7 * HOUR)
    await review(world)
    calls = world.networks["tpu"].watch()
    assert [each.use for each in (await review(world)).assessments] == [Use.IDLE, Use.BUSY, Use.UNKNOWN]
    assert sum("timeSeries" in seen.call.path for seen in calls) == 2


async def test_a_machine_whose_report_cannot_be_read_is_not_deleted(world):
    name = await win(world, age_s=DAY)
    async with world.process() as service:
        [shown] = (await service.idle.preview()).idle
        rest(world, name, logged_in=True)
        with failing(world, "getGuestAttributes"):
            cleaned = await service.idle.delete([shown.machine.id], ANN)
    [(_, reason)] = cleaned.spared
    assert not cleaned.doomed and "reporter cannot be read" in reason


@pytest.mark.parametrize(
    ("status", "reason", "message", "use"),
    [
        (404, "notFound", "The resource 'gpu-hunter/' of type 'Guest Attribute' was not found", Use.IDLE),
        (412, "conditionNotMet", "constraints/compute.disableGuestAttributesAccess violated", Use.IDLE),
        (403, "forbidden", "Required 'compute.instances.getGuestAttributes' permission", Use.UNKNOWN),
        (403, "rateLimitExceeded", "Rate Limit Exceeded", Use.UNKNOWN),
    ],
)
async def test_monitoring_alone_proves_idleness_only_if_there_is_no_report(
    world, status, reason, message, use
):
    await win(world, age_s=DAY)
    reply = Reply(status, {"error": {"message": message, "errors": [{"reason": reason}]}})
    with failing(world, "getGuestAttributes", reply=reply):
        [found] = (await review(world)).assessments
    assert found.use is use
