"""A model of the watcher on a simulated TPU or Vast.ai machine."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from hunter.clouds.watcher import parse_limits
from hunter.model import KEEP_LABEL, MARK_LABEL


@dataclass(slots=True)
class Watcher:
    booted_at: float = 0.0
    claimed: bool = False
    why_off: str = ""

    def next_stop(
        self, items: Mapping[str, str], labels: Mapping[str, str], *, busy: bool
    ) -> tuple[float, str]:
        """When it will switch the machine off if nothing changes, and why. `items` hold its limits."""
        self.claimed |= busy or MARK_LABEL in labels
        limits = parse_limits(items)
        due = {name: self.booted_at + (limits.get(name) or math.inf) for name in ("for", "idle", "unclaimed")}
        stops = [(due["for"], "expired")]
        if MARK_LABEL in labels and not busy:
            stops.append((max(due["idle"], int(labels.get(KEEP_LABEL, 0))), "idle"))
        if not self.claimed:
            stops.append((max(due["unclaimed"], int(items.get("hunter-lease", 0))), "unclaimed"))
        return min(stops)
