"""The real watcher on a TPU host and in a Vast.ai container, against stand-ins for the APIs that it calls."""

import os
import secrets
import shutil
import sys
from dataclasses import replace

import pytest
from aiohttp import web

from hunter.clouds.vast.body import with_watcher
from hunter.errors import CloudError
from tests.clouds.gce.guest import BOOTED_AT, IDLE, OFFERING, guest_fixture

fixture = guest_fixture
OURS = {"managed-by": "gpu-hunter"}
MARKED = OURS | {"hunter-mark": "7-0", "hunter-later": "x"}


class Api:
    """Serves one machine, and notes each change that is asked for as the machine's switching off."""

    def __init__(self, guest, row):
        self.guest, self.row, self.reads, self.changes, self.refuses, self.others = guest, row, [], [], (), []
        guest.api = self.handle

    async def handle(self, request):
        if request.headers.get("Authorization") != "Bearer own-key" or request.method in self.refuses:
            return web.json_response({"success": False, "error": "auth_error"}, status=403)
        if request.method == "GET":
            self.reads.append(self.guest.now)
            return web.json_response(self.row)
        if request.path.endswith(":getGuestAttributes"):
            return web.json_response({"guestAttributes": [{"queryValue": {"items": self.others}}]})
        self.changes.append(f"{request.method} {request.path} {await request.text()}".strip())
        self.guest.write("off", str(self.guest.now))
        return web.json_response({"success": True})


def node(guest, labels, state="READY", metadata=None):
    guest.attributes["instance/service-accounts/default/token"] = '{"access_token":"own-key"}'
    guest.command("nvidia-smi", "exit 127")
    return Api(guest, {"state": state, "labels": labels, "metadata": metadata or {}})


async def on_tpu(guest, for_s=90, script=None, **limits):
    boot = guest.boot(script, provider="tpu", accelerator="tpu-v3-8", unclaimed_s=40, **limits)
    return await guest.run(boot, for_s, 20)


@pytest.mark.parametrize(
    ("labels", "state", "metadata", "ending"),
    [
        (OURS, "READY", {"note": '"hunter-mark": "7-0"'}, (40, ["DELETE /node"])),
        (OURS, "READY", {"hunter-lease": str(BOOTED_AT + 60)}, (60, ["DELETE /node"])),
        (OURS, "CREATING", {}, (None, [])),
        ({}, "READY", {}, (None, [])),
        (MARKED, "READY", {}, (60, ["POST /node:stop {}"])),
        (MARKED | {"hunter-keep": str(BOOTED_AT + 999)}, "READY", {}, (None, [])),
    ],
    ids=["unclaimed", "leased", "not ready", "not ours", "idle", "kept"],
)
async def test_a_node_goes_by_its_labels(guest, labels, state, metadata, ending):
    api = node(guest, labels, state, metadata)
    assert (await on_tpu(guest, idle_stop_s=60), api.changes) == ending


async def test_a_node_whose_chips_are_held_is_at_work(guest):
    node(guest, OURS)
    hold = "mount -t tmpfs none /mnt; touch /mnt/accel0 /mnt/null; mount --bind /dev/null /mnt/null"
    script = f"{hold}; mount --rbind /mnt /dev; tail -f /dev/accel0 >/dev/null &"
    assert (
        await guest.run(guest.boot(script, provider="tpu", accelerator="tpu-v3-8", unclaimed_s=99), 140)
        is None
    )


@pytest.mark.parametrize(
    ("worker", "others", "after_s"), [("0", [], 40), ("0", [{"key": "claimed"}], None), ("1", [], None)]
)
async def test_a_pods_first_host_deletes_it_unless_another_was_claimed(guest, worker, others, after_s):
    node(guest, OURS).others = others
    guest.attributes["instance/attributes/agent-worker-number"] = worker
    guest.attributes["instance/attributes/worker-network-endpoints"] = "a:b:10.0.0.1,a:b:10.0.0.2"
    assert await on_tpu(guest) == after_s


async def test_a_host_says_that_it_was_claimed(guest):
    node(guest, OURS)
    guest.command("who", "echo 'ann ttyS0'")
    assert await on_tpu(guest) is None and "claimed" in guest.published


@pytest.mark.parametrize("method", ["GET", "POST"])
async def test_a_node_that_is_refused_says_so(guest, method):
    node(guest, MARKED).refuses = (method,)
    assert await on_tpu(guest, 160, idle_stop_s=20) is None
    assert '"unable":"denied"' in guest.published["report"]


def instance(guest, *words):
    return Api(guest, {"instances": {"label": " ".join(["box managed-by=gpu-hunter", *words])}})


