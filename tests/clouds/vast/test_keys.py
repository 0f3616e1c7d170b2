"""Vast.ai rewrites authorized_keys after some hours, and keeps only the keys that were registered."""

import pytest

from tests.clouds.vast.test_provider import bench_on
from tests.simulated.network import Fault
from tests.simulated.vast import VastCloud

pytestmark = pytest.mark.looptime
OWNERS, OURS = "ssh-ed25519 AAAAowner", "ssh-ed25519 AAAAours"


@pytest.mark.parametrize(
    ("boot_s", "failures", "registered"),
    [(60, 0, [OURS, OWNERS]), (60, 15, [OURS, OWNERS]), (0, 3, [OURS, OWNERS]), (0, 10**6, [])],
)
async def test_keys_are_registered_with_the_instance_and_a_refusal_costs_no_machine(
    boot_s, failures, registered
):
    cloud = VastCloud(boot_s=(boot_s, boot_s))
    cloud.add_host(1, dph_base=0.1)
    bench = bench_on(cloud)
    bench.network.faults.append(Fault("key", "refuse", failures))
    resource = await bench.resource()
    operation = await bench.create(resource, ssh_keys=(f"ann:{OWNERS}",), own_key=OURS)
    assert await bench.follow(resource, operation) is None
    assert cloud.rentals[operation].keys == registered
