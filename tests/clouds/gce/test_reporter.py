"""The real script, against stand-ins for nvidia-smi and the metadata server."""

import asyncio
import json
import sys

import pytest

from hunter.clouds.google import reporter
from tests.clouds.gce.guest import guest_fixture

SOUND = {
    "at": 1000,
    "since": 900,
    "driver": "ok",
    "gpu_busy_at": None,
    "cpu_busy_at": 950,
    "logged_in": False,
}

fixture = guest_fixture


async def test_it_reports_use(guest):
    guest.command("nvidia-smi", "echo 0; echo 7")
    guest.command("date", f"now=$(($(cat {guest.folder}/time) + 60)); echo $now | tee {guest.folder}/time")
    guest.write("time", "1000")
    assert await guest.boot() == (0, "")
    first = await guest.report()
    assert (first.driver, first.gpu_busy_at, first.cpu_busy_at, first.logged_in) == ("ok", None, None, False)
    guest.command("nvidia-smi", "echo 0; echo 8")
    assert (await guest.report(lambda report: report.gpu_busy_at)).cpu_busy_at is None
    (guest.folder / "stat").write_text("cpu 1200 0 0 0 0 0 0 0")
    assert (await guest.report(lambda report: report.cpu_busy_at)).io_busy_at is None
    (guest.folder / "diskstats").write_text("8 0 sda 0 0 99999 0 0 0 0")
    guest.command("who", "echo 'ann pts/1 (203.0.113.9 via mosh [12])'")
    assert (await guest.report(lambda report: report.io_busy_at and report.logged_in)).since == first.since


@pytest.mark.parametrize(
    ("smi", "wait_s", "driver"),
    [("exit 9", 900, "loading"), ("exit 9", 0, "failed"), ("echo '[N/A]'", 0, "ok")],
)
async def test_a_gpu_that_cannot_be_read_is_not_watched(guest, smi, wait_s, driver):
    guest.command("nvidia-smi", smi)
    guest.write("time", "1000")
    guest.command("date", f"cat {guest.folder}/time")
    await guest.boot(driver_wait_s=wait_s)
    assert (await guest.report()).driver == driver
    guest.write("time", "1010")
    assert (await guest.report(lambda report: report.at == 1010)).since == 1010


@pytest.mark.parametrize(
    "script", [f"\n#!{sys.executable}\nprint('$HOME `id`')\nexit(3)", "echo '$HOME `id`'; [[ 1 ]] && exit 3"]
)
async def test_the_users_script_runs_whatever_its_interpreter(guest, script):
    guest.attributes["project/attributes/startup-script"] = "echo project"
    assert await guest.boot(script) == (3, "$HOME `id`\n")
    assert await guest.report()


async def test_the_projects_script_runs_where_the_machine_has_none(guest):
    guest.attributes["project/attributes/startup-script"] = "echo project"
    assert await guest.boot() == (0, "project\n")


@pytest.mark.parametrize(
    "change",
    [
        {"at": float("nan")},
        {"at": 10**400},
        {"at": 99999},
        {"at": "1000"},
        {"at": 700, "since": 600},
        {"since": 1001},
        {"since": True},
        {"driver": "<!channel>"},
        {"driver": ["ok"]},
        {"gpu_busy_at": {}},
        {"logged_in": "no"},
        {"padding": "x" * 2000},
    ],
    ids=lambda change: str(change)[:30],
)
def test_an_unsound_or_earlier_report_is_ignored(change):
    assert reporter.parse(json.dumps(SOUND), 800, 1000).cpu_busy_at == 950
    assert reporter.parse(json.dumps(SOUND | change), 800, 1000) is None


@pytest.mark.parametrize("text", ["", "[]", "{}", "null", "[" * 999])
def test_what_is_no_report_is_ignored(text):
    assert reporter.parse(text, None, 1000) is None


async def test_the_users_script_waits_for_its_own_machines_index(guest):
    guest.attributes["instance/attributes/hunter-mark"] = "id=6 owner=ann index=5"  # of the image's machine
    boot = asyncio.ensure_future(guest.boot('#!/bin/sh\necho "shard $(hunter-index)"'))
    for _ in range(3):
        await guest.report()
    assert not boot.done()
    guest.attributes["instance/attributes/hunter-mark"] = "id=7 owner=ann index=0"
    assert await boot == (0, "shard 0\n")
