"""Runs the shell blocks of docs/recipes.md. Every machine is a login to one OpenSSH server on loopback."""

import re
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.cli.project import Project, result_of
from tests.jobs import sshd
from tests.jobs.test_login import pytestmark  # noqa: F401

ROOT = Path(__file__).parents[2]
TRAIN = "import sys; print('trained', *sys.argv[1:]); open('model.pt', 'w').write('weights')"
EXPERIMENTS = ["--lr 0.1", "--lr 0.01 --glob *"]


def prepare(project, server):
    sshd.route(project, server)
    project.use_vast()
    project.env |= {"BUILD_ID": "42", "PYTHONPATH": str(ROOT)}
    (project.folder / "train.py").write_text(TRAIN)
    (project.folder / "gpu-tests.sh").write_text("echo tested in $(basename $PWD); exit 7")
    (project.folder / "experiments.txt").write_text("\n".join(EXPERIMENTS) + "\n")


def test_the_three_recipes(tmp_path_factory):
    """Side by side, as each spends most of its time waiting."""
    blocks = re.findall(
        r"^```sh\n(.*?)^```", (ROOT / "docs/recipes.md").read_text(), re.DOTALL | re.MULTILINE
    )
    with ExitStack() as stack:
        server = stack.enter_context(sshd.serving(tmp_path_factory.mktemp("machine")))
        (server.folder / "bin/python3").symlink_to(sys.executable)
        projects = [stack.enter_context(Project(tmp_path_factory.mktemp("recipe")).serving()) for _ in blocks]
        children = []
        for project, block in zip(projects, blocks, strict=True):
            prepare(project, server)
            children.append(project.spawn("sh", "-c", block))
        checks = (train_then_delete, ci_job, list_of_experiments)
        for check, project, child in zip(checks, projects, children, strict=True):
            check(project, result_of(child))
            assert project.alive() == []


def train_then_delete(project, result):
    assert (result.code, result.out) == (0, "trained\n"), result.err
    assert (project.folder / "results/model.pt").read_text() == "weights"


def ci_job(project, result):
    assert (result.code, result.out) == (7, "tested in work\n"), result.err


def list_of_experiments(project, result):
    assert result.code == 0, result.err
    logs = [path.read_text() for path in sorted(project.folder.glob("results/*/log"))]
    assert logs == [f"trained {arguments}\n" for arguments in EXPERIMENTS]
