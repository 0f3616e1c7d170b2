"""Runs the shell blocks of docs/recipes.md. The "machines" are folders on this computer."""

import re
from contextlib import ExitStack
from pathlib import Path

from tests.cli.project import Project, result_of, script

PAGE = Path(__file__).parents[2] / "docs" / "recipes.md"
TRAIN = "import sys; print('trained', *sys.argv[1:]); open('model.pt', 'w').write('weights')"
EXPERIMENTS = ["--lr 0.1", "--lr 0.01 --glob *", "--lr 0.001"]


def prepare(project):
    folder = project.folder
    project.stock("us-central1-a")
    project.use_vast()
    project.env |= {"BUILD_ID": "42", "WORKERS": "2"}
    (folder / "machine").mkdir()
    for name in ("ssh", "gcloud"):  # the last word is what the remote shell is given
        script(folder / "bin" / name, f'for remote; do :; done; cd {folder}/machine && exec sh -c "$remote"')
    for place in (folder, folder / "machine"):
        (place / "train.py").write_text(TRAIN)
    (folder / "gpu-tests.sh").write_text("echo tested in $(basename $PWD); exit 7")
    (folder / "experiments.txt").write_text("\n".join(EXPERIMENTS) + "\n")


def test_the_three_recipes(tmp_path_factory):
    """Side by side, as each spends most of its time waiting."""
    blocks = re.findall(r"^```sh\n(.*?)^```", PAGE.read_text(), re.DOTALL | re.MULTILINE)
    with ExitStack() as stack:
        projects = [stack.enter_context(Project(tmp_path_factory.mktemp("recipe")).serving()) for _ in blocks]
        children = []
        for project, block in zip(projects, blocks, strict=True):
            prepare(project)
            children.append(project.spawn("sh", "-c", block))
        checks = (train_then_delete, ci_job, shared_list)
        for check, project, child in zip(checks, projects, children, strict=True):
            check(project, result_of(child))
            assert project.alive() == []


def train_then_delete(project, result):
    assert result.code == 0, result.err
    assert (project.folder / "model.pt").read_text() == "weights"
    assert re.search(r"^\[l4-\S+\] trained$", result.err, re.MULTILINE)


def ci_job(project, result):
    assert result.code == 7, result.err
    assert "tested in machine" in result.out and "Deleted ci-42-" in result.out


def shared_list(project, result):
    assert result.code == 0, result.err
    logs = [path.read_text() for path in sorted(project.folder.glob("results/*/log"))]
    assert logs == [f"trained {arguments}\n" for arguments in EXPERIMENTS]
    assert result.out.count("Won sweep-") == 2
