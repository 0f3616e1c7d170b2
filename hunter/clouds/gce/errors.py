"""What Compute Engine's errors mean, whether they come at once or in a finished operation."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from hunter import catalog
from hunter.clouds import refusals
from hunter.clouds.refusals import Rule
from hunter.clouds.transport import Reply
from hunter.errors import CloudError, Kind, Scope, UsageError
from hunter.model import Choice, Offering

ROLE_FIX = refusals.fix("gce_role")
IMAGE_FIX = refusals.fix("gce_image")
NETWORK_FIX = refusals.fix("gce_network")
_MESSAGE_LIMIT = 1000
_UNLISTED = Rule("", Kind.FAILED)
# When an answer holds several errors, the earliest of these kinds decides, and then the widest scope.
_KINDS = (
    Kind.UNKNOWN,
    Kind.EXISTS,
    Kind.REJECTED,
    Kind.QUOTA_LIMIT,
    Kind.QUOTA,
    Kind.THROTTLED,
    Kind.STOCKOUT,
)
_QUOTA_MESSAGE = re.compile(r"Quota '?(?P<metric>[-\w]+)'? exceeded(?:\.\s+Limit: (?P<limit>\d+(?:\.\d+)?))?")


@dataclass(frozen=True, slots=True)
class Subject:
    """What a call was about."""

    name: str | None = None  # NOT_FOUND is reported only for this name; a create has none
    offering: Offering | None = None


@dataclass(slots=True)
class _Error:
    """One element of `errors[]`, from either envelope."""

    status: str
    message: str
    codes: list[str]
    quota: Mapping[str, Any] = field(default_factory=dict)
    zones: tuple[str, ...] = ()


def refusal(reply: Reply, subject: Subject) -> CloudError:
    """The meaning of an answer that is not a success."""
    body = reply.body.get("error")
    body = body if isinstance(body, dict) else {}
    said = body.get("message") or f"HTTP {reply.status} {reply.body.get('text', '')}".strip()
    errors = [
        _read(str(reply.status), item.get("message") or said, item.get("reason"), body.get("details", ()))
        for item in body.get("errors") or [{}]
    ]
    error = _combine([_classify(error, subject) for error in errors])
    if (after := reply.headers.get("retry-after", "")).isdecimal():
        error.retry_after_s = min(float(after), 600)
    return error


def failure(operation: Mapping[str, Any], subject: Subject) -> CloudError | None:
    """Why a finished operation failed, if it did. Never UNKNOWN: it is over."""
    code = operation.get("httpErrorStatusCode")
    if "error" not in operation and int(code or 0) < 400:
        return None
    said = operation.get("httpErrorMessage") or "The operation failed."
    errors = [
        _read(
            f"operation {code}", item.get("message") or said, item.get("code"), item.get("errorDetails", ())
        )
        for item in operation.get("error", {}).get("errors") or [{}]
    ]
    return _combine([_classify(error, subject) for error in errors])


def quota_fix(metric: str, place: str | None = None) -> str:
    return f"ask for more {metric}{f' in {place}' if place else ''} at {refusals.fix('quota_page')}"


def _read(status: str, message: str, code: str | None, details: list[Any]) -> _Error:
    error = _Error(status, str(message)[:_MESSAGE_LIMIT], [code] if code else [])
    for detail in details:
        info = detail.get("errorInfo", detail)
        if reason := info.get("reason"):
            error.codes.append(reason)
        if zones := (info.get("metadatas") or info.get("metadata") or {}).get("zonesAvailable"):
            error.zones = tuple(zones.replace(",", " ").split())
        error.quota = detail.get("quotaInfo", detail if "limitName" in detail else error.quota)
    return error


def _classify(error: _Error, subject: Subject) -> CloudError:
    # A short cut for the commonest answer: every stockout ends with a look at the missing machine.
    if error.status == "404" and error.codes == ["notFound"] and _names(error.message, subject.name):
        return CloudError(Kind.NOT_FOUND, error.message)
    text = f"<{error.status}> {''.join(f'[{code}] ' for code in error.codes)}{error.message}"
    rule = refusals.rule_for("gce", text) or _UNLISTED
    if rule.kind is Kind.QUOTA:
        return _out_of_quota(error, subject.offering)
    if rule.kind is Kind.NOT_FOUND and not _names(error.message, subject.name):
        # Something else is missing: on a create, a thing that it refers to.
        is_create = subject.name is None and error.status == "404"
        rule = Rule("", Kind.REJECTED, Scope.REQUEST) if is_create else _UNLISTED
    coded = rule.kind in (Kind.FAILED, Kind.PASSING) and not rule.fix and error.codes
    meaning = rule.error(f"{error.codes[0]}: {error.message}" if coded else error.message)
    meaning.zones_available = error.zones
    return meaning


def _names(message: str, name: str | None) -> bool:
    """Whether the message is about that resource, rather than a project or a zone of the same name."""
    if name is None or f"projects/{name}'" in message or f"/zones/{name}'" in message:
        return False
    return f"/{name}'" in message or f"'{name}'" in message


def _out_of_quota(error: _Error, offering: Offering | None) -> CloudError:
    worded = _QUOTA_MESSAGE.search(error.message)
    limit_name = error.quota.get("limitName", "")
    metric = (worded["metric"] if worded else limit_name.partition("-per-")[0]).replace("-", "_") or "quota"
    dimensions = error.quota.get("dimensions", {})
    scope = Scope.REGION
    if "zone" in dimensions or limit_name.endswith("-zone") or " in zone " in error.message:
        scope = Scope.ZONE
    elif "global" in dimensions or metric.endswith("ALL_REGIONS") or "globally" in error.message:
        scope = Scope.PROVIDER
    limit = error.quota.get("limit")
    if limit is None and worded:
        limit = worded["limit"]
    if limit is None and error.quota:
        limit = 0  # Google leaves a limit of 0 out of `quotaInfo`
    too_low = limit is not None and float(limit) < _demand(metric, offering)
    region = offering.region if offering and scope is not Scope.PROVIDER else None
    family = f" ({dimensions['gpu_family']})" if "gpu_family" in dimensions else ""
    kind = Kind.QUOTA_LIMIT if too_low else Kind.QUOTA
    fix = quota_fix(metric + family, region)
    if _is_for_boot_disk(metric):
        fix = f"delete unused disks, lower --disk, or {fix}"
    elif "ADDRESSES" in metric and "INTERNAL" not in metric:
        fix = f"set gce.external_ip = false, or {fix}"
    return CloudError(kind, error.message, scope=scope, fix=fix)


def _is_for_boot_disk(metric: str) -> bool:
    return metric.endswith("_TOTAL_GB") and "LOCAL_SSD" not in metric


def _demand(metric: str, offering: Offering | None) -> float:
    """How much of a quota one machine takes; at least 1 where that is not known."""
    if offering is None:
        return 1
    if "GPU" in metric:
        return offering.accelerator_count
    if _is_for_boot_disk(metric):
        return int(dict(offering.details).get("disk_gb", 1))
    choice = Choice(offering.accelerator, offering.accelerator_count)
    try:
        shape = catalog.shape_for(choice, offering.machine_type)
    except UsageError:  # made elsewhere, in a shape that the catalogue lacks
        return 1
    if "CPUS" in metric:
        return shape.vcpus
    if "LOCAL_SSD" in metric:
        return shape.local_ssd_gb or 1
    return 1


def _precedence(error: CloudError) -> tuple[int, int]:
    kind_rank = _KINDS.index(error.kind) if error.kind in _KINDS else len(_KINDS)
    return kind_rank, -list(Scope).index(error.scope)


def _combine(errors: list[CloudError]) -> CloudError:
    if len(errors) == 1:
        return errors[0]
    lead = min(errors, key=_precedence)
    return CloudError(
        lead.kind,
        " ".join(dict.fromkeys(error.message for error in errors)),
        scope=lead.scope,
        fix=" Also ".join(dict.fromkeys(error.fix for error in errors if error.fix)),
        retry_after_s=lead.retry_after_s,
        zones_available=tuple(dict.fromkeys(zone for error in errors for zone in error.zones_available)),
    )


def of_metadata_write(error: CloudError, instance: Mapping[str, Any]) -> CloudError:
    """The config is not at fault if the machine has its service account already."""
    if error.fix != refusals.fix("gce_act_as"):
        return error
    account = next((each["email"] for each in instance.get("serviceAccounts", ())), "its service account")
    fix = (
        f"grant roles/iam.serviceAccountUser on {account}. Changing the metadata of a machine that has a "
        "service account needs iam.serviceAccounts.actAs."
    )
    return CloudError(error.kind, error.message, scope=error.scope, fix=fix)
