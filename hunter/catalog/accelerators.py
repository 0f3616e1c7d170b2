"""GPUs and TPUs, by every name that people use for them."""

import csv
import re
import tomllib
from dataclasses import dataclass
from datetime import date
from functools import cache
from importlib.resources import files
from typing import Any

from hunter.errors import UsageError
from hunter.model import NO_GPU, Tier
from hunter.support.text import did_you_mean, either, quote

ANY = "any"
_ONE_HOST = 8  # the largest TPU size that is not a pod


def file_text(name: str) -> str:
    return (files("hunter.catalog") / "data" / name).read_text(encoding="utf-8")


@cache
def table(name: str) -> dict[str, Any]:
    return tomllib.loads(file_text(name))


def rows(name: str) -> list[dict[str, str]]:
    return list(csv.DictReader(file_text(name).splitlines()))


@dataclass(frozen=True, slots=True)
class Gpu:
    name: str
    api_name: str
    memory_gb: int
    image: str  # a path to an image family
    spot_quota_metric: str
    vast_names: tuple[str, ...]
    aliases: tuple[str, ...] = ()
    ends: date | None = None  # deprecated, and shut down on this day
    quota_metric: str | None = None  # the standard quota, where a region's `quotas` list it
    quota_family: str | None = None  # its name in GPUS_PER_GPU_FAMILY
    vast_min_ram_mb: int | None = None  # bounds on `gpu_ram`, where one name covers two sizes
    vast_max_ram_mb: int | None = None
    proprietary_driver: bool = False  # NVIDIA's open kernel modules cannot drive it

    @property
    def driver_script(self) -> str | None:
        """A Bash script to run as root at boot, if `image` cannot drive this GPU as it ships."""
        return file_text("proprietary-driver.sh") if self.proprietary_driver else None


@dataclass(frozen=True, slots=True)
class Tpu:
    name: str  # tpu-v5e-8
    api_name: str  # v5litepod-8
    generation: str  # v5e
    chips: int
    runtime: str
    usd_per_hour: float
    spot_usd_per_hour: float | None
    pod: bool  # it spans several hosts
    zones: tuple[str, ...]  # where its generation has been offered; the live list decides
    tiers: tuple[Tier, ...] = (Tier.ON_DEMAND, Tier.SPOT)


@cache
def gpus() -> tuple[Gpu, ...]:
    """Every GPU that can be had without a reservation."""
    data = table("gpus.toml")
    found = []
    for name, row in data["gpus"].items():
        fields: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in row.items()}
        fields.setdefault("image", data["image"])
        found.append(Gpu(name, **fields))
    return tuple(found)


def _spellings(name: str, api_name: str) -> set[str]:
    return {name, f"nvidia-{name}", api_name, api_name.removeprefix("nvidia-")}


@cache
def _gpus_by_name() -> dict[str, Gpu]:
    return {name: gpu for gpu in gpus() for name in (*_spellings(gpu.name, gpu.api_name), *gpu.aliases)}


def find_gpu(name: str) -> Gpu | None:
    """By short name, API name or alias, in any letter case."""
    return _gpus_by_name().get(name.lower().replace("_", "-"))


def gpu_of(accelerator: str) -> Gpu | None:
    """As `find_gpu`, but a machine with no GPU has an entry too, which gives its image."""
    if accelerator == NO_GPU.accelerator:
        return Gpu(accelerator, accelerator, 0, table("gpus.toml")["plain_image"], "", ())
    return find_gpu(accelerator)


def _generation(name: str) -> tuple[str, int] | None:
    if match := re.fullmatch(r"(?:tpu-?)?(v[0-9][a-z]*)-([1-9][0-9]{0,4})", name.lower()):
        for generation, row in table("tpus.toml").items():
            if match[1] in (generation, row["api_name"]):
                return generation, int(match[2])
    return None


