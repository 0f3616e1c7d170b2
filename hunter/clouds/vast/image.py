"""Which Docker image a host gets, and which hosts can run an image."""

import re

from hunter.clouds.vast.rows import Row, number, text

# No one build of PyTorch drives every GPU on offer: those for CUDA 12.8 have dropped the GTX 10 series.
DEFAULT = "pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime"
_FOR_BLACKWELL = "pytorch/pytorch:2.7.1-cuda12.8-cudnn9-runtime"
BLACKWELL_CUDA = 12.8
_BLACKWELL_COMPUTE_CAP = 1000
_BLACKWELL_NAME = re.compile(r"RTX 50[5-9]0|RTX PRO|G?B[1-3]0", re.IGNORECASE)
_CUDA = re.compile(
    r"cuda[-_:]?v?([0-9]{1,2})\.([0-9])|(?<![a-z0-9])cu(1[0-9])([0-9])(?![0-9])", re.IGNORECASE
)


def cuda_of(image: str) -> float | None:
    """The CUDA version in an image's name, as in cuda12.4, nvidia/cuda:12.4.1 or cu124."""
    found = _CUDA.search(image)
    return float(".".join(filter(None, found.groups()))) if found else None


def is_blackwell(row: Row) -> bool:
    capability = number(row, "compute_cap") or 0
    return capability >= _BLACKWELL_COMPUTE_CAP or bool(_BLACKWELL_NAME.match(text(row, "gpu_name")))


def default_for(row: Row) -> str:
    return _FOR_BLACKWELL if is_blackwell(row) else DEFAULT


def suits(image: str, row: Row) -> bool:
    """A name that shows no CUDA version, and a host that shows none, are taken on trust."""
    if (cuda := cuda_of(image)) is None:
        return True
    return cuda <= (number(row, "cuda_max_good") or cuda) and (
        cuda >= BLACKWELL_CUDA or not is_blackwell(row)
    )
