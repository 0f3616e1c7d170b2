import pytest

from hunter.clouds.gce import firewall
from hunter.clouds.gce.settings import GceConfig
from tests.clouds.gce.bench import REGION, Bench
from tests.simulated.network import Fault

pytestmark = pytest.mark.looptime
INSIDE = {"external_ip": False, "places": [REGION]}

CASES = [
    ({"project": None}, {}, "Google Cloud project", "failed", "hunter init"),
    ({}, {"api_enabled": False}, "Compute Engine API", "failed", "services enable"),
    ({"places": ["us-centrl1"]}, {}, "places", "failed", "us-central1"),
    ({}, {"denied": ["compute.instances.list"]}, "right to list", "failed", "compute.instances.list"),
    (
        {},
        {"denied": ["compute.instances.delete"]},
        "right to create and delete",
        "failed",
        "instances.delete",
    ),
    ({}, {"denied": ["compute.instances.stop"]}, "right to create and delete", "warning", "instances.stop"),
    ({}, {"global_quota": 0}, "quota", "failed", "GPUS_ALL_REGIONS"),
    ({}, {"gpu_quota": 0, "denied": ["cloudquotas.quotas.get"]}, "quota for l4", "warning", "NVIDIA_L4_GPUS"),
    ({}, {"gpu_quota": 0}, "quota for h100", "warning", "GPUS_PER_GPU_FAMILY:NVIDIA_H100"),
    ({}, {"denied": ["cloudquotas.quotas.get"]}, "quota for h100", "unknown", "cloudquotas.quotas.get"),
    ({}, {"denied": ["compute.regions.list"]}, "quota", "unknown", "compute.regions.list"),
    ({"image": "old"}, {"retired_images": ["old"]}, "image", "failed", "gce.image"),
    ({"network": "nope"}, {}, "network", "failed", "These have: default"),
    (INSIDE, {"subnet_regions": ["us-east4"]}, "network", "failed", "gce.subnets"),
    ({}, {"ssh_from": None}, "SSH", "warning", "tcp:22"),
    (INSIDE, {"ssh_from": "10.0.0.0/8"}, "SSH", "warning", "35.235.240.0/20"),
    (INSIDE, {"ssh_from": "35.235.240.0/20"}, "SSH", "ok", "allow-ssh"),
    ({}, {"ssh_from": "35.235.240.0/20"}, "SSH", "warning", "gce.external_ip = false"),
    ({}, {"ssh_from": "8.8.8.0/24"}, "SSH", "ok", "from 8.8.8.0/24"),
    (INSIDE, {}, "internet access", "warning", REGION),
    (INSIDE, {"nat_regions": [REGION]}, "internet access", "ok", "Cloud NAT"),
    ({}, {"denied": ["monitoring.timeSeries.list"]}, "Cloud Monitoring", "warning", "monitoring.viewer"),
    ({}, {}, "service account", "warning", "cannot read buckets"),
    ({}, {}, "others' logins", "unknown", "compute.instances.getGuestAttributes"),
]


@pytest.mark.parametrize(("gce", "settings", "name", "result", "words"), CASES)
async def test_each_fault_is_found_with_its_fix(gce, settings, name, result, words):
    bench = Bench(gce, **settings)
    checks = await bench.provider.check()
    [check] = [check for check in checks if check.name == name]
    assert check.result == result and words in check.detail + check.fix
    assert [c.name for c in checks if c.result == "failed"] == [name] * (result == "failed")
    assert all(seen.call.method == "GET" or seen.call.path.endswith("Permissions") for seen in bench.calls)


@pytest.mark.parametrize(("priority", "result"), [(1000, "warning"), (1001, "ok")])
async def test_a_rule_that_denies_ssh_wins_a_tie(priority, result):
    ssh, anywhere = [{"IPProtocol": "tcp", "ports": ["20-25"]}], {"sourceRanges": ["0.0.0.0/0"]}
    rules = [{"name": "a", "allowed": ssh, **anywhere}, {"denied": ssh, "priority": priority, **anywhere}]
    assert firewall.way_in("default", rules, GceConfig()).result == result


async def test_nothing_passes_when_google_cannot_be_reached():
    bench = Bench()
    bench.network.faults.append(Fault("read", "drop", 100))
    assert {check.result for check in await bench.provider.check()} == {"unknown"}


INTERNAL = {
    "name": "a",
    "sourceRanges": ["10.128.0.0/9"],
    "allowed": [{"IPProtocol": "tcp", "ports": ["0-65535"]}],
}


@pytest.mark.parametrize(
    ("rules", "joins"),
    [
        ([INTERNAL], True),
        ([{"name": "a", "sourceTags": ["gpu"], "allowed": [{"IPProtocol": "all"}]}], True),
        ([INTERNAL | {"allowed": [{"IPProtocol": "tcp", "ports": ["22", "29500"]}]}], False),
        ([INTERNAL | {"targetTags": ["web"]}], False),
        ([INTERNAL | {"sourceRanges": ["35.235.240.0/20"]}], False),
        ([INTERNAL, {"name": "b", "sourceRanges": ["0.0.0.0/0"], "denied": [{"IPProtocol": "all"}]}], False),
    ],
)
def test_whether_nodes_may_reach_each_other(rules, joins):
    assert firewall.joins_nodes(rules, GceConfig(tags=("gpu",))) is joins