def find_tpu(name: str) -> Tpu | None:
    """By short name (`tpu-v5e-8`) or API name (`v5litepod-8`), in any letter case."""
    if not (found := _generation(name)):
        return None
    generation, size = found
    row = table("tpus.toml")[generation]
    stepped = "size_step" in row and size % row["size_step"] == 0 and size <= max(row["sizes"])
    if size not in row["sizes"] and not stepped:
        return None
    chips = size // row["per_chip"]
    usd = row.get("pod_usd", row["usd"]) if size > _ONE_HOST else row["usd"]
    return Tpu(
        name=f"tpu-{generation}-{size}",
        api_name=f"{row['api_name']}-{size}",
        generation=generation,
        chips=chips,
        runtime=row["runtime"],
        usd_per_hour=round(usd * chips, 5),
        spot_usd_per_hour=round(row["spot_usd"] * chips, 5) if "spot_usd" in row else None,
        pod=size > _ONE_HOST,
        zones=tuple(row["zones"]),
    )


@cache
def tpus() -> tuple[Tpu, ...]:
    """The usual sizes of every generation, smallest first."""
    names = (f"{name}-{size}" for name, row in table("tpus.toml").items() for size in row["sizes"])
    return tuple(tpu for name in names if (tpu := find_tpu(name)))


def is_retired_image(image: str) -> bool:
    """Whether a public image's path is one that Google is known to have withdrawn."""
    return any(re.search(pattern, image) for pattern in table("gpus.toml")["retired_images"])


def _letters(name: str) -> str:
    """Without its separators and its maker's prefixes, so that `Tesla_T4` and `t4` are the same."""
    return re.sub("^(nvidia)?(geforce|tesla)?(rtx|gtx)?", "", re.sub("[^a-z0-9]", "", name.lower()))


def _on_vast(text: str, count: int) -> UsageError | None:
    """For a GPU that only Vast.ai has, or has under a narrower name."""
    known = {name: gpu for gpu in reversed(gpus()) for name in gpu.vast_names}
    for name in (*known, *table("gpus.toml")["vast_only"]):
        if _letters(name) == _letters(text):
            many = f":{count}" if count > 1 else ""
            request = f"any{many} vast --query gpu_name={name.replace(' ', '_')}"
            wider = f", or {known[name].name}{many} for any such GPU on either cloud" if name in known else ""
            return UsageError(f"{quote(text)} is Vast.ai's {name}. Write {request}{wider}.")
    return None


def accelerator_name(text: str, count: int = 1) -> str:
    """The short name of a GPU or TPU. Raises `UsageError`, naming what would work."""
    if found := find_gpu(text) or find_tpu(text):
        return found.name
    for name, row in table("gpus.toml")["unavailable"].items():
        if text.lower() in _spellings(name, row["api_name"]):
            raise UsageError(f"The {name} {row['reason']}. Try {row['instead']}.")
    if alike := [gpu.name for name, gpu in _gpus_by_name().items() if _letters(name) == _letters(text)]:
        raise UsageError(f"Unknown accelerator {quote(text)}. Did you mean {alike[0]}?", typed=text)
    if error := _on_vast(text, count):
        raise error
    if re.match("(?i)(tpu-?v?|v)7", text):
        raise UsageError("The Cloud TPU API has no TPU7x. The newest here is tpu-v6e-8.")
    if tpu := _generation(text):
        sizes = table("tpus.toml")[tpu[0]]["sizes"]
        raise UsageError(f"There is no {quote(text)}. A tpu-{tpu[0]} comes in sizes {either(sizes)}.")
    small_tpus = [tpu.name for tpu in tpus() if tpu.name.endswith(f"-{_ONE_HOST}")]
    stem = re.split("[-_]", text)[0]  # so that V100-32GB is not taken for an H100-80GB
    stem = stem if find_gpu(stem) else text
    raise UsageError(
        f"Unknown accelerator {quote(text)}.{did_you_mean(stem, [*_gpus_by_name(), *small_tpus])} "
        f"Choose {', '.join(gpu.name for gpu in gpus())} or a TPU such as tpu-v5e-8. "
        "For others, write any vast --query gpu_name=NAME.",
        typed=text,
    )
