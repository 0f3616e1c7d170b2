"""Tries the hunter on a real Google project, for real money: `python -m tests.live.check`.

It uses your config and journal, so `hunter list` shows its machines even if this script is killed.
"""

import argparse
import asyncio
import json
import logging
import os
import re
import secrets
import shlex
import signal
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import tomli_w

from hunter import Hunter
from hunter.clouds.reading import load
from hunter.errors import HunterError
from hunter.jobs import login
from hunter.support import logs

_LIMIT_MINUTES = 40  # after which Google stops a machine, whatever becomes of this script
_GRACE_S = 600  # for the idle stop, beyond its own time
_CAPTURED = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
_READ = ["sh", "-c", 'cat "$HOME/live-check.txt"']
_JOB = """\
import pathlib, torch
total = torch.ones(3, device="cuda").sum().item()
said = f"torch {torch.__version__} on {torch.cuda.get_device_name()}: {total}"
pathlib.Path("gpu.txt").write_text(said)
(pathlib.Path.home() / "live-check.txt").write_text(said)
"""


class FailedError(Exception):
    pass


def require(condition, otherwise):
    if not condition:
        raise FailedError(otherwise)


class Check:
    def __init__(self, options, config, folder):
        self.options, self.config, self.folder = options, config.path.absolute(), folder
        self.prefix = f"check-{secrets.token_hex(3)}"
        self.request = ["l4", options.place, "--name", self.prefix, "--parallel", "2", "--timeout", "10m"]
        self.request += ["--for", f"{_LIMIT_MINUTES}m", "--idle-stop", f"{options.idle_s}s"]
        self.results, self.transcript = [], []
        self.hunt = self.machine = None
        # A journal that knows nothing can tell only what the cloud itself holds.
        self.stranger = folder / "stranger.toml"
        settings = tomllib.loads(self.config.read_text(encoding="utf-8-sig"))
        clouds = {name: settings[name] for name in ("gce", "tpu", "limits") if name in settings}
        self.stranger.write_text(tomli_w.dumps({"database": "stranger.db", **clouds}))

    def run(self, verb, *words, config=None):
        argv = [sys.executable, "-m", "hunter", verb, "--config", str(config or self.config), *words]
        with subprocess.Popen(argv, stdin=subprocess.DEVNULL, **_CAPTURED) as child:
            try:
                out, err = child.communicate()
            except KeyboardInterrupt:
                child.communicate()  # it got the Ctrl-C too, and deletes what it has in flight
                raise
        self.transcript.append(f"$ hunter {shlex.join([verb, *words])}\n{err}{out}exit {child.returncode}")
        return child.returncode, out

    def ask(self, verb, *words, config=None):
        code, out = self.run(verb, "--json", *words, config=config)
        document = json.loads(out or "{}")
        require(code == 0, f"`hunter {verb}` exited {code}. {document.get('error') or 'See the report.'}")
        return document

    def machines(self, *words, config=None):
        listed = self.ask("list", *words, config=config)
        require(not listed["problems"], " ".join(listed["problems"]))
        rows = [*listed["machines"], *listed["unsettled"]]
        return [each for each in rows if each["name"].startswith(self.prefix)]

    def in_the_cloud(self):
        return self.machines("--team", "--unmanaged", config=self.stranger)

    def quote(self):
        [plan] = self.ask("run", *self.request, "--dry-run")["plans"]
        prices = [each["usd_per_hour"] for each in plan["offerings"]]
        require(prices and None not in prices, f"{self.options.place} has no L4 with a known price.")
        most = 2 * max(prices) * _LIMIT_MINUTES / 60 + plan["worst_case_usd"]
        return (
            f"This rents L4s in {self.options.place}, one at a time, at up to "
            f"${max(prices):.2f} an hour. It takes about 40 minutes and costs at most about ${most:.2f}, "
            f"plus a few cents for disks and an image. It deletes all {self.prefix}-* machines at the end."
        )

    def race(self):
        """The job is part of the same command, and is judged in its own step."""
        (source := self.folder / "source").mkdir()
        (source / "train.py").write_text(_JOB)
        job = ["--workdir", str(source), "--fetch", "gpu.txt", "--output", str(self.folder / "out")]
        _, out = self.run("run", "--json", *self.request, *job, "--", "python", "train.py")
        document = json.loads(out or "{}")
        [self.hunt] = document.get("hunts") or [{"machines": []}]
        require(len(self.hunt["machines"]) == 1, f"No machine was won. {document.get('error') or ''}")
        [self.machine] = self.hunt["machines"]
        seen = [each["name"] for each in self.in_the_cloud()]
        require(seen == [self.machine["name"]], f"Google has {seen}, and should have only the winner.")
        counts = f"Attempts: {self.hunt['attempts']}. Duplicates deleted: {self.hunt['duplicates']}."
        return f"Won in {self.machine['zone']}. {counts}"

    def mark(self):
        [seen] = self.in_the_cloud()
        require(seen["team"], "Another journal does not see the machine as handed over.")
        return "Another journal sees the machine as handed over."

    def job(self):
        [item], result = self.hunt["job"]["items"], self.folder / "out/gpu.txt"
        if (log := self.folder / "out/log").exists():
            self.transcript.append(f"The job's output:\n{log.read_text(errors='replace')[-4000:]}")
        require(item["state"] == "done", f"`python train.py` is {item['state']}, code {item['exit_code']}.")
        require(result.exists() and result.read_text().endswith("3.0"), "Its result is missing or wrong.")
        return result.read_text()

    def idle_stop(self):
        began = time.monotonic()
        while time.monotonic() - began < self.options.idle_s + _GRACE_S:
            [now] = self.machines()
            if now["status"] == "stopped":
                require(now["switched_off"] == "idle", "It stopped, but not because it was idle.")
                return f"It switched itself off within {time.monotonic() - began:.0f} s."
            self.transcript.pop()
            time.sleep(self.options.idle_s / 10)
        self.machines()  # for the report
        raise FailedError("It did not switch itself off.")

    def move(self):
        name = self.machine["name"]
        self.ask("stop", name, "--yes")  # in case the idle stop has failed
        [hunt] = self.ask("move", name, self.options.place, "--timeout", "20m")["hunts"]
        [moved] = hunt["machines"]
        code, said = self.run("ssh", moved["name"], "--", *_READ)
        require(code == 0 and said.endswith("3.0"), f"{moved['name']} lacks the file that the job wrote.")
        if moved["name"] != name:
            return f"Its disk booted in {moved['zone']}, with the job's file."
        self.ask("stop", name, "--yes")
        require(
            asyncio.run(self.read_a_copy(name)).endswith("3.0"), "A copy lacks the file that the job wrote."
        )
        return "Its own zone had room. So its image was booted with no GPU instead, and had the job's file."

    async def read_a_copy(self, name):
        """What a move does when the zone is sold out, which no command can bring about."""
        async with Hunter.open(self.config) as hunter:
            engine, machine = hunter._engine, await hunter.machines.get(name, check=True)
            await engine.register_process()
            request = await engine.moves.request([machine])
            async with (
                engine.moves.images([machine], request, machine.hunt_id) as (source,),
                engine.moves.reader(source, request, machine.hunt_id) as reader,
            ):

                async def look():
                    return (await engine.examine(reader))[0]

                reader = await login.wait_until_open(look, hunter.clock, _GRACE_S, self.transcript.append)
                return (await login.try_once(reader, _READ, prompts=True)).output

    def delete(self):
        if self.machines():
            self.ask("delete", "--prefix", self.prefix, "--yes")
        left = [each["name"] for each in self.in_the_cloud()]
        require(not left, f"Google still has {left}.")
        require(not self.ask("list")["unsettled"], "Something is not confirmed gone. Run `hunter cleanup`.")
        return "Google lists none of its machines, and has confirmed every other delete."

    def step(self, work):
        name = work.__name__.replace("_", " ")
        print(f"{name}: ", end="", flush=True)
        try:
            verdict, detail = "ok", work()
        except (FailedError, HunterError) as why:
            verdict, detail = "FAILED", str(why)
        except (ValueError, KeyError) as why:  # an answer of the wrong shape
            verdict, detail = "FAILED", repr(why)
        print(f"{verdict}. {detail}", flush=True)
        self.results.append((name, verdict, detail))
        return verdict != "FAILED"

    def play(self):
        try:
            self.step(self.race)
            if self.machine:
                for work in (self.mark, self.job, self.idle_stop, self.move):
                    self.step(work)
        except KeyboardInterrupt:
            self.results.append(("the rest", "FAILED", "It was interrupted."))
        finally:
            if not self.step(self.delete):
                print(f"Machines may still bill. Run: hunter delete --prefix {self.prefix}")

    def report(self, project):
        rows = [f"| {' | '.join(row)} |" for row in self.results]
        text = "\n".join(["| Step | Result | Detail |", "|---|---|---|", *rows, "", "```", *self.transcript])
        text = logs.redact(f"# GPU Hunter live check\n\n{text}\n```\n").replace(project, "PROJECT")
        text = re.sub(r"[\w.+-]+@[\w.-]+", "ACCOUNT", text.replace(str(Path.home()), "~"))
        return re.sub(r"\b\d{1,3}(\.\d{1,3}){3}\b", "ADDRESS", text)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", type=Path)
    parser.add_argument("--place", default="us-central1", help="where to rent, inside gce.places")
    parser.add_argument("--idle-s", type=int, default=300, help="the idle time after which it should stop")
    parser.add_argument("--report", type=Path, default=Path("live-check.md"))
    parser.add_argument("--yes", action="store_true", help="spend without asking")
    options = parser.parse_args(argv)
    logs.configure(logging.WARNING)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it deletes then too
    try:
        config = load(options.config)
        require(config.gce.project and not config.demo, "It needs a real project. Run `hunter init`.")
        require(os.access(options.report.parent, os.W_OK), f"{options.report} cannot be written.")
        with tempfile.TemporaryDirectory() as folder:
            check = Check(options, config, Path(folder))
            check.transcript.append(f"Python {sys.version.split()[0]} on {sys.platform}")
            check.ask("doctor")
            print(check.quote())
            if not options.yes:
                require(sys.stdin.isatty(), "There is no terminal to ask on: add --yes.")
                require(input("Go ahead? [y/N] ").strip().lower() in ("y", "yes"), "Nothing was rented.")
            try:
                check.play()
            finally:
                options.report.write_text(check.report(config.gce.project))
    except (FailedError, HunterError) as error:
        print(error, file=sys.stderr)
        return 2
    print(f"The report is in {options.report}.")
    return int(any(verdict == "FAILED" for _, verdict, _ in check.results))


if __name__ == "__main__":
    sys.exit(main())
