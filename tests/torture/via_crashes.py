"""Kills each side of `run --via` at each commit in turn: `python -m tests.torture.via_crashes`.

The job's command fails, so a hand-over that was taken for a repeat would run it again. After each death
it must have run exactly once, its result must be home, and no machine may be left.
"""

import itertools
import signal
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.cli.project import Project, result_of, script, until
from tests.via.shell import lab_of, processes

_ROOT = Path(__file__).parents[2]
_LINE = (
    "run l4 us-central1-a --via lab --async --workdir src --fetch result --output got --rm --key k -- ./job"
)
# Who dies, and what the user does next. A laptop whose host's process has died tries again by itself.
SWEEPS = [
    ("laptop", "status"),
    ("laptop", "repeat"),
    ("host", "status"),
    ("both", "status"),
    ("both", "repeat"),
]
_HUNTER = """[ "$1" = hosted ] && mkdir {lab}/armed 2> /dev/null || exec {python} -m hunter "$@"
PYTHONPATH={root} {python} -m tests.torture.victim {nth} "$@"
code=$?
[ $code = 0 ] || {{ touch {lab}/died; {then}; }}
exit $code"""


def crash(folder, who, nth, how):
    """False if it had fewer commits."""
    with Project(folder).serving() as project, lab_of(project) as lab:
        (folder / "src").mkdir()
        script(folder / "src/job", f"echo ran >> {folder}/runs; echo 42 > result; exit 3")
        then = f"kill -9 $(cat {folder}/laptop.pid)" if who == "both" else ":"
        armed = 0 if who == "laptop" else nth
        script(
            lab / "bin/hunter",
            _HUNTER.format(lab=lab, python=sys.executable, root=_ROOT, nth=armed, then=then),
        )
        project.env["PYTHONPATH"] = str(_ROOT)
        victim = ("-m", "tests.torture.victim", str(nth * (who == "laptop")))
        laptop = project.spawn(sys.executable, *victim, *_LINE.split())
        (folder / "laptop.pid").write_text(str(laptop.pid))
        first = result_of(laptop)
        assert first.code in (0, -signal.SIGKILL), first.err
        until(lambda: not processes(lab))  # so that a run which has begun has also ended

        def hunter(line):
            return result_of(project.spawn_hunter(line))

        if (how == "repeat" and _is_unanswered(folder)) or not hunter("status --json").json["away"]:
            assert hunter(_LINE).code == 0
        [away] = hunter("status --json").json["away"]
        assert hunter(f"attach lab:{away['id']}").code == 3
        assert (folder / "runs").read_text() == "ran\n" and (folder / "got/result").read_text() == "42\n"
        assert not project.alive()
        return first.code != 0 or (lab / "died").exists()


def _is_unanswered(folder):
    with closing(sqlite3.connect(folder / "hunter.db")) as db:
        return bool(db.execute("SELECT 1 FROM remote_runs WHERE id IS NULL").fetchall())


def main():
    for who, how in (each for each in SWEEPS if each[0] in (sys.argv[1:] or each)):
        for nth in itertools.count(1):
            with tempfile.TemporaryDirectory() as folder:
                try:
                    if not crash(Path(folder), who, nth, how):
                        break
                except BaseException as error:
                    error.add_note(f"killed {who} at commit {nth}, then {how}")
                    raise
        print(f"killed {who} at each of {nth - 1} commits, then {how}: no violation", flush=True)


if __name__ == "__main__":
    main()
