"""Jobs from the command line and from Python, through a real OpenSSH server on loopback."""

import os
import signal
import sys
from pathlib import Path

import pytest

from hunter import Hunter
from tests.cli.conftest import answered, hunter, own_logs, project  # noqa: F401
from tests.cli.project import result_of, script, until
from tests.jobs import sshd
from tests.jobs.test_guest import is_alive
from tests.jobs.test_login import AWKWARD, pytestmark  # noqa: F401

RUN = "run l4 us-central1-a --workdir src"
GATE = 'until [ -e "$HOME/go" ]; do sleep 0.02; done'


@pytest.fixture
def home(project, tmp_path_factory):  # noqa: F811
    with sshd.serving(tmp_path_factory.mktemp("machine")) as server:
        sshd.route(project, server)
        project.env["PYTHONPATH"] = str(Path(__file__).parents[2])
        (project.folder / "src").mkdir()
        yield server.folder
        (server.folder / "go").touch()


@pytest.fixture
def at(project, hunter, home):  # noqa: F811
    """The project, with `at.hunter(line)` and `at.job(text)`, which writes src/job."""
    project.hunter, project.job = hunter, lambda text: script(project.folder / "src/job", text)
    return project


def test_send_set_up_run_fetch_and_delete(at):
    at.job(
        'mkdir out; printf "<%s>" "$@" > out/args\n'
        'echo "$TOKEN $FROM $HUNTER_ITEM $(cat set-up)" > out/env; cat\n'
        "ln -s /no/such out/etc; head -c 3000000 /dev/zero > big; echo training; echo é >&2; exit 255"
    )
    at.env["TOKEN"] = "hush 'hush'"
    words = [*RUN.split(), "--setup", 'echo "$TOKEN" | wc -c > set-up', "--env", "TOKEN", "--rm"]
    words += ["--fetch", "out/", "--fetch", "big", "--fetch", "none", "--", "./job", *AWKWARD]
    done, got = result_of(at.spawn(sys.executable, "-m", "hunter", *words)), at.folder / "hunter-1"
    assert (done.code, done.out, (got / "log").read_text()) == (255, "training\né\n", "training\né\n")
    assert (got / "out/args").read_text() == "".join(f"<{word}>" for word in AWKWARD)
    assert (got / "out/env").read_text() == "hush 'hush' profile 1 12\n"
    assert (got / "big").stat().st_size == 3000000 and not (got / "out/etc").is_symlink()
    assert "There is no none" in done.err and "leads nowhere: out/etc" in done.err
    stored = [path for path in at.folder.rglob("*") if path.is_file() and got not in path.parents]
    assert "hush" not in done.err and not [path for path in stored if b"hush" in path.read_bytes()]
    assert at.alive() == [] and not list(at.folder.rglob("*.tar.gz"))
    assert "ServerAliveInterval" in (at.folder / "logins").read_text()


def test_a_misspelt_path_costs_nothing_and_nothing_here_is_written_over(at):
    at.job("echo training; echo new > model.pt")
    for name in ("got/model.pt", "got/log", "got/paper"):
        (at.folder / name).parent.mkdir(exist_ok=True)
        (at.folder / name).write_text("mine")
    first = at.hunter(f"{RUN} --fetch modle.pt --output got --rm -- ./job")
    [machine] = at.now(at.gce.alive)
    assert (first.code, machine.status) == (125, "stopped")
    assert f"{machine.name} (us-central1-a, stopped)" in first.err and "wrote model.pt" in first.err
    assert at.hunter("attach 1 --fetch *.pt").code == 0 and at.alive() == []
    got = at.folder / "got"
    assert [(got / name).read_text() for name in ("model.pt", "log", "paper")] == [
        "new\n",
        "training\n",
        "mine",
    ]
    assert sorted((path.name, path.read_text()) for path in got.glob("earlier-*/*")) == [
        ("log", "mine"),
        ("model.pt", "mine"),
    ]


def test_binary_output_comes_through_unchanged(at):
    at.job(r"printf '\377\0a\r\n\303'")
    assert result_of(at.spawn("sh", "-c", f"{sys.executable} -m hunter {RUN} -- ./job > got")).code == 0
    assert (at.folder / "got").read_bytes() == b"\xff\0a\r\n\xc3"


def test_no_item_of_a_list_sees_anothers_results(at):
    at.use_vast()
    (at.folder / "src/out").mkdir()
    (at.folder / "src/out/sent").write_text("sent ")
    late = "(until [ -e ~/go ]; do sleep 0.01; touch out/late; done) &"
    at.job(
        f'[ "$1" = a ] && {{ {late} }}; sleep 0.05; echo "$1" >> out/sent; '
        'touch "out/$1"; echo "$1"; [ "$1" != b ]'
    )
    (at.folder / "runs").write_text("a\n\nb\nc\n")
    done = at.hunter("run l4 vast --workdir src --each runs --fetch out --output got --json -- ./job")
    items = done.json["hunts"][0]["job"]["items"]
    assert done.code == 1 and [(i["number"], i["exit_code"]) for i in items] == [(1, 0), (3, 1), (4, 0)]
    assert sorted(os.listdir(at.folder / "got/4/out")) == ["c", "sent"]  # noqa: PTH208
    assert (at.folder / "got/4/out/sent").read_text() == "sent c\n" and "got/3/log" in done.err
    assert (
        at.hunter("logs 1 3 --json").json["output"] == "b\n" and "Say which item" in at.hunter("logs 1").err
    )
    assert at.alive() == []


