"""Which machine a name, a key or a hunt's ID means after a move."""
# ruff: noqa: F811

from tests.jobs.test_jobs import ONE, guests, process  # noqa: F401
from tests.jobs.test_moving import _images, stopped_box  # noqa: F401
from tests.jobs.test_preemption import trainer  # noqa: F401
from tests.world import virtual_time

pytestmark = virtual_time


async def test_a_short_name_means_the_copy_and_a_delete_by_key_takes_both(world, trainer):
    text = f"{ONE} --name box --key dev"
    async with process(trainer) as service:
        old = await stopped_box(world, service, text)
        [copy] = (await service.move(old.name)).machines
        await service.upkeep.settle()
    await world.hunt(text)
    async with process(trainer) as service:
        for short in ("box", "dev"):
            assert await service.machines.full_name(short, service.me) == copy.name
        selection, _ = await service.deleting.with_key("dev", old.owner)
        assert {each.name for each in selection.resources} == {old.name, copy.name}
        selection = await service.deleting.of_hunt(old.hunt_id)
        assert [each.name for each in selection.resources] == [copy.name]
