"""What Cloud TPU's errors mean. Code 8 is capacity, quota or rate, so the words decide before the code."""

import re
from collections.abc import Mapping
from typing import Any

from hunter.clouds.google.auth import LOGIN_FIX
from hunter.clouds.google.errors import ACCESS_FIXES, CLOSED_PLACE, PREEMPTED_FIX, QUOTA_PAGE, TRY_AGAIN
from hunter.clouds.transport import Reply
from hunter.errors import CloudError, Kind, Scope
from hunter.model import Offering

_EVENT_ID = re.compile(r"\s*\[EID: 0x[0-9a-f]+\]")
_CORE_LIMIT = re.compile(r"'TPU\w+'.*Limit:? (\d+)", re.DOTALL)
_RATE_PAUSE_S = 15.0
_QUOTA_FIX = f"ask for more at {QUOTA_PAGE} (service: Cloud TPU API)."
_IN_USE_FIX = f"delete unused nodes and queued resources, which hold quota too, or {_QUOTA_FIX}"
_API_FIX = "run `gcloud services enable tpu.googleapis.com`."
_ROLE_FIX = "grant roles/tpu.admin, and roles/iam.serviceAccountUser on the nodes' service account."
# A quota covers one generation and tier, so it closes the offering and leaves the zone's other types open.
_BY_WORDS = (
    (r"requests per (minute|second)|qps/|RATE_LIMIT_EXCEEDED", Kind.THROTTLED, Scope.PROVIDER, ""),
    (r"quota.*Limit:? 0(?![0-9]|\.[0-9]*[1-9])", Kind.QUOTA_LIMIT, Scope.OFFERING, _QUOTA_FIX),
    (r"quota.*(exceeded|exhausted)|exhausted.*quota", Kind.QUOTA, Scope.OFFERING, _IN_USE_FIX),
    # Compute Engine's quotas bind too, such as IN_USE_ADDRESSES for each host's external IP.
    (r"You have reached \w+ limit", Kind.QUOTA, Scope.OFFERING, f"ask for more at {QUOTA_PAGE}"),
    (
        r"no more capacity|insufficient (reserved )?capacity|not (have )?enough resources|\bstockout",
        Kind.STOCKOUT,
        Scope.OFFERING,
        "",
    ),
    (r"while in state PREEMPTED|(was|been) preempted", Kind.STOCKOUT, Scope.OFFERING, PREEMPTED_FIX),
    (r"IP_SPACE_EXHAUSTED|IP space .*exhausted", Kind.PASSING, Scope.REGION, "widen the subnet."),
    *((pattern, Kind.REJECTED, Scope.PROVIDER, fix) for pattern, fix in ACCESS_FIXES),
    (r"SERVICE_DISABLED|API has not been used", Kind.REJECTED, Scope.PROVIDER, _API_FIX),
    (CLOSED_PLACE, Kind.REJECTED, Scope.ZONE, ""),
    (r"for accelerator type|accelerator type.*not (found|supported)", Kind.REJECTED, Scope.OFFERING, ""),
    (r"target reservation must", Kind.REJECTED, Scope.OFFERING, "use --spot or another zone."),
    (r"vmExternalIpAccess", Kind.REJECTED, Scope.PROVIDER, "set gce.external_ip = false."),
    (r"requireShieldedVm", Kind.REJECTED, Scope.PROVIDER, "set gce.secure_boot = true."),
    (r"resourceLocations", Kind.REJECTED, Scope.REGION, "list the allowed places in gce.places."),
    (r"Private Google Access", Kind.REJECTED, Scope.REGION, "turn it on for the subnet."),
    (r"constraints/", Kind.REJECTED, Scope.PROVIDER, "ask the policy's administrator for an exception."),
    (r"Permission '[^']+' denied|not have permission", Kind.REJECTED, Scope.PROVIDER, _ROLE_FIX),
    (r"actAs|serviceAccountUser", Kind.REJECTED, Scope.PROVIDER, _ROLE_FIX),
    (r"subnet\S* .*is not ready", Kind.PASSING, Scope.OFFERING, ""),
    (r"subnet", Kind.REJECTED, Scope.REGION, "name this region's subnet in gce.subnets."),
    (r"runtime ?version", Kind.REJECTED, Scope.OFFERING, "name another in --image or tpu.runtimes."),
)
_BY_STATUS = {
    "INVALID_ARGUMENT": (Kind.REJECTED, Scope.OFFERING, ""),
    "NOT_FOUND": (Kind.NOT_FOUND, Scope.OFFERING, ""),
    "ALREADY_EXISTS": (Kind.EXISTS, Scope.OFFERING, ""),
    "PERMISSION_DENIED": (Kind.REJECTED, Scope.PROVIDER, ""),
    "ABORTED": (Kind.BUSY, Scope.OFFERING, ""),
    "INTERNAL": (Kind.BUSY, Scope.OFFERING, ""),
    "UNAVAILABLE": (Kind.BUSY, Scope.OFFERING, ""),
    "UNAUTHENTICATED": (Kind.REJECTED, Scope.PROVIDER, LOGIN_FIX),
}
# An operation's other codes are plain failures. Spot creates can end in 13, an internal error, for as long as
# capacity is short, so it must not close the zone.
_GRPC = {
    3: "INVALID_ARGUMENT",
    4: "UNAVAILABLE",
    7: "PERMISSION_DENIED",
    10: "ABORTED",
    13: "INTERNAL",
    14: "UNAVAILABLE",
}


