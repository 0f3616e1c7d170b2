import pytest

from hunter.clouds.reading import parse
from hunter.errors import CloudError, Kind, Scope, UsageError
from hunter.model import Tier
from tests.clouds.gce.bench import ZONE, Bench, ask

pytestmark = pytest.mark.looptime
OTHER = "us-central1-b"
T4S = [{"acceleratorType": "nvidia-tesla-t4", "acceleratorCount": 2}]


def holding(machine_type, denied=(), more=None, **machine):
    row = {"specificReservation": {"instanceProperties": {"machineType": machine_type, **machine}}}
    return Bench(reservations={"team": ZONE}, reserved={"team": row | (more or {})}, denied=list(denied))


async def test_a_named_reservation_needs_no_quota():
    bench = Bench(reservations={"team": OTHER})
    resource = await bench.win(ask("h200", 8, [OTHER], reservation="team"))
    assert bench.body(resource)["reservationAffinity"]["values"] == ["team"]
    assert not any("GPUS" in key for key, _ in resource.offering.needs)


@pytest.mark.parametrize("name", ["team", "projects/owner/reservations/team"])
async def test_only_the_reservations_zone_is_tried(name):
    bench = Bench(reservations={"team": OTHER})
    survey = await bench.survey(places=(), reservation=name)
    assert [offering.zone for offering in survey.offerings] == [OTHER]
    survey = await bench.survey(reservation=name, tiers=(Tier.ON_DEMAND, Tier.SPOT))
    assert [offering.tier for offering in survey.offerings] == [Tier.SPOT]
    with pytest.raises(UsageError, match=f"is in {OTHER}"):
        await bench.survey(reservation=name)
    with pytest.raises(UsageError, match="no reservation"):
        await bench.survey(reservation=f"{name}s")


async def test_a_reservation_that_cannot_be_listed_is_found_by_trying():
    bench = Bench(reservations={"team": OTHER}, denied=["compute.reservations.list"])
    with pytest.raises(CloudError) as caught:
        await bench.outcome(ask(reservation="team"))
    assert caught.value.scope is Scope.ZONE


async def test_a_mismatch_that_could_not_be_foreseen_is_not_a_stockout():
    with pytest.raises(CloudError, match="--machine-type") as caught:
        await holding("g2-standard-32", ["compute.reservations.list"]).outcome(ask(reservation="team"))
    assert caught.value.kind is Kind.REJECTED


async def test_the_host_is_the_reservations_while_other_tiers_keep_theirs():
    bench = holding("g2-standard-32")
    survey = await bench.survey(reservation="team", tiers=(Tier.ON_DEMAND, Tier.SPOT))
    hosts = {offering.tier: offering.machine_type for offering in survey.offerings}
    assert hosts == {Tier.ON_DEMAND: "g2-standard-32", Tier.SPOT: "g2-standard-8"}
    body = bench.body(await bench.win(ask(reservation="team")))
    assert body["scheduling"]["provisioningModel"] == "STANDARD"


async def test_every_property_that_must_match_is_sent():
    policy = "projects/p/regions/us-central1/resourcePolicies/close"
    bench = holding(
        "n1-highmem-32",
        more={"resourcePolicies": {"policy": f"https://www.googleapis.com/compute/v1/{policy}"}},
        guestAccelerators=T4S,
        minCpuPlatform="Intel Skylake",
        localSsds=[{"interface": "NVME"}] * 2,
    )
    resource = await bench.win(ask("t4", 2, reservation="team"))
    body = bench.body(resource)
    assert (body["minCpuPlatform"], body["resourcePolicies"]) == ("Intel Skylake", [policy])
    assert [disk["interface"] for disk in body["disks"][1:]] == ["NVME"] * 2 and resource.offering.local_ssd


@pytest.mark.parametrize(
    ("host", "options", "hint"),
    [
        ("g2-standard-24", {}, r"g2-standard-24 \(l4:2\)"),
        ("g2-standard-32", {"machine_type": "g2-standard-4"}, "for g2-standard-32"),
        ("n2-standard-8", {}, "for n2-standard-8"),
    ],
)
async def test_a_request_that_does_not_match_is_told_what_is_reserved(host, options, hint):
    with pytest.raises(UsageError, match=hint):
        await holding(host).survey(reservation="team", **options)


@pytest.mark.parametrize(
    ("typed", "sent"),
    [
        ("team", "team"),
        ("team/reservationblocks/b-1", "team/reservationBlocks/b-1"),
        (
            "https://www.googleapis.com/compute/v1/projects/o/zones/z/reservations/team"
            "/reservationBlocks/b/reservationSubBlocks/s",
            "projects/o/reservations/team/reservationBlocks/b/reservationSubBlocks/s",
        ),
    ],
)
async def test_a_dense_reservation_or_its_block_binds_the_machine(typed, sent):
    bench = holding("a3-highgpu-8g", more={"deploymentType": "DENSE"}, localSsds=[{"interface": "NVME"}])
    body = bench.body(await bench.win(ask("h100", 8, reservation=typed)))
    assert (body["reservationAffinity"]["values"], len(body["disks"])) == ([sent], 1)
    scheduling = body["scheduling"]
    assert (scheduling["provisioningModel"], scheduling["instanceTerminationAction"]) == (
        "RESERVATION_BOUND",
        "STOP",
    )


async def test_a_block_is_bound_even_where_reservations_cannot_be_listed():
    bench = holding("a3-highgpu-8g", ["compute.reservations.list"], {"deploymentType": "DENSE"})
    assert await bench.win(ask("h100", 8, reservation="team/reservationblocks/b"))


async def test_what_cannot_be_reserved_or_is_no_reservation_is_refused():
    with pytest.raises(UsageError, match="h100:8"):
        parse("h100:4 --reservation team", {})
    with pytest.raises(UsageError, match="h100:8"):
        await Bench({"reservation": "team"}).provider.survey(ask("h100"))
    with pytest.raises(UsageError, match="is not a reservation"):
        await Bench().survey(reservation="team/blocks/b")
