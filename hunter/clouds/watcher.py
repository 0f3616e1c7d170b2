"""The watcher's script for one machine, and its limits as they are kept beside it for any hunter to read.

hunter_limits = unclaimed:SECONDS,idle:SECONDS,for:SECONDS,spares_ssd:0|1
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from hunter import catalog, guest
from hunter.config.schema import IdleConfig
from hunter.model import Offering

LIMITS = "hunter_limits"  # a metadata key on Google, and a variable on Vast.ai


def script(offering: Offering, idle: IdleConfig, *parts: str, url: str = "", is_copy: bool = False) -> str:
    """`parts` name the cloud's own scripts, and `url` is where they call its API."""
    accelerators = "gpu" if offering.accelerator_count else "none"
    settings = {
        "accelerators": "tpu" if catalog.find_tpu(offering.accelerator) else accelerators,
        "gpu_percent": f"{idle.gpu_percent:g}",
        "cpu_percent": f"{idle.cpu_percent:g}",
        "unclaimed_s": str(offering.unclaimed_s or 0),
        "idle_stop_s": str(offering.idle_stop_s or 0),
        "run_for_s": str(offering.run_for_s or 0),
        "spares_ssd": str(offering.spares_ssd).lower(),
        "is_copy": str(is_copy).lower(),
        "url": url,
    }
    return guest.watcher(settings, parts)


def limits(offering: Offering) -> dict[str, str]:
    seconds = {"unclaimed": offering.unclaimed_s, "idle": offering.idle_stop_s, "for": offering.run_for_s}
    fields = [f"{name}:{value or 0}" for name, value in seconds.items()]
    return {LIMITS: ",".join([*fields, f"spares_ssd:{offering.spares_ssd:d}"])}


def parse_limits(items: Mapping[str, str]) -> dict[str, int]:
    return {name: int(value) for name, value in re.findall(r"(\w+):([0-9]{1,12})", items.get(LIMITS, ""))}


def with_limits(offering: Offering, items: Mapping[str, str]) -> Offering:
    found = parse_limits(items)
    return replace(
        offering,
        unclaimed_s=found.get("unclaimed") or None,
        idle_stop_s=found.get("idle") or None,
        run_for_s=found.get("for") or None,
        spares_ssd=bool(found.get("spares_ssd")),
    )
