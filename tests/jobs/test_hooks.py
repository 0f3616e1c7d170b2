import asyncio
from dataclasses import replace
from pathlib import Path

import pytest

from hunter.clouds.reading import config_class
from hunter.jobs.hooks import Hooks
from hunter.journal import machines, open_journal
from hunter.model import Offering, Resource, Sighting, Status
from hunter.support.clock import Clock

OFFERING = Offering("gce", "us-east4-a", "us-east4", "g2-standard-8", "l4", 1)


class Bench:
    def __init__(self, journal):
        self.journal = journal
        self.said = []

    def hooks(self, at_once=8):
        config = config_class().model_validate({"limits": {"hooks_at_once": at_once}})
        return Hooks(config, self.journal, lambda name, line: self.said.append((name, line)))

    async def machine(self, name, zone=OFFERING.zone):
        def keep(tx):
            offering = replace(OFFERING, zone=zone)
            seen = Sighting(name, "p", offering, Status.RUNNING, name, ip="192.0.2.7")
            return machines.hand_over(
                tx, machines.take_in(tx, Resource(name, "p", offering, ""), seen).id, "ann"
            )

        return await self.journal.write(keep)


@pytest.fixture
async def bench(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with open_journal(tmp_path / "hunter.db", Clock()) as journal:
        yield Bench(journal)


async def test_values_reach_the_hook_as_text_and_its_output_comes_back_by_the_line(bench):
    hooks, machine = bench.hooks(), await bench.machine("a", zone="$(touch oops)")
    command = r'echo "$HUNTER_NAME $HUNTER_ZONE $HUNTER_PROVIDER $HUNTER_IP $HUNTER_INDEX" >&2'
    hooks.start(command + r"; printf '1%%\r\033[32m100%%\033[0m\r\nno end'", machine)
    await hooks.wait()
    assert [line for _, line in bench.said] == ["a $(touch oops) gce 192.0.2.7 0", "100%", "no end"]
    assert hooks.codes == {"a": 0} and not Path("oops").exists()


async def test_two_followers_run_a_hook_once_between_them(bench):
    machine, followers = await bench.machine("a"), [bench.hooks(), bench.hooks()]
    for hooks in followers * 2:
        hooks.start("echo ran", machine)
    for hooks in followers:
        await hooks.wait()
    assert bench.said == [("a", "ran")]


async def test_a_stop_ends_running_hooks_and_leaves_queued_ones_for_a_resume(bench):
    hooks, fleet = bench.hooks(at_once=2), [await bench.machine(name) for name in "abc"]
    for machine in fleet:
        hooks.start("sleep 600 & echo up; wait", machine)
    while len(bench.said) < 3:
        await asyncio.sleep(0.01)
    assert ("c", "Its hook waits, as limits.hooks_at_once is 2. The machine bills meanwhile.") in bench.said
    hooks.stop()
    await hooks.wait()
    assert hooks.codes == {"a": 143, "b": 143}
    resumed = bench.hooks()
    for machine in fleet:
        resumed.start("true", machine)
    await resumed.wait()
    assert resumed.codes == {"c": 0}


async def test_a_stop_at_any_moment_leaves_a_hook_either_queued_or_ended_with_its_code(bench):
    for turns in range(12):
        hooks, resumed, machine = bench.hooks(), bench.hooks(), await bench.machine(f"m{turns}")
        hooks.start("sleep 600", machine)
        for _ in range(turns):
            await asyncio.sleep(0)
        hooks.stop()
        await hooks.wait()
        resumed.start("true", machine)
        await resumed.wait()
        assert [*hooks.codes.values(), *resumed.codes.values()] in ([143], [0])
