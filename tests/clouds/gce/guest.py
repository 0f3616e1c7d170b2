"""The real startup script in a sandbox, with stand-ins for nvidia-smi, poweroff and the metadata server.

The script may call `poweroff`. So it gets its own processes, /run and /var/lib, and the real power commands
are covered up. Where such a sandbox cannot be made, it is not run at all.
"""

import asyncio
import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import replace

import pytest
from aiohttp import web

from hunter import guest as guest_scripts
from hunter.clouds.gce import body, mark
from hunter.clouds.google import reporter
from hunter.config.schema import IdleConfig
from hunter.model import Offering

BOOTED_AT = 1_800_000_000
IDLE = IdleConfig(gpu_percent=7.5, cpu_percent=20)
OFFERING = Offering("gce", "z", "r", "g2-standard-4", "l4", 1)
SANDBOX = ["unshare", "--map-root-user", "--mount", "--pid", "--kill-child", "--mount-proc"]
BOOT = """set -e
cd "$1"
mount -t tmpfs none /run
for pair in cgroup:/sys/fs/cgroup net:/sys/class/net stat:/proc/stat diskstats:/proc/diskstats; do
  mount --bind "${pair%:*}" "${pair#*:}"
done
mkdir -p disk && mount --bind disk /var/lib
for folder in /usr/sbin /sbin; do [ -L $folder ] || mount -t tmpfs none $folder; done
for tool in systemctl poweroff shutdown halt reboot; do
  [ ! -e /usr/bin/$tool ] || mount --bind poweroff /usr/bin/$tool
done
[ "$(command -v poweroff)" = "$1/poweroff" ]
./startup >output && code=0 || code=$?
echo $code
exec sleep 600
"""


class Guest:
    def __init__(self, folder):
        self.folder, self.booted_at = folder, BOOTED_AT
        self.attributes, self.reports, self.processes = {}, asyncio.Queue(), []
        self.address, self.unreadable, self.published, self.on_publish = None, None, {}, lambda key: None
        self.attributes["instance/id"] = "7"
        self.command("poweroff", f"cat {folder}/time > {folder}/off")
        self.command("who", "true")
        self.command("nvidia-smi", "echo 0; echo 0")
        self.write(".bash_profile", f"PATH={folder}:$PATH")  # or /etc/profile would hide the stand-ins
        self.command("tick", "true")  # is given the seconds since the boot, whenever the clock moves
        for name in ("cgroup/system.slice/apt-daily.service", "net/eth0/statistics", "net/lo/statistics"):
            (folder / name).mkdir(parents=True)
        for name in ("stat", "diskstats", "net/eth0/statistics/rx_bytes", "net/lo/statistics/rx_bytes"):
            (folder / name).write_text("0\n")
        self.api = None  # answers all that is not the metadata server's

    def write(self, name, text):
        (draft := self.folder / "draft").write_text(text + "\n")
        draft.chmod(0o755)
        draft.replace(self.folder / name)

    def command(self, name, body):
        self.write(name, f"#!/bin/sh\n{body}")

    async def handle(self, request):
        path = request.path.removeprefix("/computeMetadata/v1/")
        if path == request.path:
            return await self.api(request)
        if request.headers.get("Metadata-Flavor") != "Google":
            return web.Response(status=403)
        if self.unreadable and path.startswith(self.unreadable):
            return web.Response(status=503)
        if request.method == "PUT":
            key = path.removeprefix(f"instance/guest-attributes/{reporter.NAMESPACE}/")
            self.published[key] = await request.text()
            self.on_publish(key)
            if key == reporter.KEY:
                self.reports.put_nowait(self.published[key])
            return web.Response()
        return web.Response(text=self.attributes.get(path), status=200 if path in self.attributes else 404)

    async def boot(self, user_script=None, driver_wait_s=900, with_command=False, is_copy=False, **limits):
        """Run the startup script as Google would, and return its exit code and output."""
        offering = replace(OFFERING, **limits)
        items = reporter.metadata(offering, IDLE, user_script, f"http://{self.address}/node", is_copy=is_copy)
        items[mark.UNCLAIMED_AFTER] = str(offering.unclaimed_s or 0)
        self.attributes |= {f"instance/attributes/{key}": value for key, value in items.items()}
        script = items["startup-script"]
        if with_command:
            script = body.in_turn(guest_scripts.command_at_boot(), script)
        # Without its default, the script cannot reach any address but the stand-in's.
        script = script.replace(":-metadata.google.internal}", ":?}")
        assert "google.internal" not in script and script.count("http://") == 2 + with_command
        return await self.start(script, HUNTER_DRIVER_WAIT_S=str(driver_wait_s))

    async def start(self, script, **variables):
        self.write("startup", script)
        environment = {
            "PATH": f"{self.folder}:{os.environ['PATH']}",
            "HOME": str(self.folder),
            "TMPDIR": str(self.folder),
            "GCE_METADATA_HOST": self.address,
            "HUNTER_SAMPLE_S": "0.001",
            **variables,
        }
        process = await asyncio.create_subprocess_exec(
            *SANDBOX,
            "sh",
            "-c",
            BOOT,
            "-",
            self.folder,
            env=environment,
            stdout=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
        self.processes.append(process)
        return int(await process.stdout.readline()), (self.folder / "output").read_text()

    async def run(self, boot, for_s, step_s=10):
        """On a clock that moves each time it is read. Returns after how long it switched off, or None."""
        clock, off = self.folder / "time", self.folder / "off"
        off.unlink(missing_ok=True)
        self.write("time", str(self.booted_at - step_s))
        self.command(
            "date",
            f"read now < {clock}; now=$((now + {step_s})); tick $((now - {self.booted_at}))\n"
            f"echo $now > {clock}.new; mv {clock}.new {clock}; echo $now",
        )
        await boot
        async with asyncio.timeout(60):
            while not (off.exists() and off.read_text()) and self.now < self.booted_at + for_s:
                await asyncio.sleep(0.01)
        await self.shut_down()
        return int(off.read_text()) - self.booted_at if off.exists() else None

    @property
    def now(self):
        return int((self.folder / "time").read_text())

    def spawns(self, title):
        """Shell text that leaves a process of this title running."""
        return f"(exec -a '{title}' tail -f /dev/null) >/dev/null &"

    async def shut_down(self):
        for process in self.processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.communicate()
        self.processes.clear()

    async def report(self, wanted=lambda report: True):
        async with asyncio.timeout(60):
            while not wanted(report := reporter.parse(await self.reports.get(), None, time.time())):
                pass
        return report


@pytest.fixture(name="guest")
async def guest_fixture(tmp_path):
    if not all(map(shutil.which, ("bash", "curl", "flock", "timeout", "unshare"))):
        pytest.skip("needs the commands of a Linux machine")
    if (await asyncio.to_thread(subprocess.run, [*SANDBOX, "true"], capture_output=True)).returncode:
        pytest.skip("needs user namespaces, to keep the script away from the real poweroff")
    guest, app = Guest(tmp_path), web.Application()
    app.router.add_route("*", "/{path:.*}", guest.handle)
    runner = web.AppRunner(app, shutdown_timeout=0.05)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    guest.address = f"127.0.0.1:{runner.addresses[0][1]}"
    yield guest
    await guest.shut_down()
    await runner.cleanup()
