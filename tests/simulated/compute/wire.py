"""Failures, price histories and pages that only the tests' Compute Engine gives."""

from hunter.demo.compute.state import stamp
from hunter.demo.compute.wire import Failure

INTERNAL: Failure = (
    503,
    {"code": "INTERNAL_ERROR", "message": "Internal error. Please try again or contact Google Support."},
)
PREEMPTED: Failure = (
    400,
    {"code": "UNSUPPORTED_OPERATION", "message": "Instance failed to start due to preemption."},
)
MOST_AN_HOUR = 6
TOO_OFTEN: Failure = (
    403,
    {
        "code": "RESOURCE_OPERATION_RATE_EXCEEDED",
        "message": "Too frequent operations from the source resource.",
    },
)


def with_hints(stockout, zone, available):
    status, error = stockout
    metadata = {"zone": zone, "zonesAvailable": ",".join(available)}
    info = {"domain": "compute.googleapis.com", "reason": "resource_availability", "metadatas": metadata}
    return status, error | {"code": f"{error['code']}_WITH_DETAILS", "errorDetails": [{"errorInfo": info}]}


def price(usd, now, from_days, to_days):
    """One record of a price history, between so many days ago."""
    return {
        "interval": {"startTime": stamp(now - from_days * 86400), "endTime": stamp(now - to_days * 86400)},
        "listPrice": {"currencyCode": "USD", "units": str(int(usd)), "nanos": round(usd % 1 * 1e9)},
    }


def page(rows, query, size, key):
    """The token names the last row given, so rows that come and go between pages shift nothing."""
    size = min(int(query.get("maxResults", 0)) or size, size)
    after = query.get("pageToken", "")
    rest = sorted((row for row in rows if key(row) > after), key=key)
    return rest[:size], {"nextPageToken": key(rest[size - 1])} if len(rest) > size else {}
