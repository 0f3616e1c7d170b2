"""Google's error bodies."""

from hunter.clouds.transport import Reply
from hunter.demo.compute.state import Json

Failure = tuple[int, Json]  # of an operation: its HTTP status and one element of `errors[]`

INTERNAL: Failure = (
    503,
    {"code": "INTERNAL_ERROR", "message": "Internal error. Please try again or contact Google Support."},
)
DELETED: Failure = (
    409,
    {"code": "RESOURCE_NOT_FOUND", "message": "The instance was deleted during its creation."},
)
PREEMPTED: Failure = (
    400,
    {"code": "UNSUPPORTED_OPERATION", "message": "Instance failed to start due to preemption."},
)


class Refused(Exception):
    """An answer other than 200, with one element of `errors[]` for each message."""

    def __init__(self, status: int, reason: str, *messages: str) -> None:
        errors = [{"message": message, "domain": "global", "reason": reason} for message in messages]
        self.reply = Reply(status, {"error": {"code": status, "message": messages[0], "errors": errors}})


def missing(path: str) -> Refused:
    return Refused(404, "notFound", f"The resource '{path}' was not found")


def invalid(field: str, value: object, why: str) -> Refused:
    return Refused(400, "invalid", f"Invalid value for field '{field}': '{value}'. {why}")


def not_ready(path: str) -> Refused:
    return Refused(400, "resourceNotReady", f"The resource '{path}' is not ready")


def stockout(project: str, zone: str, available: list[str] | None) -> Failure:
    error: Json = {
        "code": "ZONE_RESOURCE_POOL_EXHAUSTED",
        "message": f"The zone 'projects/{project}/zones/{zone}' does not have enough resources available to "
        "fulfill the request. Try a different zone, or try again later.",
    }
    if available is not None:
        metadata = {"zone": zone, "zonesAvailable": ",".join(available)}
        info = {"domain": "compute.googleapis.com", "reason": "resource_availability", "metadatas": metadata}
        error |= {"code": f"{error['code']}_WITH_DETAILS", "errorDetails": [{"errorInfo": info}]}
    return 503, error


def over_quota(place: str, metric: str, limit: float) -> Failure:
    metric, _, family = metric.partition(":")
    regional = place != "global"
    scope = "per-project-region" if regional else "per-project"
    info = {
        "metricName": f"compute.googleapis.com/{metric.lower()}",
        "limitName": f"{metric.replace('_', '-')}-{scope}",
        "dimensions": {"region" if regional else "global": place}
        | ({"gpu_family": family} if family else {}),
        **({"limit": limit} if limit else {}),
    }
    message = (
        f"Quota '{metric}' exceeded.  Limit: {limit:.1f} {f'in region {place}' if regional else 'globally'}."
    )
    return 403, {"code": "QUOTA_EXCEEDED", "message": message, "errorDetails": [{"quotaInfo": info}]}
