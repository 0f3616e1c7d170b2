"""Runs the examples of docs/guides against the simulated clouds.

To be quick, the hunter runs in this process, and every machine is one home folder behind a stand-in for ssh.
"""

import os
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from hunter.cli.app import invoke
from hunter.config.loading import state_folder
from hunter.demo.compute import ComputeCloud
from hunter.demo.compute.state import Delay, Settings, State
from hunter.demo.tpu import TpuCloud
from hunter.journal import FileLocks, processes
from tests.bot.conftest import office  # noqa: F401
from tests.cli.conftest import own_logs, project  # noqa: F401
from tests.cli.project import script, until
from tests.recipes import guide
from tests.via.shell import lab_of
from tests.world import SINGAPORE, virtual_time

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a machine runs Linux")
# ruff: noqa: F811

GUIDES = guide.ROOT / "docs/guides"
_CONDA = 'conda() { [ "$1" != activate ] || export CONDA_DEFAULT_ENV=$2; }'
_ON_THE_MACHINE = {  # stand-ins for what would reach the network, or need a GPU
    "python3": f"""case "$*" in
        "-m pip install "*) ;;
        "-m uv sync") mkdir -p .venv/bin; : > .venv/bin/activate;;
        *) exec {sys.executable} "$@";; esac""",
    "python": 'exec python3 "$@"',
    "torchrun": '[ "$PET_NNODES $PET_NODE_RANK" = "2 $HUNTER_INDEX" ] && exec python3 "$@"',
    "gcloud": 'mkdir -p "$5"; : > "$5/train.csv"',
    "curl": 'cp ~/bin/miniforge "$3"',
    "miniforge": f"mkdir -p $4/etc/profile.d; echo {shlex.quote(_CONDA)} > $4/etc/profile.d/conda.sh",
}


def hurry_the_demo():
    """Its clouds take seconds, so that a person can watch the race."""
    quick = Delay(0.02)
    compute = ComputeCloud(State(1, Settings(stockout=quick, success=quick, delete=quick)))
    tpu = TpuCloud.demo(1)
    tpu.boot_s = tpu.change_s = (0, 0)
    folder = state_folder() / "demo"
    folder.mkdir(parents=True)
    (folder / "compute.json").write_text(compute.dump())
    (folder / "tpu.json").write_text(tpu.dump())


@pytest.fixture
def follow(project, monkeypatch, capsys, own_logs):
    """Types a guide's commands in turn, in a folder that has its files."""
    folder = project.folder / "model"
    folder.mkdir()
    (project.folder / ".ssh").mkdir()
    monkeypatch.chdir(folder)
    project.use_vast()
    monkeypatch.setattr(
        "hunter.clouds.vast.api._MARGIN", 0.01
    )  # or Vast.ai's gaps between calls take seconds
    config = str(project.folder / "config.toml")
    project.env |= {
        "HUNTER_CONFIG": config,
        "HUNTER_LOG": "warning",
        "BUILD_ID": "42",
        "HF_TOKEN": "hf_secret",
    }
    for name, value in (project.env | {"LOGNAME": "ann", "COLUMNS": "200"}).items():
        monkeypatch.setenv(name, value)
    hurry_the_demo()

    def type_in(command):
        # `hunter ssh` replaces its process, so it needs one of its own.
        if command.startswith("hunter ssh ") or not command.startswith("hunter "):
            return subprocess.check_output(["sh", "-c", f"gcloud() {{ :; }}; {command}"], text=True)
        line, _, target = os.path.expandvars(command.replace("~/", "$HOME/")).partition(" > ")
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stderr", sys.stdout)
            code = invoke(shlex.split(line)[1:])
        printed = capsys.readouterr().out
        assert code == 0, f"{command}\n{printed}"
        if target:
            Path(target).write_text(printed)
        return printed

    def run(name, before=lambda command: None):
        for file, text in guide.files(GUIDES / name).items():
            (folder / file).write_text(text)
        for step in guide.steps(GUIDES / name):
            before(step.command)
            step.check(type_in(step.command))

    with lab_of(project):
        for name, text in _ON_THE_MACHINE.items():
            script(project.folder / "worker/bin" / name, text)
        yield run


def hold_python_until(project, condition, first=":"):
    text = f"{first}; until {condition}; do sleep 0.02; done; {_ON_THE_MACHINE['python']}"
    script(project.folder / "worker/bin/python", text)


def test_overnight(project, follow):
    hold_python_until(project, "[ -e ~/night ]")  # or the job could end before --async has answered

    def sleep_until_morning(command):
        if command == "hunter attach 1":
            (project.folder / "worker/night").touch()
            until(lambda: not processes.is_driven(FileLocks(project.folder / "hunter.db"), 1))

    follow("overnight.md", before=sleep_until_morning)
    assert project.alive() == []


def test_a_sweep(project, follow):
    # Or one machine could do every item before the other is won.
    hold_python_until(project, '[ "$(sort -u ~/began | wc -l)" -gt 1 ]', first="echo $HUNTER_NAME >> ~/began")
    follow("sweep.md")
    assert project.alive() == []


@pytest.mark.parametrize("name", ["environments.md", "nodes.md", "ci.md"])
def test_a_job_leaves_no_machine(name, project, follow):
    follow(name)
    assert project.alive() == []


def test_a_first_gpu(project, follow):
    project.stock("asia-southeast1-b")
    follow("first-gpu.md")
    assert project.alive() == []
    assert "acme-ml" in (project.folder / ".config/gpu-hunter/config.toml").read_text()


def test_a_development_machine(project, follow):
    def sell_out(command):
        if command.startswith("hunter move"):
            project.stock("us-central1-a", machines=0)
            project.stock("us-east4-a")

    gcloud = project.folder / "bin/gcloud"
    script(gcloud, f'case "$*" in *-L*8888*) exec touch ~/forwarded;; esac\n{gcloud.read_text()}')
    project.gce.settings.image = project.gce.settings.success
    follow("dev-machine.md", before=sell_out)
    assert len(project.alive()) == 2 and (project.folder / "forwarded").exists()
    assert "Host dev-1-" in (project.folder / ".ssh/hunter").read_text()


@virtual_time
async def test_a_team_in_slack(office, world):
    page = GUIDES / "team.md"
    world.set("caps", **tomllib.loads(guide.files(page)["config.toml"])["caps"])
    world.stock(SINGAPORE[1:2])
    hunt, refused = guide.steps(page)
    async with office.bot():
        await office.ann.type(hunt.command)
        hunt.check((await office.ann.sees("is yours")).text)
        refused.check((await office.ann.ask(refused.command)).text)
    assert len(office.names()) == 1


def test_the_readme_shows_what_the_overnight_guide_does():
    shown = guide.steps(guide.ROOT / "README.md")
    assert shown == guide.steps(GUIDES / "overnight.md")[-2:]
