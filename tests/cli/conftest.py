import logging
import shlex

import pytest
import structlog

from hunter.cli.app import invoke
from tests.cli.project import Project, Result


@pytest.fixture
def project(tmp_path):
    with Project(tmp_path).serving() as serving:
        yield serving


@pytest.fixture
def hunter(project, monkeypatch, capsys):
    """Runs a command line in this process, in the project's folder."""
    monkeypatch.chdir(project.folder)
    handlers, logs = logging.root.handlers[:], structlog.get_config()

    def run(line):
        for name, value in project.env.items():
            monkeypatch.setenv(name, value)
        return Result(invoke(shlex.split(line)), *capsys.readouterr())

    yield run
    logging.root.handlers[:] = handlers
    structlog.configure(**logs)
