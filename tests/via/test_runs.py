"""Handing runs to a host, on virtual time."""

import asyncio

import pytest

from hunter.errors import HunterError, UnsettledError, UsageError
from hunter.model import HuntState, ItemState
from hunter.service.deleting import Selection
from hunter.via import Errand, Follower, Via
from hunter.watch.reports.cost import last
from tests.jobs.guests import Guests
from tests.simulated.network import Fault
from tests.via.lab import Lab, attach, hand_over
from tests.world import ANN, SINGAPORE, virtual_time

pytestmark = virtual_time
L4 = "l4 asia-southeast1-a"
ACCOUNT = "supervisor@acme-ml.iam.gserviceaccount.com"


@pytest.fixture
async def lab(world):
    world.stock(SINGAPORE)
    yield (lab := Lab(world, Guests(world)))
    await lab.reboot()


@pytest.fixture
async def via(world, lab):
    async with world.process() as laptop:
        yield lab.via(laptop)


def items_run(lab):
    return sorted(run.item for run in lab.guests.runs)


async def test_a_list_finishes_with_the_laptop_gone_and_comes_home_later(world, lab):
    async with world.process(crash=True) as laptop:
        run = await hand_over(lab.via(laptop), f"{L4} --count 2", 5)
    await asyncio.sleep(1000)
    assert items_run(lab) == [1, 2, 3, 4, 5] and not world.alive() and not lab.released
    async with world.process() as laptop:
        via = lab.via(laptop)
        assert [each.name for each in await via.away()] == [run.name] == ["lab:1"]
        answer = await attach(via)
        assert answer.outcome.exit_code == 0 and str(answer.outcome.items[2].log) == "/results/3/log"
        assert lab.released == lab.fetched == [(n, 1) for n in range(1, 6)] and await via.away() == []


async def test_results_that_cannot_be_written_here_stay_on_the_host(lab, via):
    await hand_over(via, L4, 2)
    lab.fetch_error = "Cannot write /results: No space left on device."
    with pytest.raises(HunterError, match="No space"):
        await attach(via)
    assert not lab.released and await via.away()
    lab.fetch_error = None
    assert (await attach(via)).outcome.exit_code == 0 and lab.released == [(1, 1), (2, 1)]


async def test_a_host_that_cannot_store_results_deletes_no_worker(world, lab, via):
    lab.guests.fetch_error = "Cannot write: No space left on device."
    await hand_over(via, L4, 2, fetch=("out",), rm=True)
    assert (await attach(via)).outcome.exit_code == 125 and len(world.alive()) == 1
    assert not lab.released and await via.away()
    lab.guests.fetch_error = None
    assert (await attach(via)).outcome.exit_code == 0 and not world.alive() and items_run(lab) == [1, 2]


@pytest.mark.parametrize("key", ["", "--key k"])
async def test_a_hand_over_whose_answers_are_lost_runs_once_even_if_it_fails(world, lab, via, key):
    lab.guests.behave = lambda item: (1, 1)
    lab.loses = lambda errand: True
    began = world.now
    with pytest.raises(HunterError, match="lab has not answered for 2m"):
        await hand_over(via, f"{L4} {key}", 1)
    assert 120 <= world.now - began < 130
    await asyncio.sleep(300)
    lab.loses = lambda errand: False
    assert (await hand_over(via, f"{L4} {key}", 1)).id == 1
    assert (await attach(via)).outcome.exit_code == 1 and items_run(lab) == [1]


async def test_the_same_command_is_a_new_run_once_the_first_was_answered(via):
    assert [(await hand_over(via, L4)).id for _ in range(2)] == [1, 2]


async def test_a_repeat_under_its_key_reruns_only_what_failed(lab, via):
    lab.guests.behave = lambda item: (10, item - 1)
    await hand_over(via, f"{L4} --key k", 2)
    await attach(via)
    lab.guests.behave = lambda item: (10, 0)
    assert (await hand_over(via, f"{L4} --key k", 2)).id == 1
    assert (await attach(via)).outcome.exit_code == 0 and items_run(lab) == [1, 2, 2]
    assert lab.released == [(1, 1), (2, 1), (2, 2)]