def from_reply(reply: Reply) -> CloudError:
    """A call that was refused at once."""
    error = reply.body.get("error")
    error = error if isinstance(error, dict) else {}
    message = _message(error) or f"Cloud TPU answered HTTP {reply.status} with no reason."
    if not 400 <= reply.status < 500 or reply.status in (408, 499):
        return CloudError(Kind.UNKNOWN, message)
    if found := _classify(error, message, str(error.get("status"))):
        return found
    if reply.status == 429:
        return CloudError(Kind.THROTTLED, message, scope=Scope.PROVIDER, retry_after_s=_RATE_PAUSE_S)
    return CloudError(Kind.EXISTS if reply.status == 409 else Kind.FAILED, message)


def from_operation(error: Mapping[str, Any]) -> CloudError:
    """An operation that ended badly. Its code is gRPC's, not HTTP's."""
    message = _message(error) or f"The operation failed with code {error.get('code')}."
    found = _classify(error, message, _GRPC.get(error.get("code", 0), ""))
    passes = re.search(TRY_AGAIN, message, re.IGNORECASE)
    return found or CloudError(Kind.PASSING if passes else Kind.FAILED, message)


def for_node(error: CloudError, offering: Offering) -> CloudError:
    """A limit below the node's size can never be met. Limits and sizes both count cores, as in v3-8."""
    limit = _CORE_LIMIT.search(error.message) if error.kind is Kind.QUOTA else None
    cores = offering.machine_type.rpartition("-")[2]
    if limit and cores.isdecimal() and int(limit[1]) < int(cores):
        return CloudError(Kind.QUOTA_LIMIT, error.message, scope=error.scope, fix=_QUOTA_FIX)
    return error


def _message(error: Mapping[str, Any]) -> str:
    violations = (one for detail in error.get("details", ()) for one in detail.get("violations", ()))
    parts = [error.get("message"), *(violation.get("description") for violation in violations)]
    return _EVENT_ID.sub("", " ".join(dict.fromkeys(filter(None, parts))))


def _classify(error: Mapping[str, Any], message: str, status: str) -> CloudError | None:
    words = " ".join([message, *(detail.get("reason", "") for detail in error.get("details", ()))])
    words = re.sub(r"/nodes/[-a-z0-9]+", "", words)  # a name that a user chose may hold any of these words
    # These two statuses say whether the node exists, and no wording overrides that.
    rules = () if status in ("NOT_FOUND", "ALREADY_EXISTS") else _BY_WORDS
    for pattern, kind, scope, fix in rules:
        if re.search(pattern, words, re.IGNORECASE | re.DOTALL):
            pause_s = _RATE_PAUSE_S if kind is Kind.THROTTLED else None
            return CloudError(kind, message, scope=scope, fix=fix, retry_after_s=pause_s)
    if status not in _BY_STATUS:
        return None
    kind, scope, fix = _BY_STATUS[status]
    return CloudError(kind, message, scope=scope, fix=fix)
