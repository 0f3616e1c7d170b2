"""CUDA_VISIBLE_DEVICES: the fence that we inherit, and the one that we set."""

from collections.abc import Mapping, Sequence

from hunter.errors import UsageError
from hunter.local.gpus import Gpu

VARIABLE = "CUDA_VISIBLE_DEVICES"


def allowed(gpus: Sequence[Gpu], environ: Mapping[str, str]) -> list[Gpu]:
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
