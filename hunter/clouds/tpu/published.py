"""What the watchers on a node's hosts have published."""

from hunter.clouds.google import reporter
from hunter.clouds.provider import Report
from hunter.clouds.tpu.api import Api
from hunter.clouds.transport import Call
from hunter.errors import CloudError, Kind
from hunter.model import WhyOff


async def report(api: Api, path: str, now: float) -> Report | None:
    """That of the host which was used last."""
    parsed = (reporter.parse(text, None, now) for text in await _values(api, path, reporter.KEY))
    return max(filter(None, parsed), key=_last_use, default=None)


async def why_off(api: Api, path: str) -> WhyOff | None:
    words = " ".join(await _values(api, path, "off")).split()
    reasons: tuple[WhyOff, ...] = ("unclaimed", "idle")
    return next((why for why in reasons if f"why={why}" in words), None)


def _last_use(host: Report) -> tuple[bool, float]:
    return host.logged_in, max(host.gpu_busy_at or 0, host.cpu_busy_at or 0, host.io_busy_at or 0)


async def _values(api: Api, path: str, key: str) -> list[str]:
    call = Call("POST", f"{path}:getGuestAttributes", body={"queryPath": f"{reporter.NAMESPACE}/"})
    try:
        hosts = (await api.read(call)).get("guestAttributes", ())
    except CloudError as error:
        if error.kind in (Kind.NOT_FOUND, Kind.REJECTED):  # nothing yet, or nothing ever
            return []
        raise
    items = [item for host in hosts for item in host.get("queryValue", {}).get("items", ())]
    return [item.get("value", "") for item in items if item.get("key") == key]
