"""What Compute Engine's errors mean, whether they come at once or in a finished operation."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from hunter import catalog
from hunter.clouds.google.auth import LOGIN_FIX
from hunter.clouds.google.errors import ACCESS_FIXES, CLOSED_PLACE, PREEMPTED_FIX, QUOTA_PAGE, TRY_AGAIN
from hunter.clouds.transport import Reply
from hunter.errors import CloudError, Kind, Scope, UsageError
from hunter.model import Choice, Offering

ROLE_FIX = "grant roles/compute.instanceAdmin.v1, or the smaller role in docs/compute-engine.md."
IMAGE_FIX = "set gce.image or --image to a current image, as projects/PROJECT/global/images/family/FAMILY."
_ACT_AS_FIX = "grant roles/iam.serviceAccountUser on that account, or change gce.service_account."
NETWORK_FIX = (
    "set gce.network to a network of yours, or to projects/HOST/global/networks/NAME for Shared VPC."
)
_SUBNET_FIX = "name a subnet for that region in gce.subnets."
_MATCH_FIX = (
    "give the reservation's GPU count and --machine-type, or let the hunter read them with "
    "compute.reservations.list."
)
_MESSAGE_LIMIT = 1000


@dataclass(frozen=True, slots=True)
class _Rule:
    pattern: str  # searched, in any letter case, in `<status> [code] [reason]... message`
    kind: Kind
    scope: Scope = Scope.OFFERING
    fix: str = ""
    retry_after_s: float | None = None


def _fatal(pattern: str, fix: str = "", scope: Scope = Scope.REQUEST) -> _Rule:
    return _Rule(pattern, Kind.REJECTED, scope, fix)


# The first match wins. Codes come before wording, since a rate limit also reads "Quota exceeded".
# Messages quote names that users chose, so each wording holds a character that no name can.
_RULES = (
    _Rule(
        r"\[(ZONE_)?RESOURCE_POOL_EXHAUSTED\w*\]|\[insufficient_?capacity\]|\[\w*STOCKOUT\]", Kind.STOCKOUT
    ),
    _Rule(
        r"\[IP_SPACE_EXHAUSTED\w*\]|IP space of \S+ is exhausted",
        Kind.PASSING,
        Scope.REGION,
        f"widen the subnet, or {_SUBNET_FIX}",
    ),
    _Rule(r"^<(5..|408|499|[23]..)>", Kind.UNKNOWN),
    _Rule(r"\[CONCURRENT_OPERATIONS_QUOTA\w*\]", Kind.THROTTLED, Scope.REGION, "lower limits.max_in_flight."),
    _Rule(
        r"\[resource_?operation_?rate_?exceeded\]",
        Kind.THROTTLED,
        Scope.REQUEST,
        "boot from a plain image, not from a snapshot or a machine image.",
        retry_after_s=120,
    ),
    _Rule(r"^(?!.*rate_?limit).*(Quota '[-\w]+' exceeded|: QUOTA_EXCEEDED)", Kind.QUOTA),
    _Rule(
        r"\[(user)?rate_?limit_?exceeded\]|^<429>",
        Kind.THROTTLED,
        Scope.PROVIDER,
        "lower limits.writes_per_second or limits.reads_per_second.",
    ),
    _Rule(r"\[quota_?exceeded\]", Kind.QUOTA),
    _Rule(r"\[(resource_)?already_?exists\]", Kind.EXISTS),
    _Rule(r"\[resource_?not_?ready\]|^<(operation )?400>.* is not ready|^<412>.* fingerprint ", Kind.BUSY),
    _Rule(r"\[resource_?in_?use_?by_?another_?resource\]", Kind.BUSY),  # a disk, by its image or its machine
    _Rule(r"^<409>", Kind.EXISTS),
    _Rule(r"due to preemption|(was|been|got) preempted", Kind.STOCKOUT, fix=PREEMPTED_FIX),
    _Rule(r"^<operation 409>", Kind.PASSING),  # it was deleted while it was being created
    _fatal(r"^<401>", LOGIN_FIX, Scope.PROVIDER),
    *(_fatal(pattern, fix, Scope.PROVIDER) for pattern, fix in ACCESS_FIXES),  # some have the next code
    _fatal(
        r"\[accessNotConfigured\]|\[SERVICE_DISABLED\]|Compute Engine API has not been used",
        "run `gcloud services enable compute.googleapis.com` in that project.",
        Scope.PROVIDER,
    ),
    _fatal(r"gcp\.resourceLocations", "set gce.places to the places that the policy allows.", Scope.ZONE),
    _fatal(r"compute\.vmExternalIpAccess", "set gce.external_ip = false."),
    _fatal(r"compute\.requireShieldedVm", "set gce.secure_boot = true, with an image that supports it."),
    _fatal(r"compute\.requireOsLogin", "set gce.os_login = true."),
    _fatal(
        r"compute\.trustedImageProjects",
        "set gce.image to an image from a project that the policy trusts. A move needs yours trusted.",
    ),
    _fatal(r"compute\.disableGuestAttributesAccess", "set gce.reporter = false."),
    _fatal(r"compute\.restrictSharedVpcSubnetworks", _SUBNET_FIX, Scope.REGION),
    _fatal(r"compute\.restrictNonConfidential|gcp\.restrictNonCmek", "use a project without that policy."),
    _fatal(
        r"constraints/|custom org policy", "ask an administrator of the organisation policy for an exception."
    ),
    _fatal(f"{CLOSED_PLACE}|Unknown zone", scope=Scope.ZONE),
    _fatal(
        r"permission for '[^']*/subnetworks/",
        f"grant roles/compute.networkUser on that subnet, or {_SUBNET_FIX}",
        Scope.REGION,
    ),
    _fatal(r"permission for '[^']*/images(/image-\d+-\w+)?'", ROLE_FIX),  # of a disk that is being moved
    _fatal(r"permission for '[^']*/images/", f"grant roles/compute.imageUser on it, or {IMAGE_FIX}"),
    _fatal(
        r"\[SERVICE_ACCOUNT_ACCESS_DENIED\]|serviceAccounts\.actAs|access to service account",
        _ACT_AS_FIX,
    ),
    _fatal(r"\[PERMISSIONS_ERROR\]|Required '[^']+' permission", ROLE_FIX, Scope.PROVIDER),
    _fatal(r"Subnetwork should be specified", "grant compute.subnetworks.list, or set gce.subnets."),
    _fatal(r"subnetwork resource cannot be found|/subnetworks/\S+ was not found", _SUBNET_FIX, Scope.REGION),
    _fatal(
        r"does not exist in zone|/(accelerator|machine|disk)Types/\S+ was not found", scope=Scope.OFFERING
    ),
    _fatal(r"No available resources in specified reservation", _MATCH_FIX, Scope.OFFERING),
    _Rule(
        r"reservations? .* (available|sufficient) resources",
        Kind.STOCKOUT,
        fix="free a machine of the reservation, or enlarge it.",
    ),
    _Rule(
        r"requires reservation to be in READY state", Kind.STOCKOUT, fix="wait until the reservation begins."
    ),
    _fatal(r"reservation \S+ is incorrect for|must use ReservationAffinity of", _MATCH_FIX, Scope.OFFERING),
    _fatal(r"as specificReservationRequired is not set", "use --reservation any.", Scope.OFFERING),
    _fatal(
        r"reservations? .* (do(es)? not exist|not found)|not find the given reservation",
        "check --reservation.",
        Scope.ZONE,
    ),
    _fatal(r"/images/\S+ was not found|image resource cannot be found", IMAGE_FIX),
    _fatal(r"/networks/\S+ was not found|network resource cannot be found", NETWORK_FIX),
    _fatal(r"'projects/[^/']+' was not found", "check gce.project.", Scope.PROVIDER),
    _fatal(r"smaller than the image size", "raise --disk or gce.disk_gb."),
    _Rule(
        r"not have enough resources|is currently unavailable in|(have |in)sufficient capacity"
        r"|not provision .* in the allocated time",
        Kind.STOCKOUT,
    ),
    # About one shape or tier, perhaps in one zone: the hunt's other choices may still work.
    _fatal(
        r"field 'resource\.(scheduling|params|reservationAffinity)|features are not compatible",
        scope=Scope.OFFERING,
    ),
    _Rule(r"\[(resource_)?not_?found\]", Kind.NOT_FOUND),
    _fatal(r"^<(operation )?4(00|12)> \[(invalid\w*|bad_?request|required|condition_?not_?met)\]"),
    _fatal(
        r"^<403> \[insufficientPermissions\]|^<403> .*(not have|lacks?) permission", ROLE_FIX, Scope.PROVIDER
    ),
    _fatal(r"^<403> \[forbidden\]", scope=Scope.PROVIDER),
    _Rule(r"\[((internal|backend)_?error|(service_)?unavailable|deadline_exceeded|timeout)\]", Kind.PASSING),
    _Rule(TRY_AGAIN, Kind.PASSING),
)
_UNLISTED = _Rule("", Kind.FAILED)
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
    return f"ask for more {metric}{f' in {place}' if place else ''} at {QUOTA_PAGE}"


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
    rule = next((rule for rule in _RULES if re.search(rule.pattern, text, re.IGNORECASE)), _UNLISTED)
    if rule.kind is Kind.QUOTA:
        return _out_of_quota(error, subject.offering)
    if rule.kind is Kind.NOT_FOUND and not _names(error.message, subject.name):
        # Something else is missing: on a create, a thing that it refers to.
        rule = _fatal("") if subject.name is None and error.status == "404" else _UNLISTED
    coded = rule.kind in (Kind.FAILED, Kind.PASSING) and not rule.fix and error.codes
    return CloudError(
        rule.kind,
        f"{error.codes[0]}: {error.message}" if coded else error.message,
        scope=rule.scope,
        fix=rule.fix,
        retry_after_s=rule.retry_after_s,
        zones_available=error.zones,
    )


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
    if error.fix != _ACT_AS_FIX:
        return error
    account = next((each["email"] for each in instance.get("serviceAccounts", ())), "its service account")
    fix = (
        f"grant roles/iam.serviceAccountUser on {account}. Changing the metadata of a machine that has a "
        "service account needs iam.serviceAccounts.actAs."
    )
    return CloudError(error.kind, error.message, scope=error.scope, fix=fix)
