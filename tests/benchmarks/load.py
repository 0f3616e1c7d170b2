"""100 and then 1,000 people type `/gpu l4` at once. The bot is real; Slack and the cloud are simulated.

The smaller crowd then comes twice more and types `/gpu list` too: alone, and beside 500 team machines.
The bot is a child process, whose CPU time and memory are read from Linux's /proc.
"""

import argparse
import asyncio
import os
import re
import sqlite3
import tempfile
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from hunter import catalog
from hunter.clouds.gce import mark
from hunter.clouds.google import reporter
from hunter.config.schema import IdleConfig
from hunter.model import HUNT_LABEL, Mark, Offering, labels_for
from hunter.support.clock import Clock
from tests.benchmarks.tables import table, verdicts
from tests.bot import strict
from tests.credentials import write_key
from tests.simulated.compute import ComputeCloud, Delay, Settings
from tests.simulated.network import Network, serve
from tests.torture.crashes import Scene

_LIMITS = "writes_per_second = 100\nreads_per_second = 400\nmax_in_flight = 256\n"
# `python -m bot`, but for its pace: at Slack's own limits the last card would wait for half an hour.
_BOT = """
from functools import partial
from bot.delivery import writer
from bot.running.main import main
writer.Pace = partial(writer.Pace, posts_per_second=100, edits_per_second=100)
main()
"""
_PATIENCE_S = 600
_TEAM = "laptop-"
_FLAT = 1.25  # CPU per hunt in the larger crowd, against the smaller


@dataclass(frozen=True)
class Run:
    hunts: int
    slowest_ack_s: float
    peak_mb: float
    cpu_s: float
    cloud_calls: Counter
    slack_calls: int
    all_calls: int  # to the cloud, from the bot's start
    all_s: float


def plant_team(cloud, zones, machines, now):
    """Other journals' machines, marked and with the reporter, up for a day. One in ten is idle."""
    offering = Offering("gce", "", "", "g2-standard-4", "l4", 1)
    for n in range(machines):
        name, owner = f"{_TEAM}{n}", f"U{n % 100:06}"
        cloud.plant(zones[n % len(zones)], name, labels_for(f"laptop-{owner.lower()}", owner), now)
        machine = cloud.machine(name, now)
        items = mark.written(reporter.metadata(offering, IdleConfig(), None), machine.id, Mark(owner))
        machine.body["metadata"] = {"items": [{"key": key, "value": value} for key, value in items.items()]}
        cloud.backdate(name, 86400, now)
        if n % 10 == 0:
            cloud.set_use(name, now, gpu_percent=0, cpu_percent=1, since=0)


async def measure(folder, hunts, team=None):
    zones, clock = list(catalog.zones_offering("l4")), Clock()
    settings = Settings(Delay(0.5, 0.45), Delay(2, 0.25), Delay(1.5, 0.3), driver_s=0, gpu_quota=10 * hunts)
    settings.other_quota = dict.fromkeys(("CPUS", "SSD_TOTAL_GB", "IN_USE_ADDRESSES"), 1e9)
    cloud = ComputeCloud(0, settings, zones=zones, gpus=["l4"])
    for zone in zones[::4]:
        cloud.set_stock(zone, 10 * hunts, clock.now())
    plant_team(cloud, zones, team or 0, clock.now())
    network = Network(cloud, clock, latency_s=0.01)
    async with asyncio.timeout(_PATIENCE_S), serve(network) as url, strict.serve() as slack:
        write_key(folder / "key.json", url)
        (folder / "config.toml").write_text(
            f'[gce]\nproject = "acme-ml"\nendpoint = "{url}"\nmonitoring_endpoint = "{url}"\n'
            f'[limits]\n{_LIMITS}[slack]\napi_url = "{slack.api_url}"\n'
        )
        scene = Scene(folder, cloud, network, slack)
        all_calls = network.watch()
        async with scene.python("-c", _BOT) as bot:
            await slack.socket.connected()
            await _rush(scene, ["U0FIRST"])  # so that what is paid once does not flatter the larger crowd
            run = await _watch(scene, bot.pid, hunts, all_calls, lists=team is not None)
            bot.terminate()
            await bot.communicate()
        _check(scene, hunts + 1, team or 0)
    return run


async def _watch(scene, pid, hunts, all_calls, lists):
    cloud_calls, slack_calls = scene.network.watch(), len(scene.slack.api.calls)
    cpu_s = _cpu_s(pid)
    user_ids = [f"U{n:06}" for n in range(hunts)]
    acks = await _rush(scene, user_ids)
    if lists:
        acks += await asyncio.gather(*(_list(strict.User(scene.slack, each)) for each in user_ids))
    return Run(
        hunts=hunts,
        slowest_ack_s=max(ack.latency_s for ack in acks),
        peak_mb=_peak_mb(pid),
        cpu_s=_cpu_s(pid) - cpu_s,
        cloud_calls=Counter(seen.kind for seen in cloud_calls),
        slack_calls=len(scene.slack.api.calls) - slack_calls,
        all_calls=len(all_calls),
        all_s=time.time() - all_calls[0].at,
    )


