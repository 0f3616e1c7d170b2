import pytest

from hunter.clouds.tpu.api import from_operation, from_reply
from hunter.clouds.transport import Reply
from hunter.errors import Kind, Scope

QUOTA = "Quota limit 'TPUV6EPerProjectPerRegionForTPUAPI' has been exceeded. Limit: {} in region us-east5."
RATE = "Quota exceeded for limit 'Maximum number of CreateNode requests per minute'."
VIOLATION = (
    "Quota 'TPUV2sPreemptiblePodPerProjectPerZoneForTPUAPI' exhausted. Limit 32 in zone europe-west4-a"
)
FULL, DENIED = (429, "RESOURCE_EXHAUSTED"), (403, "PERMISSION_DENIED")


@pytest.mark.parametrize(
    ("code", "message", "kind", "scope"),
    [
        (FULL, QUOTA.format(0), Kind.QUOTA_LIMIT, Scope.OFFERING),
        (FULL, QUOTA.format(80), Kind.QUOTA, Scope.OFFERING),
        (FULL, RATE, Kind.THROTTLED, Scope.PROVIDER),
        (FULL, "Insufficient capacity.", Kind.STOCKOUT, Scope.OFFERING),
        (FULL, "Something new.", Kind.THROTTLED, Scope.PROVIDER),
        (DENIED, "Location us-east1-d is not found or access is unauthorized.", Kind.REJECTED, Scope.ZONE),
        (
            DENIED,
            'No permission to submit requests for accelerator type "v6e-1".',
            Kind.REJECTED,
            Scope.OFFERING,
        ),
        (DENIED, "Permission 'tpu.nodes.create' denied on 'p/nodes/subnet-1'", Kind.REJECTED, Scope.PROVIDER),
        (DENIED, "Permission denied on 'locations/me-central2' (or it may not", Kind.REJECTED, Scope.ZONE),
        ((409, "ALREADY_EXISTS"), "Resource 'subnet-1' already exists", Kind.EXISTS, Scope.OFFERING),
        ((409, "ABORTED"), "Unable to queue the operation", Kind.BUSY, Scope.OFFERING),
        ((404, None), "Not Found", Kind.FAILED, Scope.OFFERING),
        ((503, "UNAVAILABLE"), "There is no more capacity", Kind.UNKNOWN, Scope.OFFERING),
    ],
)
def test_refusals(code, message, kind, scope):
    error = from_reply(Reply(code[0], {"error": {"status": code[1], "message": message}}))
    assert (error.kind, error.scope, error.message) == (kind, scope, message)


@pytest.mark.parametrize(
    ("code", "message", "kind"),
    [
        (8, 'There is no more capacity in the zone "us-east5-b"', Kind.STOCKOUT),
        (9, "Insufficient reserved capacity. Contact customer support.", Kind.STOCKOUT),
        (3, "update is not supported while in state PREEMPTED", Kind.STOCKOUT),
        (8, RATE, Kind.THROTTLED),
        (8, QUOTA.format(0), Kind.QUOTA_LIMIT),
        (3, "A target reservation must be specified when", Kind.REJECTED),
        (13, "an internal error has occurred", Kind.BUSY),
        (8, "You have reached IN_USE_ADDRESSES limit.", Kind.QUOTA),
        (14, "The service is unavailable.", Kind.BUSY),
        (8, "Cloud TPU failed. Please try again later.", Kind.PASSING),
        (8, "IP space of 'subnetworks/default' is exhausted.", Kind.PASSING),
        (9, "The node was preempted.", Kind.STOCKOUT),
        (8, "Something new.", Kind.FAILED),
    ],
)
def test_failed_operations(code, message, kind):
    error = from_operation({"code": code, "message": f"{message} [EID: 0x1f]"})
    assert (error.kind, error.message) == (kind, message)


@pytest.mark.parametrize(
    ("message", "advised"), [("Permission 'tpu.nodes.create' denied on 'p'", True), ("Something new.", False)]
)
def test_roles_are_advised_only_for_a_missing_permission(message, advised):
    assert ("roles/" in from_operation({"code": 7, "message": message}).fix) is advised


def test_details_are_read():
    quota = from_operation({"code": 8, "details": [{"violations": [{"description": VIOLATION}]}]})
    assert (quota.kind, quota.message) == (Kind.QUOTA, VIOLATION)
    off = from_reply(Reply(403, {"error": {"message": "No.", "details": [{"reason": "SERVICE_DISABLED"}]}}))
    assert "services enable" in off.fix
