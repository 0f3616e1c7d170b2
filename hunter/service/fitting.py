"""Requests like a refused one that may fit the caps. They are estimates, so try each before offering it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from hunter import catalog
from hunter.config import Config
from hunter.model import Choice, Request
from hunter.service.caps import Room, run_s

_SHORTER_S = (12 * 3600, 8 * 3600, 4 * 3600, 2 * 3600, 3600)


def smaller(config: Config, request: Request, prices: Sequence[float], room: Room) -> Iterator[Request]:
    """The least change first: the same machines, which cost `prices`, and then others."""
    if config.caps.max_for and request.run_for_s:
        request = replace(request, run_for_s=min(request.run_for_s, config.caps.max_for))
    if same := _shrunk(config, request, prices, room):
        yield same
    for choice, its_prices in _other_machines(config, request):
        other = replace(request, choices=(choice,), machine_type=None)
        if fitting := _shrunk(config, other, its_prices, room):
            yield fitting


def _shrunk(config: Config, request: Request, prices: Sequence[float], room: Room) -> Request | None:
    """Give up the dearer places first, then machines, and then time."""
    if not prices:
        return None
    rounded = [max(1, math.ceil(usd * 100)) / 100 for usd in prices]
    asked_s = run_s(config, request)
    for seconds in (asked_s, *(each for each in _SHORTER_S if each < asked_s)):
        usd_per_hour = min(room.usd_per_hour, room.usd * 3600 / seconds)
        count = int(min(request.count, room.machines, usd_per_hour // min(rounded)))
        if count < 1:
            continue
        highest = max(usd for usd in rounded if usd <= usd_per_hour / count or usd == min(rounded))
        return replace(
            request,
            count=count,
            max_price=request.max_price if highest == max(rounded) else highest,
            run_for_s=request.run_for_s if seconds == asked_s else seconds,
        )
    return None


def _other_machines(config: Config, request: Request) -> list[tuple[Choice, list[float]]]:
    """Each with its prices. Other sizes of the GPUs asked for come first, and then the dearest."""
    asked = {choice.accelerator for choice in request.choices}
    found = [
        (shape.choice, prices)
        for gpu in catalog.gpus()
        for shape in catalog.shapes(gpu.name)
        if not gpu.ends and shape == catalog.shape_for(shape.choice) and shape.choice not in request.choices
        if request.tiers[0] in shape.tiers and (prices := _prices(config, shape, request))
    ]
    return sorted(found, key=lambda each: (each[0].accelerator not in asked, -min(each[1])))


def _prices(config: Config, shape: catalog.Shape, request: Request) -> list[float]:
    zones = catalog.zones_offering(shape.accelerator).items()
    regions = {region for zone, region in zones if catalog.in_places(request.places, zone, region)}
    found = (catalog.price(shape, region, request.tiers[0], config.prices) for region in regions)
    return [usd for usd in found if usd is not None and usd <= (request.max_price or math.inf)]
