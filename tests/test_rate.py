import asyncio

import pytest

from hunter.support.clock import Bucket

pytestmark = pytest.mark.looptime


async def test_takes_are_spread_after_a_short_burst(looptime):
    bucket, times = Bucket(5), []
    for _ in range(8):
        await bucket.take()
        times.append(float(looptime))
    assert times == pytest.approx([0, 0, 0, 0.2, 0.4, 0.6, 0.8, 1.0], abs=0.01)


async def test_those_who_wait_go_before_those_who_try():
    bucket = Bucket(1)
    assert bucket.try_take()
    waiter = asyncio.create_task(bucket.take())
    while not waiter.done():
        assert not bucket.try_take()
        await asyncio.sleep(0.05)
    assert bucket.wait_s() == pytest.approx(1, abs=0.06)


async def test_a_pause_holds_everyone(looptime):
    bucket = Bucket(5)
    bucket.pause(10)
    assert not bucket.try_take()
    await bucket.take()
    assert float(looptime) == pytest.approx(10, abs=0.01)


async def test_buckets_within_one_limit_share_it_but_not_their_pauses():
    first, second = Bucket(5), Bucket(5)
    first.within = second.within = Bucket(5)
    assert [bucket.try_take() for bucket in (first, first, second, second)] == [True, True, True, False]
    first.pause(60)
    assert second.wait_s() == pytest.approx(0.2)