async def _list(user):
    ack = await user.type("/gpu list", user.dm)
    await user.sees("l4-", since=ack.mark, private=True, timeout_s=_PATIENCE_S)
    return ack


async def _rush(scene, user_ids):
    """Returns the acks, once every hunt has won, its owner has been told and every duplicate is gone."""
    users, wanted = [strict.User(scene.slack, each) for each in user_ids], len(user_ids) + _won(scene)
    acks = await asyncio.gather(*(user.type("/gpu l4", user.dm) for user in users))
    while _won(scene) < wanted or _count(scene, "cards WHERE NOT end_told"):
        await asyncio.sleep(0.5)
    while scene.journal("state NOT IN ('kept', 'gone')"):
        await asyncio.sleep(0.5)
    return acks


def _won(scene):
    return _count(scene, "hunts WHERE state = 'won'")


def _count(scene, rows):
    with closing(sqlite3.connect(scene.folder / "hunter.db", timeout=30)) as db:
        return db.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]


def _check(scene, hunts, team):
    alive = scene.cloud.alive(scene.clock.now() + 3600)
    assert sorted(machine.name for machine in alive) == scene.journal("state = 'kept'"), "the cloud differs"
    alive = [machine for machine in alive if not machine.name.startswith(_TEAM)]
    assert _count(scene, "resources WHERE team") == team, "not each team machine once"
    assert len(alive) == len({machine.labels[HUNT_LABEL] for machine in alive}) == hunts, "not one for each"
    assert scene.slack.workspace.complaints == []
    assert "Traceback" not in (scene.folder / "log").read_text()


def _cpu_s(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _peak_mb(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


def report(runs):
    columns = ["Hunts at once", "Slowest ack", "Peak memory", "CPU per hunt", "CPU per create"]
    columns += ["Creates per hunt", "Cloud calls per hunt", "Slack calls per hunt"]
    rows = [
        (
            f"{run.hunts:,}",
            f"{run.slowest_ack_s:.2f} s",
            f"{run.peak_mb:.0f} MB",
            *(f"{1000 * run.cpu_s / n:.1f} ms" for n in (run.hunts, run.cloud_calls["create"])),
            *(f"{n / run.hunts:.2f}" for n in (run.cloud_calls["create"], run.cloud_calls.total())),
            f"{run.slack_calls / run.hunts:.2f}",
        )
        for run in runs
    ]
    ack_s, peak_mb = max(run.slowest_ack_s for run in runs), max(run.peak_mb for run in runs)
    growth = (runs[-1].cpu_s / runs[-1].hunts) / (runs[0].cpu_s / runs[0].hunts)
    targets = [
        ("Slowest ack under 1 s", f"{ack_s:.2f} s", ack_s < 1),
        ("Memory under 400 MB", f"{peak_mb:.0f} MB", peak_mb < 400),
        (f"CPU per hunt flat: at most {_FLAT}x", f"{growth:.2f}x", growth <= _FLAT),
    ]
    return f"{table(columns, rows)}\n\n{table(['Target', 'Simulated', 'Result'], verdicts(targets))}"


def team_report(alone, beside, team):
    per_minute = [60 * run.all_calls / run.all_s for run in (alone, beside)]
    rows = [
        (
            f"{machines:,}",
            f"{run.slowest_ack_s:.2f} s",
            f"{run.all_calls:,}",
            f"{rate:,.0f}",
            f"{run.peak_mb:.0f} MB",
        )
        for machines, run, rate in zip((0, team), (alone, beside), per_minute, strict=True)
    ]
    growth = {
        "Cloud calls": beside.all_calls / alone.all_calls,
        "Cloud calls a minute": per_minute[1] / per_minute[0],
        "Slowest ack": beside.slowest_ack_s / alone.slowest_ack_s,
    }
    targets = [(f"{what}: at most 2x", f"{times:.2f}x", times <= 2) for what, times in growth.items()]
    columns = ["Team machines", "Slowest ack", "Cloud calls", "Cloud calls a minute", "Peak memory"]
    return f"{table(columns, rows)}\n\n{table(['Target', 'Simulated', 'Result'], verdicts(targets))}"


def _run(hunts, team=None):
    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(measure(Path(folder), hunts, team))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hunts", type=int, nargs=2, default=[100, 1000], help="the two crowds (100 1000)")
    parser.add_argument("--team", type=int, default=500, help="how many team machines (500)")
    parser.add_argument("--only-team", action="store_true", help="leave out the first two runs")
    args = parser.parse_args()
    crowds = sorted(args.hunts)
    if crowds[0] < 1 or args.team < 1:
        parser.error("--hunts and --team must be 1 or more")
    if not args.only_team:
        print(report([_run(hunts) for hunts in crowds]), end="\n\n")
    print(team_report(_run(crowds[0], 0), _run(crowds[0], args.team), args.team))


if __name__ == "__main__":
    main()
