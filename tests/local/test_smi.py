import os

import pytest

from hunter.errors import UsageError
from hunter.local.gpus import Client, Figures, Gpu, MinFree, ruled_out, why_not_free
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
    figures, clients = Figures(40960, 30000, 10960, 0), (Client("42", "python"),)
    assert Smi().read(60) == [Gpu(0, "GPU-0a", "Odd, card", figures, clients)]


@pytest.mark.parametrize("min_free", [None, MinFree(mib=1)])
def test_an_unreadable_figure_is_never_free(smi, min_free):
    cells = ["[Unknown Error]", "[GPU requires reset]", "", "nan", "-1"]
    fields = ["uuid", "memory.total", "memory.used", "memory.free", "utilization.gpu"]
    smi.show({"uuid": "GPU-/../x"}, *({field: cell} for field in fields for cell in cells))
    assert reasons(min_free) == ["unreadable"] * 26
    assert not any(ruled_out(gpu, min_free) for gpu in Smi().read(60))  # a fault may pass


def test_what_is_always_there_is_not_work(smi):
    remote, mps = "/usr/libexec/gnome-remote-desktop-daemon", "nvidia-cuda-mps-server"
    screen, cold = {"display_active": "Enabled"}, {"persistence_mode": "Disabled", "utilization.gpu": 97}
    exclusive = {"compute_mode": "Exclusive_Process"}
    cases = [  # the GPU, its processes, and whether it is free
        ({"memory.used": 1900, "utilization.gpu": 25}, [remote], True),
        ({"memory.used": 400}, ["/usr/share/editor/editor --type=gpu-process --flags=a,b"], True),
        ({"memory.used": 900}, [remote, "/home/gnome/bin/python"], False),
        ({"memory.used": 900}, ["xgboost"], False),
        ({"memory.used": 900}, ["[Not Found]"], False),
        (BUSY, [remote], False),
        (exclusive, [remote], False),
        ({**screen, "memory.used": 1900}, [], True),
        ({**screen, "memory.used": 1900, "memory.total": 4096}, [], False),
        ({**screen, "utilization.gpu": 90}, [], False),
        ({**exclusive, "memory.used": 30}, [mps], True),
        ({"memory.used": 1900}, [mps], False),
        (cold, [], True),
        (cold, [mps], False),
        ({**cold, "memory.used": 500}, [], False),
    ]
    gpus, names, free = zip(*cases, strict=True)
    smi.show(*gpus, processes=[(f"GPU-{i}a", 42, name) for i, each in enumerate(names) for name in each])
    assert [reason is None for reason in reasons()] == list(free)


@pytest.mark.parametrize("cell", ["[N/A]", "[Not Supported]"])
def test_a_figure_that_a_card_never_gives_is_not_waited_for(smi, cell):
    gb10 = dict.fromkeys(["memory.total", "memory.used", "memory.free"], cell)
    loaded, no_load = {"utilization.gpu": 90, "persistence_mode": "Disabled"}, {"utilization.gpu": cell}
    smi.show(gb10, gb10, gb10 | loaded, no_load, no_load | BUSY, gb10 | no_load, processes=[("GPU-1a", 42)])
    assert reasons() == [None, "busy", "busy", None, "busy", "unreadable"]
    assert [bool(ruled_out(gpu, None)) for gpu in Smi().read(60)] == [False] * 5 + [True]
    assert [reasons(MinFree.parse(size))[1] for size in ("1MB", "100%", "99999GB")] == [
        None,
        "busy",
        "too small",
    ]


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


def test_a_card_that_needs_a_reset_is_not_free(smi):
    smi.show({"pstate": "[GPU requires reset]", "utilization.gpu": "[N/A]"}, {})
    assert reasons() == ["faulty", None]


@pytest.mark.parametrize(
    ("said", "code"),
    [
        ("Unable to determine the device handle for GPU0000:3B:00.0: Unknown Error", 15),
        ("WARNING: infoROM is corrupted at gpu 0000:00:04.0", 14),
    ],
)
def test_a_lost_card_or_a_warning_does_not_hide_the_others(smi, said, code):
    smi.fault(f"echo '{said}'; code={code}")
    assert reasons() == [None]
