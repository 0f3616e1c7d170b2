"""Kills a real `run` or `move` at each commit and each cloud call in turn: `python -m tests.torture.crashes`.

After each death the journal is picked up in one of four ways, and the cloud must end with exactly the
machines that were handed over. For `attach` the run is `--async`, and either side of the hand-over dies.
This covers the death of a process, not the loss of power.
"""

import asyncio
import itertools
import json
import os
import signal
import sqlite3
import sys
import tempfile
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

from hunter.journal import FileLocks, processes
from hunter.support.clock import Clock
from tests.bot import strict
from tests.credentials import write_key
from tests.simulated.compute import ComputeCloud, Delay, Settings
from tests.simulated.network import Network, serve

_ROOT = Path(__file__).parents[2]
_REQUEST = ("run", "l4", "asia-southeast1", "--json")
_SCRIPT = {"a": (False, 0.2), "b": (True, 0.5), "c": (True, 0.7)}  # a stockout, a winner and a duplicate
_PATIENCE_S = 120
RESTARTS = ("key", "cleanup", "bot", "attach")
MOVE = "move"  # a `move` is killed, and picked up by cleanup
_DRIVER = """#!/bin/bash
{python} -m tests.torture.victim {nth} "${{@:4}}" <&0 &
echo $! > driver.pid
wait $!
code=$?
echo $code > driver.code
exit $code
"""


class Scene:
    def __init__(self, folder, cloud, network, slack):
        self.folder, self.cloud, self.network, self.slack = folder, cloud, network, slack
        self.clock = network.clock

    @asynccontextmanager
    async def python(self, *args):
        env = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "PYTHONPATH": str(_ROOT)}
        env |= {"NO_GCE_CHECK": "true", "GOOGLE_APPLICATION_CREDENTIALS": str(self.folder / "key.json")}
        env |= {"SLACK_BOT_TOKEN": self.slack.bot_token, "SLACK_APP_TOKEN": self.slack.app_token}
        with (self.folder / "log").open("a") as log:
            child = await asyncio.create_subprocess_exec(
                sys.executable, *args, cwd=self.folder, env=env, stdout=asyncio.subprocess.PIPE, stderr=log
            )
        try:
            yield child
        finally:
            if child.returncode is None:
                child.kill()
            await child.wait()

    async def hunter(self, *args):
        async with self.python("-m", "hunter", *args) as child:
            out, _ = await child.communicate()
        assert child.returncode == 0, (self.folder / "log").read_text()
        return out

    def journal(self, where):
        with closing(sqlite3.connect(self.folder / "hunter.db", timeout=30)) as db:
            return sorted(name for (name,) in db.execute(f"SELECT name FROM resources WHERE {where}"))

    async def die(self, at, nth, *args):
        """False if the run ended by itself before reaching that step."""
        calls = itertools.count(1)
        async with self.python("-m", "tests.torture.victim", str(nth * (at == "commit")), *args) as child:
            if at == "call":
                self.network.watchers.append(lambda _: next(calls) == nth and child.kill())
            await child.communicate()
        self.network.watchers.clear()
        assert child.returncode in (0, -signal.SIGKILL), (self.folder / "log").read_text()
        return child.returncode != 0

    async def die_in_hand_over(self, at, nth):
        """As `die`, for the command that hands over and then for its background process."""
        calls, pid, code = itertools.count(1), self.folder / "driver.pid", self.folder / "driver.code"
        text = _DRIVER.format(python=sys.executable, nth=nth * (at == "background commit"))
        (self.folder / "driver").write_text(text)
        (self.folder / "driver").chmod(0o755)

        def kill(_):
            if next(calls) == nth and at == "call":
                with suppress(ProcessLookupError):
                    os.kill(int(pid.read_text()) if pid.exists() else child.pid, signal.SIGKILL)

        victim = ("-m", "tests.torture.victim", str(nth * (at == "commit")))
        async with self.python(*victim, *_REQUEST, "--async") as child:
            self.network.watchers.append(kill)
            await child.communicate()
        await self.background_ended()
        self.network.watchers.clear()
        return child.returncode == -signal.SIGKILL or int(code.read_text()) == 128 + signal.SIGKILL

    async def background_ended(self):
        while processes.is_driven(FileLocks(self.folder / "hunter.db"), 1):
            await asyncio.sleep(0.05)

    async def restart(self, how):
        if how == "attach":
            if json.loads(await self.hunter("status", "--json"))["hunts"]:
                [hunt] = json.loads(await self.hunter("attach", "1", "--json"))["hunts"]
                await self.background_ended()
                assert (hunt["state"], len(hunt["machines"])) == ("won", 1)
        elif how == "key":
            [hunt] = json.loads(await self.hunter(*_REQUEST, "--key", "job"))["hunts"]
            assert [machine["name"] for machine in hunt["machines"]] == self.journal("state = 'kept'")
            assert len(hunt["machines"]) == 1
        elif how in ("cleanup", MOVE):
            await self.hunter("cleanup")
        else:
            async with self.python("-m", "bot") as bot:
                await self.slack.socket.connected()
                while self.journal("state NOT IN ('kept', 'gone')"):
                    await asyncio.sleep(0.1)
                bot.terminate()
                await bot.communicate()

    async def strand(self):
        """The name of a stopped machine whose zone has sold out, while two others have not."""
        [hunt] = json.loads(await self.hunter(*_REQUEST))["hunts"]
        [machine] = hunt["machines"]
        await self.hunter("stop", machine["name"], "--yes")
        scripted = self.cloud.settings.scripted
        scripted |= dict.fromkeys(scripted, (True, 0.5)) | {f"{machine['zone']}/l4": (False, 0.2)}
        return machine["name"]

    def check(self, kept_at_death, most=1):
        kept, later = self.journal("state = 'kept'"), self.clock.now() + 3600
        assert sorted(machine.name for machine in self.cloud.alive(later)) == kept, "the cloud differs"
        assert set(kept_at_death) <= set(kept), "a winner was lost"
        assert len(kept) <= most
        assert not self.cloud.images(later), "an image is left"
        assert not self.journal("state NOT IN ('kept', 'gone')")
        assert {created.name for created in self.cloud.history(later)} <= set(self.journal("true"))
        for log in [self.folder / "log", *self.folder.glob("hunter.db.logs/*")]:
            assert "Traceback" not in log.read_text()