async def on_vast(guest, for_s=90, onstart="", variables=None, **limits):
    offering = replace(OFFERING, provider="vast", **{"unclaimed_s": 40} | limits)
    body = with_watcher({"env": {}, "onstart": onstart}, offering, IDLE, f"http://{guest.address}")
    assert len(body["onstart"]) <= 4096 and max(map(len, body["env"].values())) <= 256
    env = body["env"] | {"CONTAINER_ID": "7", "CONTAINER_API_KEY": "own-key"} | (variables or {})
    return await guest.run(guest.start(f"#!/bin/bash\n{body['onstart']}", **env), for_s, 20)


@pytest.mark.parametrize(
    ("words", "after_s"),
    [
        ([], 40),
        (["hunter-mark=77-0 | hunter-mark=7-0"], 40),
        (["hunter-mark=7-0 hunter-later=x"], 60),
        (["hunter-mark=7-0", f"hunter-keep={BOOTED_AT + 80}"], 80),
    ],
)
async def test_a_container_goes_by_its_label(guest, words, after_s):
    api = instance(guest, *words)
    assert await on_vast(guest, 110, idle_stop_s=60) == after_s
    assert api.changes == ['PUT /api/v0/instances/7/ {"state":"stopped"}']


async def test_a_container_that_was_renamed_stays_on_and_reads_once_a_minute(guest):
    api = Api(guest, {"instances": {"label": "mine now"}})
    assert await on_vast(guest, 170) is None
    assert [at - BOOTED_AT for at in api.reads[:3]] == [20, 80, 140]


@pytest.mark.parametrize(
    ("tick", "after_s"),
    [
        (
            'echo "cpu $(($1 * 9000)) 0 0 0 0 0 0" 1<> stat; echo "8 0 sda 0 0 $(($1 * 9000))" 1<> diskstats',
            40,
        ),
        ("echo usage_usec $(($1 * 1900000)) 1<> cgroup/cpu.stat", None),
        ("mkdir -p cgroup/cpuacct; echo $(($1 * 1900000000)) 1<> cgroup/cpuacct/cpuacct.usage", None),
        ("echo 8:0 rbytes=0 wbytes=$(($1 * 1900000)) 1<> cgroup/io.stat", None),
    ],
    ids=["other tenants", "cpu", "cpu in version 1", "disk"],
)
async def test_a_container_counts_only_its_own_load(guest, tick, after_s):
    instance(guest, "hunter-mark=7-0")
    guest.command("tick", f"cd {guest.folder}; {tick}")
    assert await on_vast(guest, idle_stop_s=40) == after_s


async def test_for_stops_a_busy_container_and_a_restart_does_not_put_it_off(guest):
    instance(guest, "hunter-mark=7-0").refuses = ("GET",)
    guest.command("nvidia-smi", "echo 90")
    assert await on_vast(guest, 40, run_for_s=100) is None
    guest.booted_at += 60
    assert await on_vast(guest, run_for_s=100) == 40
    guest.booted_at += 999  # somebody starts it again
    assert await on_vast(guest, 140, run_for_s=100) == 100


@pytest.mark.parametrize("padding", [0, 3060])
async def test_the_users_script_keeps_its_room(guest, padding):
    instance(guest)
    script = f"# {secrets.token_urlsafe(padding)}\necho ran"
    assert await on_vast(guest, onstart=script) == 40
    assert (guest.folder / "output").read_text() == "ran\n"


def only(guest, python):
    """A PATH with no curl."""
    (folder := guest.folder / "tools").mkdir()
    tools = "awk base64 bash cat cut env flock grep gzip mkdir mount mv sleep sh sort timeout touch unshare"
    for tool in tools.split():
        (folder / tool).symlink_to(shutil.which(tool))
    if python:
        (folder / "python3").symlink_to(os.path.realpath(python))
    return {"PATH": f"{guest.folder}:{folder}"}


async def test_an_image_needs_no_curl(guest):
    instance(guest)
    assert await on_vast(guest, variables=only(guest, sys.executable)) == 40


@pytest.mark.parametrize(("key", "unable"), [("", "key"), ("wrong", "key"), ("own-key", "client")])
async def test_a_container_that_lacks_the_means_says_so(guest, key, unable):
    instance(guest)
    variables = {"CONTAINER_API_KEY": key} | (only(guest, None) if unable == "client" else {})
    assert await on_vast(guest, 60, variables=variables) is None
    assert (guest.folder / "disk/gpu-hunter/unable").read_text() == f"{unable}\n"


def test_metadata_that_leaves_the_watcher_no_room_is_refused():
    with pytest.raises(CloudError, match="characters too long"):
        with_watcher({"env": {"A": "x" * 30000}, "onstart": ""}, OFFERING, IDLE, "http://127.0.0.1")
