"""Everyday calls must cost the same however much history the journal holds."""

import re

import pytest

from tests.benchmarks.journal import CALLS
from tests.world import ANN, SINGAPORE, World, begin, ended, virtual_time

pytestmark = virtual_time

_GROWING = "resources|attempts|hunts|hunt_zones|runs|actions"
_ONLY_WHAT_IS_OPEN = "resources_live|resources_live_by_owner|hunts_open|attempts_open"
_NEWEST = r"SELECT id FROM hunts ORDER BY id DESC LIMIT \d+"  # a scan that stops at its limit


@pytest.mark.parametrize("name", CALLS)
async def test_no_everyday_call_scans_the_history(name):
    world, statements = World(), []
    world.stock(SINGAPORE[:1])
    async with world.process() as service:
        await ended(service, await begin(service, f"l4 {SINGAPORE[0]}", ANN))
        world.disk.db.set_trace_callback(statements.append)
        await CALLS[name](service)
        world.disk.db.set_trace_callback(None)
    queries = {sql for sql in statements if re.match("SELECT|UPDATE|DELETE|WITH", sql)}
    scans = [
        (sql, step)
        for sql in queries
        for *_, step in world.disk.db.execute(f"EXPLAIN QUERY PLAN {sql}")
        if re.match(rf"SCAN ({_GROWING})\b", step)
        and not re.search(rf"INDEX ({_ONLY_WHAT_IS_OPEN})$", step)
        and not re.fullmatch(_NEWEST, sql)
    ]
    assert queries and scans == []
