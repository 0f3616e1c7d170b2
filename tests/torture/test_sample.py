"""A sample of `make torture`."""

import pytest

from tests.torture.crashes import crash
from tests.torture.seeds import play


def test_hunts_lose_no_machine():
    for seed in range(12):
        print(f"replay with: python -m tests.torture.seeds {seed} --log")
        assert play(seed).trace


def test_jobs_lose_no_item_and_leave_no_worker():
    for seed in range(3):
        print(f"replay with: python -m tests.torture.seeds {seed} --story job --log")
        assert play(seed, kind="job").tally["items"]


def test_two_journals_in_one_project_agree():
    for seed in range(3):
        print(f"replay with: python -m tests.torture.seeds {seed} --story team --log")
        assert play(seed, kind="team").trace


def test_a_night_on_another_computer_brings_every_result_home():
    for seed in range(3):
        print(f"replay with: python -m tests.torture.seeds {seed} --story night --log")
        assert play(seed, kind="night").tally["results"]


@pytest.mark.parametrize(
    ("kind", "seed"),
    [("hunt", 51080), ("job", 51577), ("job", 51935), ("job", 61958), ("team", 50659), ("night", 51325)],
)
def test_a_seed_that_once_found_a_fault(kind, seed):
    assert play(seed, kind=kind).trace


@pytest.mark.parametrize("seed", [1, 2])
def test_a_seed_replays_exactly(seed):
    assert play(seed).trace == play(seed).trace


@pytest.mark.parametrize(("at", "nth", "how"), [("call", 14, "key"), ("commit", 9, "bot")])
async def test_a_real_sigkill(tmp_path, at, nth, how):
    assert await crash(tmp_path, at, nth, how)
