import pytest

from hunter.errors import UsageError
from hunter.model import NO_GPU, HuntState, Request
from tests.world import World, ended, virtual_time

pytestmark = virtual_time
ACCOUNT = "hunter@acme-ml.iam.gserviceaccount.com"


async def test_a_machine_with_no_gpu_needs_no_stock_or_gpu_quota_and_takes_no_gpu_defaults():
    world = World()
    world.gce.settings.gpu_quota = world.gce.settings.global_quota = 0
    world.set("gce", reservation="lab", image="cuda-lab")
    world.set("defaults", **{"for": "1h"})
    request = Request(
        (NO_GPU,), ("europe-west4",), parallel=1, disk_gb=80, disk_type="pd-standard", service_account=ACCOUNT
    )
    async with world.process() as service:
        [hunt] = await service.hunts.begin([request], service.me)
        assert (await ended(service, hunt)).hunt.state is HuntState.WON
        [machine] = (await service.machines.list()).machines
    assert (machine.offering.machine_type, machine.disk_gb, machine.expires_at) == ("e2-small", 80, None)
    assert machine.offering.usd_per_hour * 730 == pytest.approx(13.46, abs=0.01)
    made = world.gce.machine(machine.name, world.now)
    assert "debian-12" in made.body["disks"][0]["initializeParams"]["sourceImage"]
    assert made.body["serviceAccounts"][0]["email"] == ACCOUNT
    await world.holds_only([machine])


@pytest.mark.parametrize(
    "text", ["none", "none:0 us", "--machine-type e2-small", "l4 --machine-type e2-small"]
)
async def test_nobody_can_type_one(text):
    async with World().process() as service:
        with pytest.raises(UsageError):
            service.hunts.parse(text, service.me)
