"""What a person is told when a command cannot do what they asked."""

import asyncio
from types import SimpleNamespace

import pytest

from hunter.errors import CloudError, HunterError, JournalError, NotAllowedError, UnsettledError, UsageError
from hunter.journal import hunts, jobs, open_journal
from hunter.model import Status
from hunter.support.clock import Clock
from tests.simulated.compute import Delay
from tests.world import ANN, begin, ended, virtual_time

pytestmark = virtual_time
ZONE, TPU_ZONE = "us-east4-a", "europe-west4-a"


@pytest.fixture
async def service(world):
    world.stock([ZONE])
    world.tpu.set_stock(TPU_ZONE, 9, world.now)
    async with world.process(crash=True) as service:
        yield service


async def win(service, text=f"l4 {ZONE}"):
    return (await service.hunt(text)).machines[0]


async def test_a_machine_is_not_started_twice(world, service):
    name = (await win(service)).name
    with pytest.raises(UsageError, match="is running already"):
        await service.machines.start(name, service.me)
    await service.machines.stop(name, service.me)
    world.stock([ZONE], 0)
    first = await service.machines.start(name, service.me)
    with pytest.raises(UsageError, match=f"Hunt {first.id} is starting"):
        await service.machines.start(name, service.me)


async def test_a_spot_tpu_is_neither_stopped_nor_started(world, service):
    name = (await win(service, f"tpu-v3-8 {TPU_ZONE} --spot")).name
    with pytest.raises(UsageError, match="To stop paying for it, delete it"):
        await service.machines.stop(name, service.me)
    world.tpu.preempt(name, world.now)
    await asyncio.sleep(5)
    with pytest.raises(UsageError, match="Delete it, and hunt for another"):
        await service.machines.start(name, service.me)


async def test_a_deleted_machine_is_called_deleted(world, service):
    name = (await win(service)).name
    await asyncio.sleep(5)
    world.gce.remove(name, world.now)
    with pytest.raises(CloudError, match=f"^{name} no longer exists"):
        await service.machines.stop(name, service.me)
    with pytest.raises(UsageError, match=f"{name} has been deleted"):
        await service.machines.stop(name, service.me)


async def test_of_two_machines_with_one_name_neither_is_guessed_at(world, service):
    first, second = await win(service), await win(service)
    world.disk.db.execute("UPDATE resources SET name = ? WHERE id = ?", (first.name, second.id))
    with pytest.raises(UsageError, match="Several machines have that name"):
        await service.deleting.named([first.name], service.me)


async def test_a_stop_that_a_start_overrules_is_not_called_done(world, service):
    name = (await win(service)).name
    world.gce.settings.delete = Delay(100)
    world.gce.shut_down(name, world.now)
    await ended(service, await service.machines.start(name, service.me))
    stopping = asyncio.create_task(service.machines.stop(name, service.me))
    await asyncio.sleep(5)
    await service.machines.start(name, service.me)
    with pytest.raises(HunterError, match="somebody has started it since"):
        await stopping


async def test_a_stop_waits_for_one_that_is_under_way(world, service):
    name = (await win(service)).name
    await asyncio.sleep(5)
    async with world.elsewhere().process() as laptop:
        theirs = asyncio.create_task(laptop.machines.stop(name, laptop.me))
        await asyncio.sleep(5)
        assert (await service.machines.stop(name, service.me)).status is Status.STOPPED
        await theirs


async def test_a_keep_that_did_not_reach_the_machine_warns_of_its_idle_stop(world, service):
    name = (await win(service, f"l4 {ZONE} --idle-stop 1h")).name
    await asyncio.sleep(5)
    world.gce.settings.denied = ["compute.instances.setMetadata"]
    with pytest.raises(UnsettledError, match="--idle-stop may still switch it off"):
        await service.machines.keep(name, 7200, service.me)


async def test_adopting_what_does_not_exist_says_so(service):
    with pytest.raises(UsageError, match="No GPU machine is named 'nothing'"):
        await service.machines.adopt("nothing", "ann", service.me)


async def test_a_list_without_a_check_makes_no_call(world, service):
    await win(service)
    await asyncio.sleep(5)
    calls = world.network.watch()
    assert len((await service.machines.list(check=False)).machines) == 1 and not calls


async def test_a_zone_that_does_not_answer_is_named_and_its_machine_stays(world, service):
    await win(service)
    world.gce.settings.unreachable = [ZONE]
    listed = await service.machines.list()
    assert len(listed.machines) == 1 and "is shown as last seen" in listed.problems[0]


async def test_a_failed_look_says_nothing_of_a_machine(world, service):
    machine = await win(service)
    await asyncio.sleep(5)
    world.gce.settings.unreachable = [ZONE]
    with pytest.raises(CloudError, match="Could not check"):
        await service._engine.examine(machine)


async def test_a_plain_hunt_has_no_job(service):
    await win(service)
    with pytest.raises(UsageError, match="Hunt 1 has no job"):
        await service.journal.read(jobs.get, 1)


async def test_a_refusal_for_a_cap_offers_the_cheaper_places(world):
    world.set("caps", usd_per_hour_per_person=1)
    async with world.process() as service:
        with pytest.raises(NotAllowedError, match=r"would fit: `l4 .* max-price=0\.86`"):
            await begin(service, f"l4 {ZONE} europe-west6-c", ANN)


async def test_a_journal_that_cannot_be_written_names_what_may_be_running(world, service):
    await begin(service, f"l4 {ZONE}")
    await asyncio.sleep(5)
    world.disk.set_writable(False)
    await asyncio.sleep(20)
    assert f"These may be running: {world.alive()[0].name}" in service.upkeep.journal_trouble()


async def test_a_journal_that_another_process_holds_is_named_within_a_minute(world):
    class Held:
        free = asyncio.Event()

        async def run(self, job):
            await self.free.wait()
            return await world.disk.run(job)

    Held.free.set()
    service = await world.start(connection=Held())
    Held.free.clear()
    writing = asyncio.create_task(service.journal.write(hunts.revision))
    await asyncio.sleep(59)
    assert "Another process is holding the journal" in service.upkeep.journal_trouble()
    Held.free.set()
    await writing
    assert service.upkeep.journal_trouble() is None
    await service.close()


@pytest.mark.looptime(False)
async def test_no_hunt_starts_on_a_journal_that_was_deleted(world, tmp_path):
    async with open_journal(path := tmp_path / "journal.db", Clock()) as journal:
        world.disk = SimpleNamespace(journal=lambda *_: asyncio.sleep(0, journal), locks=world.disk.locks)
        world.network.latency_s = 0
        async with world.process(crash=True) as service:
            path.unlink()
            with pytest.raises(JournalError, match=r"Nothing was started.*was deleted"):
                await begin(service, f"l4 {ZONE}")
