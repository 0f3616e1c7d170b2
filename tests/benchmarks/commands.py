"""What everyday commands cost, each as a real process against a simulated cloud on loopback."""

import os
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.benchmarks.tables import table
from tests.cli.project import Project, result_of

_LINES = ["status", "list", "run l4 us --dry-run"]
_ROUNDS = 7


def main():
    with tempfile.TemporaryDirectory() as folder, Project(Path(folder)).serving() as project:
        project.env["PYTHONPATH"] = str(Path(__file__).parents[2])
        project.stock("us-central1-a")
        _measure(project, "run l4 us-central1-a")
        rounds = [[_measure(project, line) for line in _LINES] for _ in range(_ROUNDS)]
        waits = [_waits(project, hunt_id) for hunt_id in range(2, _ROUNDS + 2)]
    medians = [[median(part) for part in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True)]
    least_s, least_mb = medians[0]
    rows = [
        [f"`{line}`", f"{cpu_s:.2f} s ({cpu_s / least_s:.2f}x)", f"{mb:.0f} MB ({mb / least_mb:.2f}x)"]
        for line, (cpu_s, mb) in zip(_LINES, medians, strict=True)
    ]
    print(table(["Command", "CPU", "Peak memory"], rows))
    dry_s, async_s = (median(part) for part in zip(*waits, strict=True))
    row = [f"{dry_s:.2f} s", f"{async_s:.2f} s", f"{async_s - dry_s:.2f} s"]
    print(table(["`--dry-run` returns in", "`--async` returns in", "Longer by (target: under 1 s)"], [row]))


def _waits(project, hunt_id):
    seconds = []
    for option in ("--dry-run", "--async"):
        began = time.monotonic()
        assert result_of(project.spawn_hunter(f"run l4 us-central1-a {option}")).code == 0
        seconds.append(time.monotonic() - began)
    assert result_of(project.spawn_hunter(f"attach {hunt_id}")).code == 0
    project.stock("us-central1-a")
    assert result_of(project.spawn_hunter(f"delete --hunt {hunt_id} --yes")).code == 0
    return seconds


def _measure(project, line):
    with open(os.devnull, "w") as null:  # noqa: PTH123
        child = project.spawn_hunter(line, stdout=null, stderr=null)
    _, status, used = os.wait4(child.pid, 0)
    assert status == 0, line
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1000


if __name__ == "__main__":
    main()
