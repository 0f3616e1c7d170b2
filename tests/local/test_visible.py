import pytest

from hunter.errors import UsageError
from hunter.local.gpus import Figures, Gpu, visible_gpus


def indices(value, names=("A100",) * 3, **environ):
    uuids = ["GPU-aa1", "GPU-aa2", "GPU-b"]
    gpus = [Gpu(i, uuids[i], name, Figures(1, 0, 1, 0)) for i, name in enumerate(names)]
    return [gpu.index for gpu in visible_gpus(gpus, {"CUDA_VISIBLE_DEVICES": value, **environ})]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("", []),
        ("2, 0", [2, 0]),
        ("0,2,-1,1", [0, 2]),
        ("1,7,2", [1]),
        ("0,0", []),
        ("NoDevFiles", []),
        ("GPU-b,GPU-aa2", [2, 1]),
        ("GPU-aa", []),
    ],
)
def test_follows_cudas_rules(value, expected):
    assert indices(value) == expected


def test_a_slice_is_refused():
    with pytest.raises(UsageError, match="MIG"):
        indices("MIG-377e")


def test_indices_among_mixed_models_need_a_known_order():
    mixed = ("T4", "A100", "A100")
    with pytest.raises(UsageError, match="PCI_BUS_ID"):
        indices("0", mixed)
    assert indices("0", mixed, CUDA_DEVICE_ORDER="PCI_BUS_ID") == [0]
    assert indices("GPU-b", mixed) == [2]
    assert indices("0,1,2", mixed) == [0, 1, 2]
