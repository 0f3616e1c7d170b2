"""Simulated GPUs, which come free one after another."""

import time

from hunter.local.gpus import Figures, Gpu

_BUSY_FOR_S = (4, 0, 6, 2)
_BUSY = Figures(total_mib=40960, used_mib=31000, free_mib=9960, utilisation_percent=97)
_FREE = Figures(total_mib=40960, used_mib=0, free_mib=40960, utilisation_percent=0)


class SimulatedGpus:
    def __init__(self) -> None:
        self._began = time.monotonic()

    def read(self, _timeout_s: float) -> list[Gpu]:
        age_s = time.monotonic() - self._began
        return [
            Gpu(index, f"GPU-simulated-{index}", "Simulated A100", _BUSY if age_s < busy_s else _FREE)
            for index, busy_s in enumerate(_BUSY_FOR_S)
        ]
