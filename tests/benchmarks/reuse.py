"""`exec` after an edit, and the start of 16 nodes, through a real OpenSSH server on loopback."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.benchmarks.tables import table, verdicts
from tests.cli.project import Project, result_of
from tests.jobs import sshd

_FILES, _NODES = 5000, 16
_NOW = "date +%s.%N"
# The hunter's own start-up is over by the time that this prints.
_STARTED = f"""
import asyncio, time
from hunter import Hunter

async def main():
    async with Hunter.open("config.toml") as hunter:
        await hunter.warm_up()
        began = time.time()
        [item] = await hunter.exec("dev", {_NOW.split()}, workdir="src")
    open("took", "w").write(str(float(item.log.read_text()) - began))

asyncio.run(main())
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["exec", "nodes"], help="exec or nodes")
    parser.add_argument("--rounds", type=int, default=7, help="edits, of which the median counts")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        (here := Path(temporary, "here")).mkdir()
        with Project(here).serving() as project, sshd.serving(Path(temporary, "machine")) as server:
            sshd.route(project, server)
            project.env["PYTHONPATH"] = str(Path(__file__).parents[2])
            rows = after_an_edit(project, server, args.rounds) if "exec" in args.parts else []
            rows += [spread_of_starts(project)] if "nodes" in args.parts else []
    print(table(["Measure", "Target", "Measured", "Result"], verdicts(rows)))


def after_an_edit(project, server, rounds):
    source = project.folder / "src"
    for number in range(_FILES):
        (folder := source / f"package{number % 50}").mkdir(parents=True, exist_ok=True)
        (folder / f"module{number}.py").write_text(os.urandom(2000).hex())
    for words in (["init", "-q"], ["add", "."]):
        subprocess.run(["git", *words], cwd=source, check=True)
    ssh = [shutil.which("ssh"), "-F", f"{server.folder}/ssh_config", "-o", "StrictHostKeyChecking=no", "-q"]
    _hunter(project, "run l4 us-central1-a --name dev")

    def by_hand():
        began, target = time.time(), f"127.0.0.1:{server.folder}/copy"
        subprocess.run(
            ["rsync", "-a", "--exclude=.git", "-e", " ".join(ssh), f"{source}/", target], check=True
        )
        return float(subprocess.check_output([*ssh, "127.0.0.1", _NOW])) - began

    def once_started():
        result = result_of(project.spawn(sys.executable, "-c", _STARTED))
        assert result.code == 0, result.err
        return float((project.folder / "took").read_text())

    def in_all():
        began = time.time()
        return float(_hunter(project, f"exec dev --workdir src -- {_NOW}").out) - began

    times = {way: [] for way in (by_hand, once_started, in_all)}
    for _ in range(1 + rounds):  # the first sends everything
        for way, taken in times.items():
            (source / "package0/module0.py").write_text(os.urandom(2000).hex())
            taken.append(way())
    hand_s, started_s, all_s = (median(taken[1:]) for taken in times.values())
    what = f"`exec` with one file changed among {_FILES:,}"
    return [
        (
            f"{what}, without the hunter's start-up, and `rsync` then `ssh`",
            "within 1.5x",
            f"{started_s:.2f} s, {hand_s:.2f} s ({started_s / hand_s:.2f}x)",
            started_s < 1.5 * hand_s,
        ),
        (f"{what}, in all", "under 3 s", f"{all_s:.2f} s", all_s < 3),
    ]


def spread_of_starts(project):
    project.gce.settings.gpu_quota = 64
    project.stock("us-central1-a", machines=1 + _NODES)
    _hunter(project, f"run l4 us-central1-a --nodes {_NODES} --output got --rm -- {_NOW}")
    times = [float((project.folder / f"got/{n + 1}/log").read_text()) for n in range(_NODES)]
    spread_s = max(times) - min(times)
    return (
        f"From the first of {_NODES} nodes' commands to the last",
        "under 1 s",
        f"{spread_s:.2f} s",
        spread_s < 1,
    )


def _hunter(project, line):
    result = result_of(project.spawn_hunter(line))
    assert result.code == 0, result.err
    return result


if __name__ == "__main__":
    main()
