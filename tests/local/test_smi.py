import os

import pytest

from hunter.errors import UsageError
from hunter.local.gpus import Figures, Gpu, MinFree, why_not_free
from hunter.local.smi import ReadError, Smi
from tests.local.stand_in import BUSY, StandInSmi


@pytest.fixture
def smi(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    return StandInSmi(tmp_path / "bin")


def reasons(min_free=None):
    return [(why := why_not_free(gpu, min_free)) and why.reason for gpu in Smi().read(60)]


def test_reads_gpus_and_their_processes(smi):
    smi.show({"name": "Odd,\x1b card", **BUSY}, processes=[("GPU-0a", 42)])
    assert Smi().read(60) == [Gpu(0, "GPU-0a", "Odd, card", Figures(40960, 30000, 10960, 0), ("42",))]


@pytest.mark.parametrize("min_free", [None, MinFree(mib=1)])
def test_an_unreadable_figure_is_never_free(smi, min_free):
    cells = ["[N/A]", "N/A", "[Unknown Error]", "[GPU requires reset]", "", "nan", "-1"]
    fields = ["uuid", "memory.total", "memory.used", "memory.free", "utilization.gpu"]
    smi.show({"uuid": "GPU-/../x"}, *({field: cell} for field in fields for cell in cells))
    assert reasons(min_free) == ["unreadable"] * 36


def test_what_counts_as_free(smi):
    cases = [  # the GPU, whether it has a process, then why it is not free: unshared, and with 10 GB wanted
        ({"memory.used": 600, "memory.free": 40360}, False, None, None),
        ({}, True, "busy", None),
        (BUSY, False, "busy", None),
        ({"memory.used": 31000, "memory.free": 9960}, False, "busy", "busy"),
        ({"utilization.gpu": 80}, False, "busy", None),
        ({"compute_mode": "Exclusive_Process"}, False, None, None),
        ({"compute_mode": "Exclusive_Process"}, True, "busy", "busy"),
        ({"compute_mode": "Prohibited"}, False, "prohibited", "prohibited"),
        ({"mig.mode.current": "Enabled"}, False, "split by MIG", "split by MIG"),
        ({"mig.mode.current": "[N/A]"}, False, None, None),
        ({"memory.total": 8192, "memory.free": 8192}, False, None, "too small"),
    ]
    gpus, has_process, unshared, shared = zip(*cases, strict=True)
    smi.show(*gpus, processes=[(f"GPU-{i}a", 42) for i, has in enumerate(has_process) if has])
    assert reasons() == list(unshared)
    assert reasons(MinFree.parse("10GB")) == list(shared)


def test_a_share_is_of_each_card(smi):
    smi.show({"memory.free": 28672}, {"memory.free": 28671})
    assert reasons(MinFree.parse("70%")) == [None, "busy"]


@pytest.mark.parametrize("text", ["20", "", "-1GB", "101%", "0%", "nanGB", "20 apples"])
def test_a_bad_amount_is_refused(text):
    with pytest.raises(UsageError, match="20GB"):
        MinFree.parse(text)


def test_a_process_on_an_unknown_gpu_counts_against_all(smi):
    smi.show({}, {}, processes=[("[Unknown Error]", 42)])
    assert reasons() == ["busy", "busy"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("echo 'Driver/library version mismatch'; exit 18", "exit code 18.*version mismatch"),
        ("echo 'Something else'; exit 0", "Something else"),
        ("case $1 in *compute-apps*) exit 6; esac", "exit code 6"),
    ],
)
def test_a_failure_is_not_an_empty_list(smi, fault, message):
    smi.fault(fault)
    with pytest.raises(ReadError, match=message):
        Smi().read(60)


def test_no_devices(smi):
    smi.fault("echo 'No devices were found'; exit 6")
    assert Smi().read(60) == []


def test_a_hung_call_is_killed_and_the_next_works(smi):
    reader = Smi()
    smi.fault("sleep 600")
    with pytest.raises(ReadError, match="in time"):
        reader.read(0.1)
    smi.fault("")
    assert len(reader.read(60)) == 1


def test_no_nvidia_smi(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UsageError, match="no nvidia-smi"):
        Smi()
