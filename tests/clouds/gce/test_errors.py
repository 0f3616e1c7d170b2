import pytest

from hunter.clouds.gce.errors import Subject, failure, refusal
from hunter.clouds.transport import Reply
from hunter.errors import Kind, Scope
from hunter.model import Offering
from tests.clouds.gce import bench

TWO_T4S = Offering("gce", "us-west1-a", "us-west1", "n1-standard-16", "t4", 2, details=(("disk_gb", "100"),))
CREATE = Subject(offering=TWO_T4S)
O, Z, R, P, Q = Scope.OFFERING, Scope.ZONE, Scope.REGION, Scope.PROVIDER, Scope.REQUEST  # noqa: E741


def ended(status, *errors):
    return failure(
        {"status": "DONE", "httpErrorStatusCode": status, "error": {"errors": list(errors)}}, CREATE
    )


def gone(path):
    return f"The resource 'projects/p{path}' was not found"


AT_ONCE = [
    (403, "rateLimitExceeded", "Quota exceeded for quota metric 'Queries'", Kind.THROTTLED, P, "per_second"),
    (429, "", "Too many requests", Kind.THROTTLED, P, "per_second"),
    (403, "quotaExceeded", "Quota 'CPUS' exceeded. Limit: 24.0 in region us-west1.", Kind.QUOTA, R, "CPUS"),
    (503, "insufficientCapacity", "No room.", Kind.STOCKOUT, O, ""),
    (409, "alreadyExists", "The resource 'x' already exists", Kind.EXISTS, O, ""),
    (400, "resourceNotReady", "The resource 'x' is not ready", Kind.BUSY, O, ""),
    (412, "conditionNotMet", "Labels fingerprint either invalid or changed", Kind.BUSY, O, ""),
    (401, "authError", "Invalid Credentials", Kind.REJECTED, P, "application-default"),
    (403, "accessNotConfigured", "API has not been used", Kind.REJECTED, P, "services enable"),
    (403, "forbidden", "Project p has billing disabled.", Kind.REJECTED, P, "billing account"),
    (403, "forbidden", "Required 'compute.disks.create' permission for 'p'", Kind.REJECTED, P, "roles/"),
    (
        403,
        "forbidden",
        "Required 'a' permission for 'regions/r/subnetworks/s'",
        Kind.REJECTED,
        R,
        "networkUser",
    ),
    (403, "forbidden", "Required 'a' permission for 'global/images/i'", Kind.REJECTED, Q, "imageUser"),
    (403, "forbidden", "Location us-west1-a is not found or access is unauthorized.", Kind.REJECTED, Z, ""),
    (403, "forbidden", "Location violates constraints/gcp.resourceLocations", Kind.REJECTED, Z, "gce.places"),
    (412, "conditionNotMet", "constraints/compute.vmExternalIpAccess", Kind.REJECTED, Q, "gce.external_ip"),
    (412, "conditionNotMet", "constraints/compute.requireShieldedVm", Kind.REJECTED, Q, "gce.secure_boot"),
    (412, "conditionNotMet", "constraints/compute.requireOsLogin", Kind.REJECTED, Q, "gce.os_login"),
    (412, "conditionNotMet", "constraints/compute.trustedImageProjects", Kind.REJECTED, Q, "gce.image"),
    (412, "conditionNotMet", "constraints/custom.anything", Kind.REJECTED, Q, "administrator"),
    (400, "invalid", "Subnetwork should be specified for custom subnetmode", Kind.REJECTED, Q, "gce.subnets"),
    (400, "invalid", "The referenced subnetwork resource cannot be found.", Kind.REJECTED, R, "gce.subnets"),
    (400, "invalid", "Machine type with name 'x' does not exist in zone 'z'.", Kind.REJECTED, O, ""),
    (400, "invalid", "Requested disk size cannot be smaller than the image size", Kind.REJECTED, Q, "--disk"),
    (400, "invalid", "Specified reservations [team] do not exist.", Kind.REJECTED, Z, "--reservation"),
    (400, "invalid", "Invalid value for field 'resource.tags'", Kind.REJECTED, Q, ""),
    (404, "notFound", gone("/zones/z/acceleratorTypes/nvidia-tesla-t4"), Kind.REJECTED, O, ""),
    (404, "notFound", gone("/global/images/family/old"), Kind.REJECTED, Q, "gce.image"),
    (404, "notFound", gone("/global/networks/ml"), Kind.REJECTED, Q, "gce.network"),
    (404, "notFound", gone("/global/snapshots/s"), Kind.REJECTED, Q, ""),
    (404, "notFound", gone(""), Kind.REJECTED, P, "gce.project"),
    (403, "forbidden", "Permission denied on 'locations/me-central2' (or it may not", Kind.REJECTED, Z, ""),
    (403, "forbidden", "Permission denied on resource project p.", Kind.REJECTED, P, "gce.project"),
    (403, "insufficientPermissions", "insufficient authentication scopes.", Kind.REJECTED, P, "scope"),
    (403, "forbidden", "Request is prohibited by organization's policy.", Kind.REJECTED, P, "perimeter"),
    (400, "invalid", "Invalid value for field 'resource.scheduling.provisioningModel'", Kind.REJECTED, O, ""),
    (400, "badRequest", "[a, b] features are not compatible for creating instance.", Kind.REJECTED, O, ""),
    (400, "invalid", "not be targeted as specificReservationRequired is not set", Kind.REJECTED, O, "any"),
    (400, "invalid", "it requires reservation to be in READY state", Kind.STOCKOUT, O, "begins"),
    (400, "invalid", "No available resources in specified reservations [a].", Kind.REJECTED, O, "--machine"),
    (
        412,
        "conditionNotMet",
        "Specified reservation a does not have available resources",
        Kind.STOCKOUT,
        O,
        "free",
    ),
    (400, "badRequest", "Your billing account is currently in the free tier where", Kind.REJECTED, P, "paid"),
    (400, "badRequest", "Windows VM instances are not included with free trial.", Kind.REJECTED, P, "paid"),
    (403, "forbidden", "The project is associated with a closed billing account.", Kind.REJECTED, P, "open"),
    (
        403,
        "forbidden",
        "Permission denied: Consumer 'project:p' has been suspended.",
        Kind.REJECTED,
        P,
        "appeal",
    ),
    (403, "forbidden", "Project #12 has been deleted.", Kind.REJECTED, P, "restore"),
    (429, "", "Quota 'CPUS' exceeded. Limit: 24.0 in region us-west1.", Kind.QUOTA, R, "CPUS"),
    (400, "invalid", "Zone does not currently have sufficient capacity for it", Kind.STOCKOUT, O, ""),
    (409, "conflict", "Something new.", Kind.EXISTS, O, ""),
    (500, "internalError", "Quota 'CPUS' exceeded", Kind.UNKNOWN, O, ""),
    (503, "backendError", "Backend Error", Kind.UNKNOWN, O, ""),
    (418, "brandNew", "Something new.", Kind.FAILED, O, ""),
]
IN_OPERATIONS = [
    (503, "ZONE_RESOURCE_POOL_EXHAUSTED", Kind.STOCKOUT, O),
    (503, "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS", Kind.STOCKOUT, O),
    (503, "RESOURCE_POOL_EXHAUSTED", Kind.STOCKOUT, O),
    (503, "INSUFFICIENT_CAPACITY", Kind.STOCKOUT, O),
    (400, "IP_SPACE_EXHAUSTED_WITH_DETAILS", Kind.PASSING, R),
    (403, "RESOURCE_OPERATION_RATE_EXCEEDED", Kind.THROTTLED, Q),
    (403, "PERMISSIONS_ERROR", Kind.REJECTED, P),
    (400, "SERVICE_ACCOUNT_ACCESS_DENIED", Kind.REJECTED, Q),
    (412, "CONDITION_NOT_MET", Kind.REJECTED, Q),
    (409, "RESOURCE_ALREADY_EXISTS", Kind.EXISTS, O),
    (400, "RESOURCE_NOT_READY", Kind.BUSY, O),
    (409, "RESOURCE_NOT_FOUND", Kind.PASSING, O),
    (404, "RESOURCE_NOT_FOUND", Kind.FAILED, O),
    (400, "UNSUPPORTED_OPERATION", Kind.FAILED, O),
    (503, "INTERNAL_ERROR", Kind.PASSING, O),
    (500, "BRAND_NEW", Kind.FAILED, O),
]
QUOTAS = [
    (
        "Quota 'NVIDIA_T4_GPUS' exceeded.  Limit: 2.0 in region us-west1.",
        None,
        Kind.QUOTA,
        R,
        "NVIDIA_T4_GPUS",
    ),
    (
        "Quota 'NVIDIA_T4_GPUS' exceeded. Limit: 1.0 in region us-west1.",
        None,
        Kind.QUOTA_LIMIT,
        R,
        "us-west1",
    ),
    (
        "Quota 'GPUS_ALL_REGIONS' exceeded. Limit: 0.0 globally.",
        None,
        Kind.QUOTA_LIMIT,
        P,
        "GPUS_ALL_REGIONS",
    ),
    ("Quota 'CPUS' exceeded. Limit: 8.0 in region us-west1.", None, Kind.QUOTA_LIMIT, R, "CPUS"),
    ("Quota 'CPUS_ALL_REGIONS' exceeded. Limit: 12.0 globally.", None, Kind.QUOTA_LIMIT, P, "CPUS_ALL"),
    ("Over.", {"limitName": "GPUS-per-project-zone", "limit": 8}, Kind.QUOTA, Z, "GPUS"),
    (
        "Over.",
        {"limitName": "GPUS-PER-GPU-FAMILY-per-project-region", "dimensions": {"gpu_family": "NVIDIA_H100"}},
        Kind.QUOTA_LIMIT,
        R,
        "GPUS_PER_GPU_FAMILY (NVIDIA_H100)",
    ),
    ("Quota 'HDB_TOTAL_GB' exceeded. Limit: 50.0 in region us-west1.", None, Kind.QUOTA_LIMIT, R, "--disk"),
    ("Quota 'SSD_TOTAL_GB' exceeded. Limit: 500.0 in region us-west1.", None, Kind.QUOTA, R, "--disk"),
    ("Quota 'IN_USE_ADDRESSES' exceeded. Limit: 8.0 in region us-west1.", None, Kind.QUOTA, R, "external_ip"),
    ("Quota A2_CPUS exceeded. Limit: 12 in zone us-west1-a", None, Kind.QUOTA_LIMIT, Z, "A2_CPUS"),
    ("Over.", None, Kind.QUOTA, R, "iam-admin/quotas"),
]


