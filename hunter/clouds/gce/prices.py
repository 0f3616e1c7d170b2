"""Today's Spot price, from `advice.capacityHistory`."""

from hunter import catalog
from hunter.clouds.gce.api import Api, Json, seconds
from hunter.model import Offering

_RECENT_S = 2 * 86400  # the history may end at the last midnight, Pacific time


async def spot_price(api: Api, project: str, offering: Offering, now: float) -> float | None:
    if not catalog.find_shape(offering.machine_type):  # Google leaves out N1 hosts and custom types
        return None
    properties = {"machineType": offering.machine_type, "scheduling": {"provisioningModel": "SPOT"}}
    answer = await api.ask(
        f"projects/{project}/regions/{offering.region}/advice/capacityHistory",
        {"types": ["PRICE"], "instanceProperties": properties},
    )
    try:
        return _latest(answer.get("priceHistory", []), now)
    except (AttributeError, KeyError, TypeError, ValueError):  # it is a preview, whose form may change
        return None


def _latest(history: list[Json], now: float) -> float | None:
    def time_of(record: Json, edge: str) -> float:
        return seconds(record["interval"].get(edge)) or now

    begun = [record for record in history if time_of(record, "startTime") <= now]
    record = max(begun, key=lambda each: time_of(each, "startTime"), default=None)
    if record is None or time_of(record, "endTime") < now - _RECENT_S:
        return None
    price = record["listPrice"]
    usd = int(price.get("units", 0)) + int(price.get("nanos", 0)) / 1e9
    return round(usd, 5) if usd > 0 and price.get("currencyCode") == "USD" else None