async def crash(folder, at, nth, how):
    """Kill a run at its `nth` commit or call, restart it, and check. False if it had fewer steps."""
    scripted = {f"asia-southeast1-{zone}/l4": row for zone, row in _SCRIPT.items()}
    cloud = ComputeCloud(0, Settings(delete=Delay(0.2), image=Delay(0.5), scripted=scripted), gpus=["l4"])
    network = Network(cloud, Clock(), latency_s=0.01)
    async with asyncio.timeout(_PATIENCE_S), serve(network) as url, strict.serve() as slack:
        write_key(folder / "key.json", url)
        (folder / "config.toml").write_text(
            f'[gce]\nproject = "acme-ml"\nendpoint = "{url}"\nmonitoring_endpoint = "{url}"\n'
            f'[limits]\nretry_after = "1s"\n[slack]\napi_url = "{slack.api_url}"\n'
        )
        scene = Scene(folder, cloud, network, slack)
        if how == "attach":
            died = await scene.die_in_hand_over(at, nth)
        elif how == MOVE:
            died = await scene.die(at, nth, "move", await scene.strand())
        else:
            died = await scene.die(at, nth, *_REQUEST, *(("--key", "job") if how == "key" else ()))
        kept_at_death = scene.journal("state = 'kept'")
        await scene.restart(how)
        scene.check(kept_at_death, most=2 if how == MOVE else 1)
    return died


async def _sweep(at, how):
    for nth in itertools.count(1):
        with tempfile.TemporaryDirectory() as folder:
            try:
                if not await crash(Path(folder), at, nth, how):
                    print(f"killed at each of {nth - 1} {at}s, restarted by {how}: no violation", flush=True)
                    return
            except BaseException as error:
                error.add_note(f"killed at {at} {nth}, restarted by {how}")
                raise


async def main():
    for how in sys.argv[1:] or (*RESTARTS, MOVE):
        await asyncio.gather(_sweep("commit", how), _sweep("call", how))
        if how == "attach":
            await _sweep("background commit", how)


if __name__ == "__main__":
    asyncio.run(main())
