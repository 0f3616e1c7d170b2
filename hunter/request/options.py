"""Every option of a request. The parser, `describe` and the help pages all go by this table."""

import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from hunter.model import Request, Tier
from hunter.request import values
from hunter.request.values import MAX_COUNT, MAX_RUN_S, MIN_RUN_S
from hunter.support.units import format_duration

_DEFAULT = Request(choices=())
_SHORT_TIERS: dict[object, str] = {(Tier.SPOT,): "--spot", (Tier.FLEX,): "--flex"}


@dataclass(frozen=True, slots=True)
class Option:
    name: str  # as typed: `--max-price`
    metavar: str | None  # None for a switch
    help: str
    field: str  # of `Request`
    read: values.Reader = values.switch
    write: Callable[[Any], str] = str
    slack: bool = False  # an allow-list, so that a new option is refused there until someone decides
    secret: bool = False  # its value is never quoted in an error


def _only(tier: Tier) -> values.Reader:
    return lambda text: (tier if values.switch(text) else Tier.ON_DEMAND,)


def _duration(seconds: int) -> str:
    return format_duration(seconds, exact=True)


def _usd(usd: float) -> str:
    return f"{usd:.6f}".rstrip("0").rstrip(".")


# fmt: off
OPTIONS = (
    Option("--count", "N", "Machines wanted (1).",
           "count", values.whole(1, MAX_COUNT), slack=True),
    Option("--spot", None, "Spot machines: cheaper, and may be preempted.",
           "tiers", _only(Tier.SPOT), slack=True),
    Option("--flex", None, "Flex-start: queue for capacity. Needs --for, at most 7d.",
           "tiers", _only(Tier.FLEX), slack=True),
    Option("--tier", "T,T", "Several of on-demand, flex and spot, best first.",
           "tiers", values.tiers, ",".join, slack=True),
    Option("--machine-type", "T", "The host. Alone, it implies its built-in GPUs.",
           "machine_type", values.identifier, slack=True),
    Option("--max-price", "USD", "Cap per machine-hour. An unknown price does not pass.",
           "max_price", values.usd, _usd, slack=True),
    Option("--for", "DURATION", "The cloud ends the machine after this long. It cannot be extended.",
           "run_for_s", values.duration(MIN_RUN_S, MAX_RUN_S), _duration, slack=True),
    Option("--then", "stop|delete", "What happens when --for is up (stop).",
           "then", values.then, slack=True),
    Option("--idle-stop", "DURATION|never", "The machine switches itself off after this long with no use.",
           "idle_stop_s", values.duration_or_never, lambda s: _duration(s) if s else "never", slack=True),
    Option("--timeout", "DURATION", "Give up after this long (defaults.timeout).",
           "timeout_s", values.duration(1, 365 * 86400), _duration, slack=True),
    Option("--once", None, "Give up after one round over the zones.",
           "once", slack=True),
    Option("--parallel", "auto|all|N", "Width of the race (auto).",
           "parallel", values.parallel, slack=True),
    Option("--prefer", "cheap|fast", "Wait briefly for a cheaper machine, or keep the first (cheap).",
           "prefer", values.prefer, slack=True),
    Option("--same-zone", None, "All the machines in one zone, or none.",
           "same_zone", slack=True),
    Option("--keep-alive", None, "Restart or replace preempted machines until cancelled.",
           "keep_alive", slack=True),
    Option("--name", "PREFIX", "The start of each machine's name.",
           "name", values.name, slack=True),
    Option("--image", "IMAGE", "Boot image, TPU runtime or Vast.ai Docker image.",
           "image", values.image, slack=True),
    Option("--disk", "GB", "Size of the boot disk.",
           "disk_gb", values.whole(8, 65536, "GB"), slack=True),
    Option("--disk-type", "TYPE", "Type of the boot disk, such as pd-ssd.",
           "disk_type", values.identifier, slack=True),
    Option("--reservation", "NAME|any", "Use a reservation. Otherwise none is touched.",
           "reservation", values.reservation, slack=True),
    Option("--preset", "P", "Start from the config's presets.P table.",
           "preset", values.line, slack=True),
    Option("--query", "Q", "A Vast.ai offer query. With it the accelerator may be any.",
           "query", values.free_text, slack=True),
    Option("--order", "O", "The order of Vast.ai offers, such as dlperf_usd-.",
           "order", values.free_text, slack=True),
    Option("--service-account", "EMAIL", "The machines' identity: an address, default or none.",
           "service_account", values.service_account),
    Option("--owner", "WHO", "Whose machines they are (your login name). A Slack user ID gets the reminders.",
           "owner", values.line),
    Option("--key", "K", "Running again with this key follows or resumes the same hunt.",
           "key", values.line),
    Option("--metadata", "K=V", "Instance metadata: A=1,B=2, or repeated. '^^K=V' keeps every comma in V.",
           "metadata", values.pairs, values.write_pair, secret=True),
    Option("--startup-script", "FILE", "A script that each machine runs at boot.",
           "startup_script", values.free_text),
    Option("--on-ready", "CMD", "A command to run here for each machine won.",
           "on_ready", values.free_text, secret=True),
)
# fmt: on

_BY_NAME = {option.name.removeprefix("--"): option for option in OPTIONS}


def find_option(name: str) -> Option | None:
    """With or without its dashes, in any letter case, and with `_` for `-`."""
    return _BY_NAME.get(name.strip().lstrip("-").lower().replace("_", "-"))


def describe(request: Request, *, for_slack: bool = False) -> str:
    """Text that parses back to `request`, without defaults. To leave out secrets, pass `request.public()`."""
    choices = ",".join(
        c.accelerator if c.count <= 1 else f"{c.accelerator}:{c.count}" for c in request.choices
    )
    options = [text for option in OPTIONS for text in _typed(option, request)]
    if for_slack:
        options += [f"--preset {shlex.quote(request.slack_preset)}"] if request.slack_preset else []
        options = [re.sub("^--([a-z-]+) ", r"\1=", text).removeprefix("--") for text in options]
    return " ".join([choices, *request.places, *options])


def _typed(option: Option, request: Request) -> Iterator[str]:
    if option.field == "preset":
        return
    value = getattr(request, option.field)
    if value == getattr(_DEFAULT, option.field):
        return
    if option.field == "tiers" and option.name != _SHORT_TIERS.get(value, "--tier"):
        return
    if option.metavar is None:
        yield option.name
        return
    for item in value if option.field == "metadata" else [value]:
        text = option.write(item)
        yield f"{option.name}{'=' if text.startswith('--') else ' '}{shlex.quote(text)}"
