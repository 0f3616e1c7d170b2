"""What Cloud TPU's errors mean. Code 8 is capacity, quota or rate, so the words decide before the code."""

import re
from collections.abc import Mapping
from typing import Any

from hunter.clouds import refusals
from hunter.clouds.google.auth import LOGIN_FIX
from hunter.clouds.transport import Reply
from hunter.errors import CloudError, Kind, Scope
from hunter.model import Offering

_EVENT_ID = re.compile(r"\s*\[EID: 0x[0-9a-f]+\]")
_CORE_LIMIT = re.compile(r"'TPU\w+'.*Limit:? (\d+)", re.DOTALL)
_RATE_PAUSE_S = 15.0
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
    passes = refusals.rule_for("try_again", message)
    return found or CloudError(Kind.PASSING if passes else Kind.FAILED, message)


def for_node(error: CloudError, offering: Offering) -> CloudError:
    """A limit below the node's size can never be met. Limits and sizes both count cores, as in v3-8."""
    limit = _CORE_LIMIT.search(error.message) if error.kind is Kind.QUOTA else None
    cores = offering.machine_type.rpartition("-")[2]
    if limit and cores.isdecimal() and int(limit[1]) < int(cores):
        return CloudError(Kind.QUOTA_LIMIT, error.message, scope=error.scope, fix=refusals.fix("tpu_quota"))
    return error


def _message(error: Mapping[str, Any]) -> str:
    violations = (one for detail in error.get("details", ()) for one in detail.get("violations", ()))
    parts = [error.get("message"), *(violation.get("description") for violation in violations)]
    return _EVENT_ID.sub("", " ".join(dict.fromkeys(filter(None, parts))))


def _classify(error: Mapping[str, Any], message: str, status: str) -> CloudError | None:
    words = " ".join([message, *(detail.get("reason", "") for detail in error.get("details", ()))])
    words = re.sub(r"/nodes/[-a-z0-9]+", "", words)  # a name that a user chose may hold any of these words
    rule = refusals.rule_for("tpu", words, re.IGNORECASE | re.DOTALL)
    # These two statuses say whether the node exists, and no wording overrides that.
    if rule and status not in ("NOT_FOUND", "ALREADY_EXISTS"):
        return rule.error(message)
    if status not in _BY_STATUS:
        return None
    kind, scope, fix = _BY_STATUS[status]
    return CloudError(kind, message, scope=scope, fix=fix)
