import asyncio
import os
import subprocess
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from hunter.clouds.gce.body import in_turn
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


@pytest.mark.parametrize(("status", "after"), [(200, b"project\n"), (404, b"")])
async def test_the_projects_script_runs_where_the_machine_has_none_of_its_own(status, after, tmp_path):
    async def answer(request):
        return web.Response(status=status, text="echo project")

    app = web.Application()
    app.router.add_get("/computeMetadata/v1/project/attributes/startup-script", answer)
    async with Server(app) as server:
        env = os.environ | {"GCE_METADATA_HOST": f"127.0.0.1:{server.port}", "TMPDIR": str(tmp_path)}
        argv = ["bash", "-c", in_turn("echo driver; exit 0", None)]
        assert await asyncio.to_thread(subprocess.check_output, argv, env=env) == b"driver\n" + after
