"""Installs into an empty home folder through a real sshd: `python -m tests.via.install [PYTHON]`.

It needs a package index, so it is no part of `make test`. PYTHON is the sender's, which may have a wheel.
"""

import os
import shlex
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.via import route
from tests.cli.project import Project, script
from tests.jobs import sshd
from tests.via.shell import kill_all

_LINE = "run l4 us-central1-a --via lab --workdir src --fetch result --output got --rm -- ./job"


def main(python=sys.executable):
    with tempfile.TemporaryDirectory() as temporary:
        here, lab, worker = (Path(temporary, name) for name in ("here", "lab", "worker"))
        (here / "src").mkdir(parents=True)
        script(here / "src/job", "echo 42 > result")
        with Project(here).serving() as project, sshd.serving(lab) as host, sshd.serving(worker) as workers:
            route(project, host, workers)
            script(lab / "bin/git", "exit 127")
            for_pip = [f"{name}={value}" for name, value in os.environ.items() if name.startswith("PIP_")]
            with (lab / ".bashrc").open("a") as file:
                file.write(f" {shlex.join(for_pip)}")
            try:
                for is_first in (True, False):
                    began = time.monotonic()
                    child = project.spawn(python, "-m", "hunter", *_LINE.split())
                    _, said = child.communicate(timeout=900)
                    assert child.returncode == 0 and ("Installing" in said) == is_first, said
                    assert (here / "got/result").read_text() == "42\n" and not project.alive()
                    what = "Installed and ran a job" if is_first else "Ran another"
                    print(f"{what} in {time.monotonic() - began:.0f} s")
                print(*(path.name for path in lab.glob(".local/state/gpu-hunter/via/versions/*")))
            finally:
                kill_all(lab)


if __name__ == "__main__":
    main(*sys.argv[1:])