def test_results_behind_links_are_kept_apart_too(at, home):
    at.job('touch "out/$1" "data/got/$1"; mkdir "out/$1.d"; touch "out/$1.d/x"; chmod 500 "out/$1.d"')
    (at.folder / "runs").write_text("a\nb\n")
    setup = "mkdir -p ~/disk/out ~/disk/data/got; touch ~/disk/out/0; ln -s ~/disk/* ."
    assert at.hunter(f"{RUN} --each runs --setup '{setup}' --fetch out --fetch data/got -- ./job").code == 0
    got = at.folder / "hunter-1/2"
    assert sorted(path.name for path in [*got.glob("out/*"), *got.glob("data/got/*")]) == [
        "0",
        "b",
        "b",
        "b.d",
    ]


def test_a_repeat_runs_a_corrected_set_up_and_the_current_folder_is_sent(at, monkeypatch):
    at.job("grep right ~/version")
    (at.folder / "src/below").mkdir()
    (at.folder / "src/job").rename(at.folder / "src/below/job")
    monkeypatch.chdir(at.folder / "src/below")
    line = f"run l4 us-central1-a --config {at.folder}/config.toml --workdir .. --key k --setup"
    codes = [at.hunter(f"{line} 'echo {word} > ~/version' -- below/job").code for word in ("wrong", "right")]
    assert codes == [1, 0]


def test_a_job_outlives_its_connection_and_its_process(at, home):
    at.job(f"echo first; echo once >> ~/starts; {GATE}; echo second; exit 3")
    child = at.spawn_hunter(f"{RUN} -- ./job")
    assert child.stdout.readline() == "first\n"
    first = int((at.folder / "login.pid").read_text())
    os.kill(first, signal.SIGKILL)
    until(lambda: (at.folder / "login.pid").read_text() not in (f"{first}\n", ""))
    child.send_signal(signal.SIGINT)
    left = result_of(child)
    assert (left.code, left.out) == (130, "") and "attach 1" in left.err
    assert at.hunter("logs 1").out == "first\n"
    (home / "go").touch()
    done = at.hunter("attach 1")
    assert (done.code, done.out, (home / "starts").read_text()) == (3, "first\nsecond\n", "once\n")
    assert len(at.alive()) == 1


def test_a_cancel_ends_children_in_other_sessions_too(at, home):
    at.job(f"echo half > result; setsid sh -c 'echo $$ > ~/child; {GATE}' & {GATE}")
    assert at.hunter(f"{RUN} --fetch result --detach -- ./job").code == 0
    child = int(until(lambda: (home / "child").exists() and (home / "child").read_text()))
    assert is_alive(child)
    cancelled = at.hunter("cancel 1 --json")
    assert (cancelled.code, cancelled.json["hunts"][0]["job"]["items"][0]["state"]) == (0, "cancelled")
    assert "Won" not in cancelled.err
    assert not is_alive(child) and (at.folder / "hunter-1/result").read_text() == "half\n"
    assert at.hunter("attach 1").code == 130


def test_under_rm_a_signal_ends_the_job(at):
    at.job(f"echo began; {GATE}")
    child = at.spawn_hunter(f"{RUN} --rm -- ./job")
    assert child.stdout.readline() == "began\n"
    child.terminate()
    assert (result_of(child).code, at.alive()) == (143, [])


def test_the_hunters_own_failures_are_125(at):
    assert at.hunter("run l4 --fetch ../up -- true").code == 125
    assert at.hunter("run l4 --retries x -- true").code == 125
    assert at.hunter("run l4 --rm").code == 2 and at.alive() == []
    assert "--config config.toml -- python" in at.hunter("run l4 --rm --config config.toml").err
    plan = at.hunter("run l4 us-central1-a --idle-stop never --dry-run -- true")
    assert plan.code == 0 and "Nothing would stop the machine" in plan.out
    assert "off after 1h" in at.hunter("run l4 us-central1-a --dry-run -- true").out
    failed = at.hunter(f"{RUN} --rm --setup 'echo no-such-package; exit 1' -- true")
    assert (failed.code, failed.out, at.alive()) == (125, "", []) and "no-such-package" in failed.err


async def test_one_call_from_python(at, monkeypatch):
    for name, value in at.env.items():
        monkeypatch.setenv(name, value)
    async with Hunter.open() as opened:
        [item] = await opened.run(
            "l4 us-central1-a", ["sh", "-c", "echo 42 > answer"], fetch=["answer"], rm=True
        )
    assert (item.state, item.exit_code, (item.log.parent / "answer").read_text()) == ("done", 0, "42\n")
    assert at.alive() == []


def test_a_terminal_gets_the_table(at, home, answered):  # noqa: F811
    (at.folder / "runs").write_text("a\nb\n")
    line = f"run l4 us-central1-a --each runs -- sh -c 'echo loss=$0; [ $0 = b ] || {GATE}'"
    shown = answered(line, "", once_shown=("loss=a", (home / "go").touch)).err
    assert "MACHINE" in shown and "loss=a" in shown and "2 done" in shown