@pytest.mark.parametrize(("status", "reason", "message", "kind", "scope", "fix"), AT_ONCE)
def test_refusals(status, reason, message, kind, scope, fix):
    error = refusal(bench.refusal(status, reason, message), CREATE)
    assert (error.kind, error.scope) == (kind, scope)
    assert message in error.message and fix in error.fix


@pytest.mark.parametrize(("status", "code", "kind", "scope"), IN_OPERATIONS)
def test_failed_operations(status, code, kind, scope):
    error = ended(status, {"code": code, "message": "Google's words."})
    assert (error.kind, error.scope) == (kind, scope)
    assert "Google's words." in error.message
    assert kind is not Kind.FAILED or code in error.message


@pytest.mark.parametrize(("message", "info", "kind", "scope", "fix"), QUOTAS)
def test_quota_in_use_is_told_from_a_limit_too_low(message, info, kind, scope, fix):
    details = [{"quotaInfo": info}] if info else []
    error = ended(403, {"code": "QUOTA_EXCEEDED", "message": message, "errorDetails": details})
    assert (error.kind, error.scope) == (kind, scope)
    assert fix in error.fix


def test_roles_are_advised_only_for_a_missing_permission():
    error = refusal(bench.refusal(403, "forbidden", "Something new."), CREATE)
    assert (error.kind, error.fix) == (Kind.REJECTED, "")