async def test_status_finds_out_what_became_of_an_unanswered_hand_over(lab, via):
    lab.loses = lambda errand: True
    with pytest.raises(HunterError):
        await hand_over(via, L4)
    assert [run.id for run in await via.away()] == [None]
    lab.loses = lambda errand: False
    assert [run.id for run in await via.away()] == [1]


async def test_a_hand_over_that_was_called_off_is_refused_when_it_comes_late(world, lab, via):
    request = via._service.hunts.parse(L4, via._service.me)
    assert (await lab.ask(Errand("find", "late"))).is_over
    assert "no such run" in (await lab.ask(Errand("start", "late", request=request))).text
    await asyncio.sleep(300)
    assert not world.history()


async def test_a_refusal_leaves_no_record(via):
    with pytest.raises(HunterError, match=r"On lab: .*does not offer|On lab: No ") as raised:
        await hand_over(via, "h200:8 asia-southeast1-a --reservation none-such")
    assert raised.value.exit_code == 2 and await via.away() == []


async def test_following_rides_out_a_cut_line_and_a_reboot(world, lab, via):
    ended = []
    follower = Follower()
    follower.ended = lambda item: ended.append(item.number)
    await hand_over(via, L4, 3)
    following = asyncio.create_task(attach(via, follower=follower))
    await asyncio.sleep(170)
    lab.cut_until = world.now + 100
    await asyncio.sleep(20)
    await lab.reboot()
    assert (await following).outcome.exit_code == 0 and ended == items_run(lab) == [1, 2, 3]


@pytest.mark.parametrize("options, goes_on", [("", True), ("--metadata A=1", False)])
async def test_after_a_reboot_only_a_run_with_no_secrets_goes_on_by_itself(world, lab, via, options, goes_on):
    world.stock(SINGAPORE, 0)
    run = await hand_over(via, f"{L4} {options}")
    await lab.reboot()
    assert not (await lab.ask(Errand("tend", run.token))).is_over
    world.stock(SINGAPORE)
    await asyncio.sleep(600)
    assert len(world.alive()) == goes_on and (await lab.ask(Errand("tend", run.token))).is_over == goes_on


async def test_cancel_ends_a_job_whose_driver_has_died(world, lab, via):
    run = await hand_over(via, L4, 2)
    await asyncio.sleep(80)
    await lab.reboot()
    answer = await via.ask(run, "cancel", Follower())
    assert [item.state for item in answer.snapshot.items] == [ItemState.CANCELLED] * 2 and not world.alive()
    assert (await lab.ask(Errand("tend", run.token))).is_over


@pytest.mark.parametrize("verb", ["watch", "tend"])
async def test_a_host_settles_a_create_that_its_driver_left_unanswered(world, lab, via, verb):
    world.networks["gce"].chaos = lambda kind: Fault(kind, "drop") if kind == "create" else None
    lab.world.set("limits", settle_timeout="10s")
    run = await hand_over(via, f"{L4} --timeout 20s")
    await asyncio.sleep(60)
    world.networks["gce"].chaos = lambda kind: None
    world.gce.settings.denied = ["compute.instances.create"]  # so that only time can settle it
    assert (await lab.ask(Errand("look", run.token))).snapshot.unsettled
    answer = await lab.ask(Errand(verb, run.token), asyncio.Queue().put)
    assert not answer.snapshot.unsettled and answer.is_over == (verb == "tend")


async def test_a_laptop_with_a_new_journal_can_attach(world, lab, via):
    await hand_over(via, L4)
    async with world.elsewhere().process() as other:
        assert (await attach(lab.via(other))).snapshot.hunt.state is HuntState.WON
        with pytest.raises(HunterError, match="no such run"):
            await attach(lab.via(other), 2)


async def test_list_shows_its_machines_and_not_the_teams_and_cleanup_spares_them(world, lab, via):
    await world.elsewhere().hunt(L4)
    run = await hand_over(via, L4)
    await asyncio.sleep(100)
    [machine] = (await via.machines(team=False)).machines
    assert run.has_made(machine) and len((await via.machines(team=True)).machines) == 2
    strays = (await via._service.upkeep.find_others()).strays
    reasons = dict(
        zip((each.name for each in strays), await via._service.idle.signs_of_use(strays), strict=True)
    )
    assert "lab:1" in reasons[machine.name]


