"""The real command line on both sides, and the real scripts between them."""

import subprocess
import sys

import pytest

from tests.cli.conftest import hunter, own_logs, project  # noqa: F401
from tests.cli.project import script
from tests.via.shell import lab_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a host runs Linux")
# ruff: noqa: F811


@pytest.fixture
def lab(project):
    with lab_of(project) as home:
        yield home


def test_a_job_comes_home_and_its_secrets_reach_only_the_command(project, lab, hunter):
    folder = project.folder
    (folder / "src").mkdir()
    (folder / "got/out").mkdir(parents=True)
    (folder / "got/out/a.pt").write_text("older")
    (folder / "got/out/mine").write_text("mine")
    script(
        folder / "src/job",
        'echo "${#TOKEN} ${VAST_API_KEY:-none} $(env | grep -c PASSED)"; '
        "mkdir out; echo 42 > out/a.pt; exit 7",
    )
    script(lab / "bin/git", "exit 127")
    project.env |= {"TOKEN": "hub-secret", "VAST_API_KEY": "vast-secret"}
    project.set("presets", other={"metadata": {"A": "preset-secret"}})
    (folder / "boot.sh").write_text("echo script-secret")
    done = hunter(
        "run l4 us-central1-a --via lab --workdir src --env TOKEN --metadata B=meta-secret "
        "--startup-script boot.sh --fetch 'out/*.pt' --output got --rm -- ./job"
    )
    assert (done.code, done.out) == (7, "10 none 0\n"), done.err
    assert "attach lab:1" in done.err and not project.alive()
    assert [(folder / "got" / name).read_text() for name in ("log", "out/a.pt", "out/mine")] == [
        done.out,
        "42\n",
        "mine",
    ]
    assert [path.read_text() for path in folder.glob("got/earlier-*/out/a.pt")] == ["older"]
    assert not list(lab.glob(".local/state/gpu-hunter/via/results/*"))
    assert not list(lab.glob(".local/state/gpu-hunter/hunter.db.jobs/*"))
    places = [lab, folder / "worker", folder / "logins", *folder.glob("hunter.db*")]
    assert not subprocess.run(["grep", "-rl", "[a-z]-secret", *places], capture_output=True).stdout
    again = hunter("attach lab:1 --json")
    assert (again.code, again.json["hunts"][0]["via"]) == (7, "lab") and done.out in again.err
    assert hunter("status --json").json["away"] == []


@pytest.mark.parametrize(
    "python, said",
    [
        ("exit 1", "no Python 3.11 or newer"),
        ('[ "$1" = -c ] || { echo ensurepip is not available; exit 1; }', "apt install python3-venv"),
        (
            '[ "$2" != pip ] || exit 1; [ "$2" != venv ] || { mkdir -p $4/bin; cp $0 $4/bin/python; }',
            "pip config set",
        ),
    ],
    ids=["python", "venv", "network"],
)
def test_a_host_that_cannot_install_it_says_why(project, lab, hunter, python, said):
    script(lab / "bin/hunter", "echo another version")
    script(lab / "bin/python3", python)
    (lab / "env").write_text(f"type() {{ echo {lab}/bin/python3; }}")  # hides this computer's own
    ssh = project.folder / "bin/ssh"
    ssh.write_text(ssh.read_text().replace("env -i", f"env -i BASH_ENV={lab}/env"))
    done = hunter("run l4 us-central1-a --via lab -- true")
    assert done.code == 125 and said in done.err and not project.alive()
    assert hunter("status --json").json["away"] == []


def test_a_login_that_is_refused_fails_at_once(project, hunter):
    script(project.folder / "bin/ssh", "echo 'Permission denied (publickey).' >&2; exit 255")
    done = hunter("run l4 us-central1-a --via lab")
    assert done.code == 1 and "`ssh lab true` must work" in done.err


def test_a_hunt_is_followed_and_its_machine_listed(project, lab, hunter):
    won = hunter("run l4 us-central1-a --via lab")
    [name] = project.alive()
    assert won.code == 0 and f"delete {name}" in won.out and name in hunter("list").out


def test_the_demo_has_a_supervisor(hunter):
    done = hunter("run l4 us-central1 --via cloud --demo --json -- python train.py")
    [job] = done.json["hunts"]
    assert (done.code, job["via"], job["job"]["items"][0]["state"]) == (0, "cloud", "done")
    assert "delete NAME" in done.err and "--hunt" not in done.err
    assert "hunter-supervisor" in hunter("list --demo").out


def test_paths_that_overlap_or_are_corrected_come_home(project, lab, hunter):
    script(project.folder / "job", "mkdir -p out/deep; echo 1 > out/a; echo 2 > out/deep/b; echo 3 > out/c")
    run = "run l4 us-central1-a --via lab --output got --rm --fetch out/a --fetch typo"
    assert hunter(f"{run} -- sh {project.folder}/job").code == 125
    done = hunter("attach lab:1 --fetch out --fetch out/deep/b")
    assert done.code == 0 and not project.alive(), done.err
    assert [(project.folder / "got/out" / name).read_text() for name in ("a", "deep/b", "c")] == [
        "1\n",
        "2\n",
        "3\n",
    ]
    assert not list(lab.glob(".local/state/gpu-hunter/via/results/*"))
