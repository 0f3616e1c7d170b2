import asyncio
from dataclasses import replace

import pytest

from hunter.errors import NotAllowedError, RepeatedRequestError, UsageError
from hunter.model import Hunt
from tests.world import ADMIN, ANN, BOB, SINGAPORE, begin, ended, virtual_time

pytestmark = virtual_time
ZONE = "us-east4-a"  # an L4 costs about $0.85 an hour there


async def anns_machine(world, service):
    world.stock([ZONE])
    return (await ended(service, await begin(service, f"l4 {ZONE}", ANN))).machines[0]


async def test_only_the_owner_or_an_admin_may_act(world):
    async with world.process() as service:
        name, hunt = (await anns_machine(world, service)).name, await begin(service, "l4 europe-west1", ANN)
        selection = await service.deleting.named([name], ANN)
        for act in (
            service.hunts.cancel(hunt.id, BOB),
            service.machines.stop(name, BOB),
            service.machines.start(name, BOB),
            service.machines.keep(name, 60, BOB),
            service.machines.adopt(name, BOB.name, BOB),
            service.deleting.named([name], BOB),
            service.deleting.delete(selection, BOB),
        ):
            with pytest.raises(NotAllowedError):
                await act
        await service.deleting.delete(selection, ADMIN)
        assert [(a.who, a.verb) for a in await service.upkeep.audit()][-1] == (ADMIN.name, "delete")


@pytest.mark.parametrize(
    "caps",
    [
        {"hunts_per_person": 1},
        {"machines_per_person": 1},
        {"usd_per_hour_per_person": 1.5},
        {"usd_per_hour_team": 1.5},
        {"people": {ANN.name: {"hunts": 1}}},
    ],
)
async def test_two_quick_commands_cannot_both_slip_under_a_cap(world, caps):
    world.set("caps", **caps)
    async with world.process() as service:
        commands = (begin(service, f"l4 {zone}", ANN) for zone in (ZONE, "us-east4-c"))
        results = await asyncio.gather(*commands, return_exceptions=True)
        await begin(service, "l4:8 us")  # the command line holds the credentials
    assert isinstance(results[0], Hunt) and isinstance(results[1], NotAllowedError)


async def test_a_stopped_machine_frees_the_cap_and_start_needs_it_again(world):
    world.set("caps", usd_per_hour_per_person=1.5)
    async with world.process() as service:
        first = await anns_machine(world, service)
        await service.machines.stop(first.name, ANN)
        await anns_machine(world, service)
        with pytest.raises(NotAllowedError, match="cap"):
            await service.machines.start(first.name, ANN)


async def test_an_unknown_price_fails_a_dollar_cap(world):
    async with world.process() as service:
        with pytest.raises(NotAllowedError, match="price is unknown"):
            await begin(service, f"t4 {ZONE} --machine-type n1-custom-6-23040", ANN)


async def test_a_repeated_request_needs_a_confirmation_that_works_once(world):
    async with world.process() as service:
        first = await begin(service, f"l4 {ZONE}", ANN)
        with pytest.raises(RepeatedRequestError) as raised:
            await begin(service, f"L4:1 {ZONE} timeout=1h", ANN)
        assert raised.value.hunt_id == first.id
        await begin(service, f"l4 {ZONE}", ANN, confirmation="button-1")
        with pytest.raises(UsageError, match="already"):
            await begin(service, f"l4 {ZONE}", ANN, confirmation="button-1")


async def test_slack_machines_have_os_login_and_not_the_configs_service_account(world):
    world.set("gce", service_account="admin@acme-ml.iam.gserviceaccount.com")
    async with world.process() as service:
        body = world.gce.machine((await anns_machine(world, service)).name, world.now).body
    assert "serviceAccounts" not in body
    assert {"key": "enable-oslogin", "value": "TRUE"} in body["metadata"]["items"]


async def test_the_lists_and_the_allow_list_hold_in_the_service(world):
    world.set("slack", users=[ANN.name], channels=["C0GPUS"])
    async with world.process() as service:
        request = service.hunts.parse("l4", ANN)
        for wrong, actor, channel in [
            (request, BOB, "C0GPUS"),
            (request, ANN, "C0OTHER"),
            (replace(request, startup_script="/etc/passwd"), ANN, "C0GPUS"),
            (replace(request, places=("vast",)), ANN, "C0GPUS"),
        ]:
            with pytest.raises(NotAllowedError):
                await service.hunts.begin([wrong], actor, reply_to=channel)
        assert not await service.hunts.recent()


async def test_a_hunt_that_skips_the_caps_by_failing_cannot_be_resumed(world):
    world.gce.settings.gpu_quota = 0
    async with world.process(crash=True) as service:
        assert (await begin(service, f"l4:8 {ZONE} count=50", ANN)).state.ended


async def test_an_empty_prefix_selects_nothing_and_only_an_admin_learns_of_strays(world):
    world.gce.plant(SINGAPORE[0], "lost", {"managed-by": "gpu-hunter"}, world.now)
    async with world.process() as service:
        with pytest.raises(UsageError, match="every machine"):
            await service.deleting.with_prefix(" ")
        with pytest.raises(UsageError, match="no machine named"):
            await service.deleting.named(["lost"], ANN)


async def test_a_same_zone_set_must_fit_in_flight_and_is_never_topped_up(world):
    world.stock(SINGAPORE[:1])
    world.set("limits", max_in_flight=2)
    text = f"l4 {SINGAPORE[0]} --same-zone --key k --count"
    async with world.process() as service:
        with pytest.raises(UsageError, match="max_in_flight is 2"):
            await service.hunt(f"{text} 3")
        await service.delete((await service.hunt(f"{text} 2")).machines[0].name)
        with pytest.raises(UsageError, match="cannot be topped up"):
            await service.hunt(f"{text} 2")


async def test_a_hunt_from_the_command_line_may_take_a_dearer_offer_that_appears_later(world):
    world.vast.add_host(1, gpu_name="L4", dph_base=0.3).sniped = True
    async with world.process() as service:
        hunt = await begin(service, "l4 vast --timeout 20m")
        world.vast.add_host(2, gpu_name="L4", dph_base=9)
        assert (await ended(service, hunt)).hunt.won == 1


async def test_a_place_that_one_cloud_refuses_is_the_askers_mistake(world):
    async with world.process() as service:
        with pytest.raises(UsageError, match="does not offer"):
            await service.hunt("l4 africa-south1")