@pytest.mark.parametrize(
    "host, options, config, said",
    [
        ("-oProxyCommand=x", "", {}, "is not a host"),
        ("a b", "", {}, "is not a host"),
        ("lab", "--on-ready true", {}, "--on-ready"),
        ("cloud", "", {}, "gcloud iam service-accounts create"),
        ("cloud", f"--service-account {ACCOUNT}", {"service_account": ACCOUNT}, "Workers would get"),
    ],
)
async def test_what_cannot_be_handed_over(world, host, options, config, said):
    world.set("supervisor", **config)
    async with world.process() as laptop:
        with pytest.raises(UsageError, match=said):
            Via(laptop, laptop._context).host_for(laptop.hunts.parse(f"{L4} {options}", laptop.me), host)


async def test_what_is_typed_beats_a_preset_which_beats_the_default(world):
    world.set("defaults", via="default")
    world.set("presets", p={"via": "preset"})
    async with world.process() as laptop:
        via = Via(laptop, laptop._context)
        cases = [(L4, None), (f"{L4} --preset p", None), (f"{L4} --preset p", "typed"), (L4, "here")]
        hosts = [via.host_for(laptop.hunts.parse(text, laptop.me), typed) for text, typed in cases]
        assert hosts == ["default", "preset", "typed", None]
        with pytest.raises(UsageError, match="`via`"):
            laptop.hunts.parse(f"{L4} --preset p", ANN)


async def test_one_supervisor_is_made_started_again_and_deleted_only_by_name(world):
    world.set("supervisor", service_account=ACCOUNT)
    async with world.process() as laptop, world.process() as second, world.elsewhere().process() as new:
        request, quiet = laptop.hunts.parse(L4, laptop.me), lambda text: None
        ours, others, lost = (Via(each, each._context).supervisors for each in (laptop, second, new))
        await asyncio.gather(ours.provide(request, quiet), others.provide(request, quiet))
        await lost.provide(request, quiet)
        [machine] = world.alive()
        await ours.running(quiet)
        await laptop.machines.stop(machine.name, laptop.me)
        with pytest.raises(HunterError, match="Somebody has stopped"):
            await ours.running(quiet)
        strays = (await new.upkeep.find_others()).strays
        assert "supervisor" in (await new.idle.signs_of_use(strays))[0]
        assert (await others.running(quiet)).status == "running"
        await asyncio.sleep(3600)
        assert (await laptop.reports.cost(last(86400, world.now))).total.usd > 0
        assert "supervisor" in (await laptop.idle.review()).assessments[0].verdict.evidence
        assert await laptop.deleting.with_prefix("hunter-s") == Selection()
        with pytest.raises(UsageError, match="only `hunter delete hunter-supervisor"):
            await laptop.deleting.of_hunt(1)
        await laptop.delete(machine.name)
        assert await others.find() is None


async def test_nobody_logs_in_to_a_supervisor_before_it_has_the_mark_that_switches_it_off(world):
    world.set("supervisor", service_account=ACCOUNT)
    world.set("limits", settle_timeout="30s")
    world.gce.settings.guest_script = True

    async def hand_over_to_cloud():
        async with world.process(crash=True) as laptop:
            supervisors = Via(laptop, laptop._context).supervisors
            await supervisors.provide(laptop.hunts.parse(L4, laptop.me), print)
            return await supervisors.running(print)

    world.gce.settings.denied = ["compute.instances.setMetadata"]
    for _ in range(2):
        with pytest.raises(UnsettledError, match="not marked"):
            await hand_over_to_cloud()
    world.gce.settings.denied = []
    machine = await hand_over_to_cloud()
    for logged_in in (True, False):
        world.gce.set_use(machine.name, world.now, gpu_percent=0, cpu_percent=0, logged_in=logged_in)
        await asyncio.sleep(1000)
    assert [each.status for each in world.alive()] == ["stopped"]