def test_details_and_headers_are_read():
    details = [{"reason": "CONCURRENT_OPERATIONS_QUOTA_EXCEEDED", "metadata": {"location": "us-west1"}}]
    body = bench.refusal(403, "rateLimitExceeded", "Rate Limit Exceeded", details=details).body
    error = refusal(Reply(403, body, {"retry-after": "7"}), CREATE)
    assert (error.kind, error.scope, error.retry_after_s) == (Kind.THROTTLED, R, 7)


def test_the_real_cause_may_come_second():
    hint = {"errorInfo": {"metadatas": {"zonesAvailable": "us-west1-b,us-west1-c"}}}
    stockout = {"code": "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS", "message": "b", "errorDetails": [hint]}
    error = ended(503, {"code": "VM_MIN_COUNT_NOT_REACHED", "message": "a"}, stockout)
    assert (error.kind, error.zones_available) == (Kind.STOCKOUT, ("us-west1-b", "us-west1-c"))


def test_bare_errors():
    assert failure({"status": "DONE", "warnings": [{"code": "DISK_SIZE_LARGER"}]}, CREATE) is None
    assert failure({"status": "DONE", "error": {}}, CREATE).kind is Kind.FAILED
    assert failure({"status": "DONE", "httpErrorStatusCode": 503}, CREATE).kind is Kind.FAILED
    assert refusal(Reply(502, {"text": "<html>"}), CREATE).kind is Kind.UNKNOWN
    assert refusal(Reply(200, {"text": "<html>"}), CREATE).kind is Kind.UNKNOWN


@pytest.mark.parametrize(
    "name", ["vm", "p", "z", "fingerprint-1", "reservation-1", "billing-disabled", "constraints"]
)
def test_only_the_subjects_own_absence_is_not_found(name):
    def kind(path):
        return refusal(bench.refusal(404, "notFound", gone(path)), Subject(name)).kind

    assert kind(f"/zones/z/instances/{name}") is Kind.NOT_FOUND
    assert Kind.NOT_FOUND not in (kind(f"/zones/z/instances/{name}-2"), kind("/zones/z"), kind(""))
    assert refusal(Reply(404, {"text": f"no '/instances/{name}'"}), Subject(name)).kind is Kind.FAILED
