"""A GPU as last seen, and when it counts as free."""

import re
from dataclasses import dataclass

from hunter.errors import UsageError
from hunter.units import plural

# An empty card is not at zero: the driver and a desktop take some memory and some time.
_IDLE_MIB = 1024
_IDLE_PERCENT = 10


@dataclass(frozen=True)
class Figures:
    total_mib: float
    used_mib: float
    free_mib: float
    utilisation_percent: float


@dataclass(frozen=True)
class Gpu:
    index: int
    uuid: str
    name: str
    figures: Figures | None  # None if any of them is unreadable
    pids: tuple[str, ...] = ()  # for display only: in a container they are the host's
    mig: bool = False
    compute_mode: str = "Default"

    @property
    def free_mib(self) -> float:
        return self.figures.free_mib if self.figures else 0


@dataclass(frozen=True)
class MinFree:
    """The memory that a shared GPU must have left: a size, or a share of the card."""

    mib: float = 0
    percent: float = 0

    @classmethod
    def parse(cls, text: str) -> "MinFree":
        """A GB is 1024 MiB here, as on a card's label."""
        match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?(%|[gm](?:i?b)?)", text.strip().lower())
        if not match or not (amount := float(match[1])) or (match[2] == "%" and amount > 100):
            raise UsageError(
                f"{text[:40]!r} is not an amount of memory. Give a size or a share, as in 20GB, 500MB or 70%."
            )
        if match[2] == "%":
            return cls(percent=amount)
        return cls(mib=amount * 1024 if match[2].startswith("g") else amount)

    def mib_of(self, figures: Figures) -> float:
        return self.mib or figures.total_mib * self.percent / 100


@dataclass(frozen=True)
class Obstacle:
    """Why a GPU cannot be taken now. `detail` may change with every poll; `reason` seldom does."""

    reason: str
    detail: str = ""


def ruled_out(gpu: Gpu, min_free: MinFree | None) -> Obstacle | None:
    """What no amount of waiting will change."""
    if gpu.mig:
        return Obstacle("split by MIG", "only whole GPUs are handed out")
    if gpu.compute_mode == "Prohibited":
        return Obstacle("prohibited", "its compute mode allows no job")
    if min_free and gpu.figures and min_free.mib > gpu.figures.total_mib:
        return Obstacle("too small", f"{_gb(gpu.figures.total_mib)} in all")
    return None


def why_not_free(gpu: Gpu, min_free: MinFree | None) -> Obstacle | None:
    """Without `min_free` a GPU must be unused; with it, it may be shared."""
    if obstacle := ruled_out(gpu, min_free):
        return obstacle
    if not (figures := gpu.figures):
        return Obstacle("unreadable", "nvidia-smi does not give all its figures")
    if min_free:
        shut_out = bool(gpu.pids) and gpu.compute_mode.startswith("Exclusive")
        busy = shut_out or figures.free_mib < min_free.mib_of(figures)
    else:
        busy = bool(gpu.pids) or figures.used_mib > _IDLE_MIB or figures.utilisation_percent > _IDLE_PERCENT
    if not busy:
        return None
    use = f"{_gb(figures.free_mib)} of {_gb(figures.total_mib)} free, {figures.utilisation_percent:g}% load"
    return Obstacle(
        "busy", f"{use}, {plural(len(gpu.pids), 'PID')}: {' '.join(gpu.pids)}" if gpu.pids else use
    )


def _gb(mib: float) -> str:
    return f"{mib / 1024:.1f} GB"
