"""The real script, against stand-ins for nvidia-smi and the metadata server."""

import asyncio
import json
import os
import shutil
import signal
import sys
import time
from contextlib import suppress

import pytest
from aiohttp import web

from hunter.config.idle import IdleConfig
from hunter.providers.gce import reporter

SOUND = {
    "at": 1000,
    "since": 900,
    "driver": "ok",
    "gpu_busy_at": None,
    "cpu_busy_at": 950,
    "logged_in": False,
}


class Guest:
    def __init__(self, folder):
        self.folder = folder
        self.attributes, self.reports, self.groups = {}, asyncio.Queue(), []
        self.address = None
        self.command("who", "true")
        self.command("pgrep", "false")
        self.command("nvidia-smi", "echo 0; echo 0")
        self.write("stat", "cpu 10 0 0 990 0 0 0 0")

    def write(self, name, text):
        (draft := self.folder / "draft").write_text(text + "\n")
        draft.chmod(0o755)
        draft.replace(self.folder / name)

    def command(self, name, body):
        self.write(name, f"#!/bin/sh\n{body}")

    async def handle(self, request):
        path = request.path.removeprefix("/computeMetadata/v1/")
        if request.headers.get("Metadata-Flavor") != "Google":
            return web.Response(status=403)
        if (request.method, path) == (
            "PUT",
            f"instance/guest-attributes/{reporter.NAMESPACE}/{reporter.KEY}",
        ):
            self.reports.put_nowait(await request.text())
            return web.Response()
        return web.Response(text=self.attributes.get(path), status=200 if path in self.attributes else 404)

    async def boot(self, user_script=None, driver_wait_s=900):
        """Run the startup script as Google would, and return its exit code and output."""
        items = reporter.metadata(IdleConfig(gpu_percent=7.5, cpu_percent=20), user_script)
        self.attributes |= {f"instance/attributes/{key}": value for key, value in items.items()}
        # Without its default, the script cannot reach any address but the stand-in's.
        script = items["startup-script"].replace(":-metadata.google.internal}", ":?}")
        assert "google.internal" not in script and script.count("http") == 1
        self.write("startup", script)
        environment = {
            "PATH": f"{self.folder}:{os.environ['PATH']}",
            "TMPDIR": str(self.folder),
            "GCE_METADATA_HOST": self.address,
            "HUNTER_SAMPLE_S": "0.01",
            "HUNTER_DRIVER_WAIT_S": str(driver_wait_s),
            "HUNTER_PROC_STAT": str(self.folder / "stat"),
            "HUNTER_LOCK": str(self.folder / "lock"),
        }
        process = await asyncio.create_subprocess_exec(
            self.folder / "startup", env=environment, stdout=asyncio.subprocess.PIPE, start_new_session=True
        )
        self.groups.append(process.pid)
        output, _ = await process.communicate()
        return process.returncode, output.decode()

    async def report(self, wanted=lambda report: True):
        async with asyncio.timeout(60):
            while not wanted(report := reporter.parse(await self.reports.get(), None, time.time())):
                pass
        return report


@pytest.fixture
async def guest(tmp_path):
    if not all(map(shutil.which, ("bash", "curl", "flock", "timeout"))):
        pytest.skip("needs the commands of a Linux machine")
    guest, app = Guest(tmp_path), web.Application()
    app.router.add_route("*", "/{path:.*}", guest.handle)
    runner = web.AppRunner(app, shutdown_timeout=0.05)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    guest.address = f"127.0.0.1:{runner.addresses[0][1]}"
    yield guest
    for group in guest.groups:
        with suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)
    await runner.cleanup()


async def test_it_reports_use(guest):
    guest.command("nvidia-smi", "echo 0; echo 7")
    assert await guest.boot() == (0, "")
    first = await guest.report()
    assert (first.driver, first.gpu_busy_at, first.cpu_busy_at, first.logged_in) == ("ok", None, None, False)
    guest.command("nvidia-smi", "echo 0; echo 8")
    assert (await guest.report(lambda report: report.gpu_busy_at)).cpu_busy_at is None
    guest.write("stat", "cpu 20 0 15 1065 0 0 0 0")
    guest.command("pgrep", "true")
    assert (await guest.report(lambda report: report.cpu_busy_at and report.logged_in)).since == first.since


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
