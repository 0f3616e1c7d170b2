"""Which zones a request may use."""

from collections.abc import Iterable, Mapping

from hunter import catalog, clouds
from hunter.errors import UsageError
from hunter.model import Skipped

Regions = Mapping[str, str]  # of each zone


def allowed_zones(
    asked: Iterable[str], fence: tuple[str, ...], zones: Regions
) -> tuple[dict[str, list[str]], list[Skipped]]:
    """The zones of each place that lie inside the fence, and the regions that it cuts off."""
    by_place: dict[str, list[str]] = {}
    fenced: dict[str, Skipped] = {}
    for place in [place for place in asked if place not in clouds.places()] or fence:
        matching = [zone for zone, region in zones.items() if catalog.place_matches(place, zone, region)]
        if not matching:
            raise catalog.unknown_place(place, zones)
        inside = by_place[place] = [zone for zone in matching if catalog.in_places(fence, zone, zones[zone])]
        if not inside:
            raise UsageError(
                f"{place} is outside gce.places, which allows only {', '.join(fence)}.", field="places"
            )
        open_regions = {zones[zone] for zone in inside}
        for zone in matching:
            if zones[zone] not in open_regions:
                fenced[zones[zone]] = Skipped(zones[zone], "outside gce.places")
    return by_place or {"any zone": list(zones)}, list(fenced.values())


def not_offered(
    what: str,
    by_place: Mapping[str, list[str]],
    offering: Iterable[str],
    fence: tuple[str, ...],
    zones: Regions,
) -> UsageError:
    """The error for places that lack a GPU, given the zones that offer it."""
    asked_regions = {zones[zone] for inside in by_place.values() for zone in inside}
    areas = {region.partition("-")[0] for region in asked_regions}
    known = [zone for zone in offering if zone in zones]
    inside = [zone for zone in known if catalog.in_places(fence, zone, zones[zone])]
    places = {zone if zones[zone] in asked_regions else zones[zone] for zone in inside or known}
    nearest_first = sorted(places, key=lambda place: (place.partition("-")[0] not in areas, place))
    hint = f" It is offered in {', '.join(nearest_first)}" if places else " No zone offers it to this project"
    outside = ", outside gce.places" if known and not inside else ""
    return UsageError(
        f"Compute Engine does not offer {what} in {', '.join(by_place)}.{hint}{outside}.", field="places"
    )
