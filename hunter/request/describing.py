"""A request as canonical text."""

import shlex
from collections.abc import Iterator

from hunter.model import Request, Tier
from hunter.request.options import OPTIONS, Option

_DEFAULT = Request(choices=())
_SHORT_TIERS: dict[object, str] = {(Tier.SPOT,): "--spot", (Tier.FLEX,): "--flex"}


def describe(request: Request) -> str:
    """Text that parses back to `request`, without defaults. To leave out secrets, pass `request.public()`."""
    choices = ",".join(
        c.accelerator if c.count == 1 else f"{c.accelerator}:{c.count}" for c in request.choices
    )
    return " ".join([choices, *request.places, *(text for o in OPTIONS for text in _typed(o, request))])


def _typed(option: Option, request: Request) -> Iterator[str]:
    if option.field == "preset" or (value := getattr(request, option.field)) == getattr(
        _DEFAULT, option.field
    ):
        return
    if option.field == "tiers" and option.name != _SHORT_TIERS.get(value, "--tier"):
        return
    if option.metavar is None:
        yield option.name
        return
    for item in value if option.field == "metadata" else [value]:
        text = option.write(item)
        yield f"{option.name}{'=' if text.startswith('--') else ' '}{shlex.quote(text)}"
