import logging
import os
import pty
import select
import shlex
import sys
import threading
import time

import pytest
import structlog

from hunter.cli.app import invoke
from tests.cli.project import PATIENCE_S, Project, Result

_END = "<the end>"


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
    """Runs a command line on a terminal, with the answer to its question typed ahead.

    `once_shown` is a text, and what to call when that appears.
    """

    def run(line, answer, once_shown=("", lambda: None)):
        ours, theirs = pty.openpty()
        shown, (awaited, then) = bytearray(), once_shown

        def read_until(text):
            deadline = time.monotonic() + PATIENCE_S
            while text.encode() not in shown and _END.encode() not in shown and time.monotonic() < deadline:
                if select.select([ours], [], [], 1)[0]:
                    shown.extend(os.read(ours, 65536))

        def watch():
            read_until(awaited)
            then()
            read_until(_END)

        with (
            os.fdopen(theirs) as keys,
            os.fdopen(os.dup(theirs), "w") as screen,
            monkeypatch.context() as patch,
        ):
            os.write(ours, f"{answer}\n".encode())
            patch.setattr(sys, "stdin", keys)
            patch.setattr(sys, "stderr", screen)
            # Read all along, as a slow run draws more frames than a terminal holds.
            (reader := threading.Thread(target=watch)).start()
            try:
                result = hunter(line)
            finally:
                print(_END, file=screen, flush=True)
                reader.join()
        os.close(ours)
        result.err += shown.decode()
        return result

    return run
