import asyncio

import pytest

from hunter.clouds.cache import SharedRead
from hunter.errors import CloudError, Kind

pytestmark = pytest.mark.looptime


class Source:
    def __init__(self):
        self.reads, self.broken = 0, False

    async def __call__(self):
        self.reads += 1
        await asyncio.sleep(1)
        if self.broken:
            raise CloudError(Kind.UNKNOWN, "No answer.")
        return self.reads


async def test_those_who_come_during_a_read_share_the_next_one():
    shared = SharedRead(Source())
    assert await asyncio.gather(*(shared.get() for _ in range(4))) == [1, 2, 2, 2]


async def test_a_recent_read_serves_only_those_who_allow_it():
    shared = SharedRead(Source())
    assert [await shared.get(age_s) for age_s in (10, 10, 0, 0.5)] == [1, 1, 2, 3]


async def test_a_cancelled_reader_leaves_the_read_to_the_next():
    shared = SharedRead(Source())
    first, second = (asyncio.create_task(shared.get()) for _ in range(2))
    await asyncio.sleep(0.5)
    first.cancel()
    assert await second == 2


async def test_a_failure_is_shared_but_not_kept():
    shared = SharedRead(source := Source())
    source.broken = True
    results = await asyncio.gather(*(shared.get(10) for _ in range(9)), return_exceptions=True)
    assert all(isinstance(result, CloudError) for result in results) and source.reads == 2
    source.broken = False
    assert await shared.get(10) == 3
