"""The waiter on virtual time."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest

from hunter.errors import HunterError, UsageError
from hunter.local.gpus import Figures, Gpu, MinFree
from hunter.local.locks import Locks
from hunter.local.smi import ReadError
from hunter.local.waiter import Need, TimedOutError, Waiter


def cards(*used_mib):
    return [Gpu(i, f"GPU-{i}", "A100", Figures(40960, mib, 40960 - mib, 0)) for i, mib in enumerate(used_mib)]


class Machine:
    def __init__(self, folder):
        self.locks, self.now, self.shown = Locks(folder), 0, []

    def sleep(self, seconds):
        self.now += seconds

    def wait(self, need, gpus_at, **environ):
        """The indices claimed. `gpus_at` gives the GPUs, or an error, for a time."""

        def read(_timeout_s):
            if isinstance(found := gpus_at(self.now), Exception):
                raise found
            return found

        waiter = Waiter(need, read, self.locks, environ=environ, now=lambda: self.now, sleep=self.sleep)
        with waiter.claim(self.shown.append) as claim:
            assert all(self.locks.why_not_free(gpu.uuid) for gpu in claim.gpus)
        assert not any(self.locks.why_not_free(gpu.uuid) for gpu in claim.gpus)
        return [gpu.index for gpu in claim.gpus]


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_freest_first_inside_the_fence(machine):
    need = Need(2, min_free=MinFree(percent=50))
    assert machine.wait(need, lambda _: cards(0, 9000, 5000, 100), CUDA_VISIBLE_DEVICES="1,2,3") == [3, 2]
    assert 30 <= machine.now < 33


@pytest.mark.parametrize("upset", [cards(30000), [], ReadError("No answer.")])
def test_any_upset_restarts_the_settling(machine, upset):
    assert machine.wait(Need(1), lambda now: upset if 20 < now < 25 else cards(0)) == [0]
    assert 55 <= machine.now < 61
    assert any(progress.problem for progress in machine.shown) == isinstance(upset, ReadError)


def test_a_gpu_taken_at_the_last_moment_is_let_go(machine):
    def gpus_at(now):
        return cards(30000 if now < 40 and machine.locks.why_not_free("GPU-0") else 0)

    assert machine.wait(Need(1), gpus_at) == [0]
    assert machine.now >= 60


def test_holds_nothing_while_short_of_gpus(machine):
    [held] = machine.locks.take(["GPU-1"])
    with pytest.raises(TimedOutError, match="after 1m of waiting for 2 GPUs"):
        machine.wait(Need(2, timeout_s=60), lambda _: cards(0, 0))
    os.close(held)
    assert machine.now == 60
    assert [row.obstacle and row.obstacle.reason for row in machine.shown[-1].rows] == [None, "locked"]


def test_free_gpus_do_not_end_the_wait_for_a_process(machine):
    with pytest.raises(TimedOutError, match=f"process {os.getppid()} to end and 1 GPU"):
        machine.wait(Need(1, pid=os.getppid(), timeout_s=60), lambda _: cards(0))


@pytest.mark.parametrize(
    ("need", "gpus", "environ", "message"),
    [
        (Need(3), cards(0, 0), {}, "has 2. Ask for at most 2"),
        (Need(1), cards(0), {"CUDA_VISIBLE_DEVICES": ""}, "allows 0"),
        (Need(1), [replace(cards(0)[0], mig=True)], {}, "GPU 0 is split by MIG"),
        (Need(1, min_free=MinFree.parse("41GB")), cards(0), {}, "too small"),
    ],
)
def test_the_impossible_is_refused_at_once(machine, need, gpus, environ, message):
    with pytest.raises(UsageError, match=message):
        machine.wait(need, lambda _: gpus, **environ)
    assert machine.now == 0


def test_a_driver_that_is_broken_from_the_start_is_an_error(machine):
    with pytest.raises(HunterError, match="Check the driver"):
        machine.wait(Need(1), lambda _: ReadError("No answer."))


def test_a_first_read_that_outlasts_the_timeout_is_a_timeout(machine):
    with pytest.raises(TimedOutError, match="nvidia-smi"):
        machine.wait(Need(1, timeout_s=5), lambda _: machine.sleep(5) or ReadError("No answer."))


def test_needs_only_the_standard_library(pytestconfig):
    subprocess.run(
        [sys.executable, "-S", "-c", "import hunter.local.job"], cwd=pytestconfig.rootpath, check=True
    )
