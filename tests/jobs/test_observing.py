"""Runs that another process drives, on virtual time."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace

from hunter.jobs.assignment import Follower
from hunter.journal import jobs, outputs
from tests.jobs.guests import run
from tests.jobs.test_jobs import ONE, guests, process, pytestmark, running  # noqa: F401
from tests.world import SINGAPORE


class Reader(Follower):
    text = b""

    async def output(self, machine, item, data):
        self.text += data


@asynccontextmanager
async def following(guests, tmp_path):  # noqa: F811
    """Yields a step, which writes the log as the driver would and returns all that was shown."""
    guests.behave, reader = lambda item: (200, 0), Reader()
    async with process(guests) as service, process(guests) as other:
        driving = asyncio.create_task(run(service, ONE))
        await running(guests)
        job = replace(await service.journal.read(jobs.get, 1), output=str(tmp_path))
        await service.journal.write(jobs.set_options, job)
        follower = asyncio.create_task(other.background.attach(1, other.me, reader))

        async def step(text, *, claimed=True):
            (tmp_path / "log").write_bytes(text)
            if claimed:
                await service.journal.write(outputs.claim, 1, [tmp_path / "log"])
            await asyncio.sleep(10)
            return reader.text

        yield step
        follower.cancel()
        assert (await driving).exit_code == 0


async def test_output_is_shown_once_though_a_new_driver_copies_it_again(guests, tmp_path):  # noqa: F811
    async with following(guests, tmp_path) as shown:
        assert await shown(b"somebody else's\n", claimed=False) == b""
        assert await shown(b"one\ntwo\n") == b"one\ntwo\n"
        assert await shown(b"one\n") == b"one\ntwo\n"
        assert await shown(b"one\ntwo\nthree\n") == b"one\ntwo\nthree\n"


async def test_a_new_try_is_shown_from_its_start(guests, tmp_path):  # noqa: F811
    async with following(guests, tmp_path) as shown:
        await shown(b"epoch 1\nepoch 2\n")
        guests.reboot(guests.runs[0].machine)
        await running(guests, 2)
        assert await shown(b"again\n") == b"epoch 1\nepoch 2\nagain\n"


async def test_a_hunt_left_to_the_background_outlasts_a_clean_up_and_a_signal(world, guests):  # noqa: F811
    world.stock(SINGAPORE, 0)
    async with process(guests) as service:
        request = service.hunts.parse(ONE, service.me)
        await service.hunts.begin([request], service.me, background=True)
    for _ in range(2):
        await world.cleanup()
        async with process(guests) as service:
            [left] = await service.hunts.get([1])
            assert left.abandoned and left.hunt.state == "paused"
            await service.hunts.take_up(1, request, service.me)
            assert (await service.hunts.get([1]))[0].driven
            await service.wind_down()
