import subprocess
import sys

import pytest

from hunter.providers.gce.body import in_turn
from tests.world import virtual_time


@virtual_time
@pytest.mark.parametrize(
    ("text", "swaps"), [("v100", True), ("t4", False), ("v100 --image projects/p/global/images/mine", False)]
)
async def test_the_default_image_gets_a_driver_that_suits_the_gpu(world, text, swaps):
    world.stock(["us-central1-a"])
    [machine] = (await world.hunt(f"{text} us-central1-a")).machines
    assert ("modprobe nvidia" in str(world.gce.machine(machine.name, world.now).body["metadata"])) is swaps


@pytest.mark.parametrize("users", [f"\n#!{sys.executable}\nprint('it\\'s $HOME')", 'echo "it\'s \\$HOME"'])
def test_the_users_script_runs_after_a_driver_script_that_fails(users):
    script = in_turn("set -e\necho driver\nexit 1", users)
    assert subprocess.check_output(["bash", "-c", script], text=True) == "driver\nit's $HOME\n"
