"""A folder with a config and credentials that point the real command line at quick simulated clouds."""

import asyncio
import json
import os
import subprocess
import sys
import sysconfig
import threading
import time
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass

import tomli_w

from hunter.support.clock import Clock
from tests.credentials import write_key
from tests.simulated import network
from tests.simulated.compute import ComputeCloud, Delay, Settings
from tests.simulated.network import Network
from tests.simulated.vast import VastCloud

PATIENCE_S = 120


def until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        return json.loads(self.out, parse_constant=refuse)


class Project:
    def __init__(self, folder):
        self.folder = folder
        quick = Delay(0.02)
        self.gce = ComputeCloud(0, Settings(quick, quick, quick, driver_s=0))
        self.vast = VastCloud.demo(0, time.time())
        self.vast.boot_s = self.vast.change_s = (0, 0)
        self.network = Network(self.gce, Clock())
        self.children = []
        self._loop = asyncio.new_event_loop()

    @contextmanager
    def serving(self):
        thread, stack = threading.Thread(target=self._loop.run_forever), AsyncExitStack()
        thread.start()
        try:
            self._point_at(
                self._await(stack.enter_async_context(network.serve(self.network))),
                self._await(stack.enter_async_context(network.serve(Network(self.vast, Clock())))),
            )
            yield self
        finally:
            for child in self.children:
                if child.poll() is None:
                    os.killpg(child.pid, 9)
                child.wait()
            self._await(stack.aclose())
            self._loop.call_soon_threadsafe(self._loop.stop)
            thread.join()
            self._loop.close()

    def _point_at(self, google, vast):
        self.vast_url = vast
        self.config = {
            "gce": {"project": "acme-ml", "endpoint": google, "monitoring_endpoint": google},
            "limits": {"writes_per_second": 500, "reads_per_second": 2000, "retry_after": "1s"},
        }
        self.set("limits")
        write_key(self.folder / "key.json", google)
        # No test may reach a real login command.
        (self.folder / "bin").mkdir()
        for name in ("ssh", "gcloud"):
            script(self.folder / "bin" / name, "echo 'not expected here' >&2; exit 99")
        self.env = {
            "PATH": os.pathsep.join([str(self.folder / "bin"), sysconfig.get_path("scripts"), os.defpath]),
            "HOME": str(self.folder),
            "LOGNAME": "Ann.Lee",
            "NO_GCE_CHECK": "true",
            "GOOGLE_APPLICATION_CREDENTIALS": str(self.folder / "key.json"),
            "GOOGLE_CLOUD_PROJECT": "acme-ml",
        }

    def use_vast(self):
        self.set("vast", endpoint=self.vast_url)
        self.env["VAST_API_KEY"] = network.TOKEN

    def set(self, section, value=None, **keys):
        self.config[section] = self.config.get(section, {}) | keys if value is None else value
        (self.folder / "config.toml").write_text(tomli_w.dumps(self.config))

    def now(self, call, *args):
        """Call a method of a cloud, on the clouds' own thread and with the time as its last argument."""

        async def run():
            return call(*args, time.time())

        return self._await(run())

    def stock(self, *zones, machines=9):
        for zone in zones:
            self.now(self.gce.set_stock, zone, machines)

    def alive(self):
        return sorted(each.name for cloud in (self.gce, self.vast) for each in self.now(cloud.alive))

    def spawn(self, *argv, **how):
        how = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | how
        child = subprocess.Popen(
            argv, cwd=self.folder, env=self.env, text=True, start_new_session=True, **how
        )
        self.children.append(child)
        return child

    def spawn_hunter(self, line, **how):
        return self.spawn(sys.executable, "-m", "hunter", *line.split(), **how)

    def _await(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(PATIENCE_S)


def result_of(child):
    out, err = child.communicate(timeout=PATIENCE_S)
    assert "Traceback" not in (err or "")
    return Result(child.returncode, out, err)
