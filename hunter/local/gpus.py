"""A GPU as last seen, and when it counts as free."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hunter.errors import UsageError
from hunter.support.units import plural

# An empty card is not at zero: the driver takes some memory and some time, and a desktop takes more.
_IDLE_MIB, _IDLE_PERCENT = 1024, 10
_DESKTOP_MIB, _DESKTOP_SHARE, _DESKTOP_PERCENT = 3072, 0.25, 50
_CONTEXT_MIB = 64  # no program can compute with less

_MPS = ("nvidia-cuda-mps-server", "nvidia-cuda-mps-control")
# These open a compute context to draw or to encode a screen, and keep it for as long as the desktop runs.
_DESKTOP = re.compile(
    r"(gnome|kwin|plasma|xdg-desktop|cosmic|snapd-desktop|xrdp|teamviewer|chrome|chromium|firefox)([-_].*)?"
    r"|x|xorg|xwayland|xvnc|mutter.*|plasmashell|cinnamon|nautilus|ptyxis|krdpserver|nxnode\.bin|nxcodec\.bin"
    r"|sunshine|rustdesk|anydesk|todesk.*|dcvagent|pcoip-server|parsecd|steamwebhelper"
    r"|msedge|brave|code|cursor|slack|discord|zoom"
)
VARIABLE = "CUDA_VISIBLE_DEVICES"


@dataclass(frozen=True)
class Figures:
    total_mib: float
    used_mib: float | None  # None where the GPU has no memory of its own; the total and free are the host's
    free_mib: float
    utilisation_percent: float | None  # None where the card never reports it


@dataclass(frozen=True)
class Client:
    """A process with a compute context."""

    pid: str  # for display only: in a container it is the host's
    command: str = ""

    @property
    def is_mps(self) -> bool:
        return self._program in _MPS

    @property
    def is_desktop(self) -> bool:
        # Whatever is built on Chromium draws from such a helper.
        return bool(_DESKTOP.fullmatch(self._program)) or " --type=gpu-process" in self.command

    @property
    def _program(self) -> str:
        return self.command.partition(" ")[0].rpartition("/")[2].lower()


@dataclass(frozen=True)
class Gpu:
    index: int
    uuid: str
    name: str
    figures: Figures | None  # None if they are unreadable
    clients: tuple[Client, ...] = ()
    mig: bool = False
    compute_mode: str = "Default"
    never_readable: bool = False  # the figures are missing by design, not through a fault
    has_display: bool = False
    persistent: bool = True  # the driver stays loaded between programs
    needs_reset: bool = False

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
    if gpu.never_readable:
        return Obstacle("unreadable", "nvidia-smi has no memory figures for it")
    if min_free and gpu.figures and min_free.mib > gpu.figures.total_mib:
        return Obstacle("too small", f"{_gb(gpu.figures.total_mib)} in all")
    return None


def why_not_free(gpu: Gpu, min_free: MinFree | None) -> Obstacle | None:
    """Without `min_free` a GPU must be unused; with it, it may be shared."""
    if obstacle := ruled_out(gpu, min_free):
        return obstacle
    if gpu.needs_reset:
        return Obstacle("faulty", "it needs a reset")
    if not (figures := gpu.figures):
        return Obstacle("unreadable", "nvidia-smi does not give all its figures")
    # With MPS its server is the one process that an exclusive card allows, and jobs go through it.
    exclusive = gpu.compute_mode.startswith("Exclusive") and not any(each.is_mps for each in gpu.clients)
    shut_out = exclusive and bool(gpu.clients)
    is_busy = figures.free_mib < min_free.mib_of(figures) if min_free else _in_use(gpu, figures)
    if not shut_out and not is_busy:
        return None
    facts = [f"{_gb(figures.free_mib)} of {_gb(figures.total_mib)} free"]
    if figures.utilisation_percent is not None:
        facts.append(f"{figures.utilisation_percent:g}% load")
    if gpu.clients:
        facts.append(f"{plural(len(gpu.clients), 'PID')}: {' '.join(each.pid for each in gpu.clients)}")
    return Obstacle("busy", ", ".join(facts))


def _in_use(gpu: Gpu, figures: Figures) -> bool:
    """Memory and load count too, as a container or MPS can hide a job from the list of processes."""
    if any(not (client.is_mps or client.is_desktop) for client in gpu.clients):
        return True
    most_mib: float = _IDLE_MIB
    most_percent, used_mib = _IDLE_PERCENT, figures.used_mib
    if gpu.has_display or any(client.is_desktop for client in gpu.clients):
        most_mib = max(most_mib, min(_DESKTOP_MIB, figures.total_mib * _DESKTOP_SHARE))
        most_percent = _DESKTOP_PERCENT
    if used_mib is not None and used_mib < _CONTEXT_MIB and not gpu.persistent and not gpu.clients:
        return False  # any load is the driver starting up, for nvidia-smi itself
    return (used_mib or 0) > most_mib or (figures.utilisation_percent or 0) > most_percent


def _gb(mib: float) -> str:
    return f"{mib / 1024:.1f} GB"


def visible_gpus(gpus: Sequence[Gpu], environ: Mapping[str, str]) -> list[Gpu]:
    """Those that CUDA would show: all if unset, none if empty or repeating, none past an invalid entry."""
    if VARIABLE not in environ:
        return list(gpus)
    entries = [entry.strip() for entry in environ[VARIABLE].split(",")]
    if any(entry.startswith("MIG-") for entry in entries):
        raise UsageError(
            f"{VARIABLE} names a MIG slice, and only whole GPUs can be waited for. "
            "Name whole GPUs there, or run the command directly."
        )
    found: list[Gpu] = []
    for entry in entries:
        matches = [gpu for gpu in gpus if _names(entry, gpu)]
        if len(matches) != 1:
            break
        if matches[0] in found:
            return []
        found += matches
    if 0 < len(found) < len(gpus) and entries[0].isdecimal():
        _require_pci_order(gpus, environ)
    return found


def exported(gpus: Sequence[Gpu]) -> dict[str, str]:
    """Indices, as some launchers cannot read UUIDs, and the order that makes them nvidia-smi's."""
    if not gpus:
        return {}
    return {VARIABLE: ",".join(str(gpu.index) for gpu in gpus), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


def _names(entry: str, gpu: Gpu) -> bool:
    return gpu.uuid.startswith(entry) if entry.startswith("GPU-") else entry == str(gpu.index)


def _require_pci_order(gpus: Sequence[Gpu], environ: Mapping[str, str]) -> None:
    """By default CUDA counts the fastest card first, an order that nvidia-smi cannot tell us."""
    models = {gpu.name for gpu in gpus if gpu.figures}
    if len(models) > 1 and environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        raise UsageError(
            f"This machine mixes GPU models, so the indices in {VARIABLE} may not be nvidia-smi's. "
            "Set CUDA_DEVICE_ORDER=PCI_BUS_ID if they are, or give UUIDs from `nvidia-smi -L`."
        )
