import logging
import os
import pty
import shlex
import sys

import pytest
import structlog

from hunter.cli.app import invoke
from tests.cli.project import Project, Result


@pytest.fixture
def project(tmp_path):
    with Project(tmp_path).serving() as serving:
        yield serving


@pytest.fixture
def own_logs():
    """A command configures logging for its whole process."""
    handlers, logs = logging.root.handlers[:], structlog.get_config()
    yield
    logging.root.handlers[:] = handlers
    structlog.configure(**logs)


@pytest.fixture
def hunter(project, monkeypatch, capsys, own_logs):
    """Runs a command line in this process, in the project's folder."""
    monkeypatch.chdir(project.folder)

    def run(line):
        for name, value in project.env.items():
            monkeypatch.setenv(name, value)
        return Result(invoke(shlex.split(line)), *capsys.readouterr())

    return run


@pytest.fixture
def answered(hunter, monkeypatch):
    """Runs a command line on a terminal, with the answer to its question typed ahead."""

    def run(line, answer):
        ours, theirs = pty.openpty()
        with (
            os.fdopen(theirs) as keys,
            os.fdopen(os.dup(theirs), "w") as screen,
            monkeypatch.context() as patch,
        ):
            os.write(ours, f"{answer}\n".encode())
            patch.setattr(sys, "stdin", keys)
            patch.setattr(sys, "stderr", screen)
            result = hunter(line)
            print("END", file=screen, flush=True)
            while "END" not in result.err:
                result.err += os.read(ours, 65536).decode()
        os.close(ours)
        return result

    return run
