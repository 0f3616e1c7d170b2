"""A sample of `make torture`."""

import time

import pytest

from tests.torture.crashes import crash
from tests.torture.seeds import play

_SHARES, _SECONDS_EACH, _LEAST_SEEDS = 3, 4, 10


@pytest.mark.parametrize("share", range(_SHARES))
def test_as_many_seeds_as_fit_in_a_few_seconds(share):
    stop_at, played = time.monotonic() + _SECONDS_EACH, 0
    while played < _LEAST_SEEDS or time.monotonic() < stop_at:
        seed = played * _SHARES + share
        print(f"replay with: python -m tests.torture.seeds {seed} --log")
        assert play(seed).trace
        played += 1


def test_jobs_lose_no_item_and_leave_no_worker():
    for seed in range(6):
        print(f"replay with: python -m tests.torture.seeds {seed} --story job --log")
        assert play(seed, kind="job").tally["items"]


def test_two_journals_in_one_project_agree():
    for seed in range(6):
        print(f"replay with: python -m tests.torture.seeds {seed} --story team --log")
        assert play(seed, kind="team").trace


def test_a_night_on_another_computer_brings_every_result_home():
    for seed in range(6):
        print(f"replay with: python -m tests.torture.seeds {seed} --story night --log")
        assert play(seed, kind="night").tally["results"]


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_seed_replays_exactly(seed):
    assert play(seed).trace == play(seed).trace


@pytest.mark.parametrize(
    ("at", "nth", "how"),
    [("commit", 5, "cleanup"), ("call", 14, "key"), ("commit", 9, "bot"), ("background commit", 6, "attach")],
)
async def test_a_real_sigkill(tmp_path, at, nth, how):
    assert await crash(tmp_path, at, nth, how)
