"""Hunts and jobs in a real background process, and following them."""

import asyncio
import json
import os
import signal
import sqlite3
import sys
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from hunter import Hunter
from hunter.journal import FileLocks, processes
from tests.cli.conftest import hunter, own_logs, project  # noqa: F401
from tests.cli.project import result_of, until
from tests.jobs.test_ssh import GATE, RUN, at, home, pytestmark  # noqa: F401
from tests.simulated.network import Fault
from tests.via.shell import kill_all

SOLD_OUT = "us-east4-a"


@pytest.fixture
def here(at):  # noqa: F811
    """With `here.posts`, which a webhook got, and no background process left at the end."""
    at.posts = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            at.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    at.stock(SOLD_OUT, machines=0)
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        at.env["SLACK_WEBHOOK_URL"] = f"http://127.0.0.1:{server.server_port}/services/hush"
        yield at
        server.shutdown()
    kill_all(at.folder)


def is_driven(here):
    return processes.is_driven(FileLocks(here.folder / "hunter.db"), 1)


def is_followed(here):
    return FileLocks(here.folder / "hunter.db").is_held("followed-1")


def kill(here):
    with closing(sqlite3.connect(here.folder / "hunter.db")) as db:
        [(pid,)] = db.execute("SELECT pid FROM processes JOIN hunts ON process = processes.id")
    assert pid != os.getpid()
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
    until(lambda: not is_driven(here))


def files_with(here, secret):
    return [path for path in here.folder.rglob("*") if path.is_file() and secret in path.read_bytes()]


def test_a_hunt_whose_process_died_is_named_and_goes_on_only_with_its_secrets(here):
    line = f"run l4 {SOLD_OUT} --metadata token=hush-hush --key k --async --json"
    [first], [again] = (here.hunter(line).json["hunts"] for _ in range(2))
    assert (first["state"], first["background"], again["id"]) == ("hunting", True, 1)
    kill(here)
    assert here.hunter("cleanup").code == 0
    shown = here.hunter("status")
    assert "background process of hunt 1 has died" in shown.err and "attach 1" in shown.err
    assert "--metadata" in here.hunter("attach 1").err and not is_driven(here)
    here.stock(SOLD_OUT)
    done = here.hunter("attach 1 --metadata token=hush-hush --json")
    [name] = here.alive()
    assert (done.code, done.json["hunts"][0]["machines"][0]["name"]) == (0, name)
    assert "hush-hush" in str(here.now(here.gce.machine, name).body)
    until(lambda: not is_driven(here))
    assert not files_with(here, b"hush-hush") and "died" not in here.hunter("status").err


def test_a_closed_terminal_leaves_the_job_to_the_background_which_sends_word(here, home):  # noqa: F811
    here.job(f"echo began; {GATE}; echo $TOKEN | wc -c > size; echo ended; exit 3")
    here.env["TOKEN"] = "hush-hush"
    child = here.spawn_hunter(f"{RUN} --env TOKEN --fetch size --rm -- ./job")
    assert child.stdout.readline() == "began\n"
    child.send_signal(signal.SIGHUP)
    left = result_of(child)
    assert left.code == 129 and "goes on in the background" in left.err
    (home / "go").touch()
    until(lambda: not is_driven(here))
    [post] = here.posts
    assert "Job 1 " in post and "1 failed" in post and "hunter attach 1" in post
    assert ((here.folder / "hunter-1/size").read_text(), here.alive()) == ("10\n", [])
    late = here.hunter("attach 1")
    assert (late.code, late.out) == (3, "began\nended\n") and not files_with(here, b"hush-hush")


def test_detach_returns_at_the_first_start_and_a_follower_silences_the_word(here, home):  # noqa: F811
    here.job(f'echo "$1" >> ~/starts; [ $1 = a ] || exit 0; {GATE}')
    (here.folder / "runs").write_text("a\nb\n")
    assert here.hunter(f"{RUN} --each runs --detach -- ./job").code == 0 and is_driven(here)
    leaves, stays = here.spawn_hunter("attach 1"), here.spawn_hunter("attach 1")
    for follower in (leaves, stays):
        assert any("Won" in line for line in follower.stderr)
    leaves.send_signal(signal.SIGINT)
    assert result_of(leaves).code == 130 and is_driven(here)
    until(lambda: is_followed(here))  # the one that left may have held the lock
    (home / "go").touch()
    done = result_of(stays)
    assert done.code == 0 and "2 done" in done.err
    assert ((home / "starts").read_text(), here.alive(), here.posts) == ("a\nb\n", [], [])


def test_a_failed_set_up_is_shown_to_a_follower_without_its_secrets(here, home):  # noqa: F811
    here.env["TOKEN"] = "hush-hush"
    setup = f"{GATE}; echo no wheel for $TOKEN; exit 1"
    assert here.hunter(f"{RUN} --env TOKEN --rm --async --setup '{setup}' -- true").code == 0

    def go():
        until(lambda: is_followed(here))
        (home / "go").touch()

    threading.Thread(target=go).start()
    done = here.hunter("attach 1")
    assert done.code == 125 and "no wheel for [redacted]" in done.err
    assert not files_with(here, b"hush-hush") and here.alive() == []


def test_a_delete_outlasts_an_outage_and_holds_up_no_follower(here):
    here.set("limits", settle_timeout="1s")
    here.network.faults.append(Fault("delete", "refuse", 10_000))
    assert here.hunter(f"{RUN} --key k --rm --async -- true").code == 0
    until(lambda: not is_driven(here))
    assert here.hunter(f"{RUN} --key k --rm --async -- true").code == 0
    until(lambda: not is_driven(here))
    [name] = here.alive()
    assert "1 done" in here.posts[-1] and name in here.posts[-1]
    here.network.faults.clear()
    log = here.folder / "hunter.db.logs/1.log"
    until(lambda: "Nothing is left to try" in log.read_text())
    assert here.alive() == []


async def test_python_starts_a_run_for_another_computer_and_follows_it(here, monkeypatch):
    for name, value in here.env.items():
        monkeypatch.setenv(name, value)
    async with Hunter.open() as opened:
        request = opened.hunts.parse("l4 us-central1-a", opened.me)
        [hunt] = await opened.hunts.begin([request], opened.me, background=True)
        await opened.background.start(hunt.id, request, prefix="cloud:")
        await asyncio.to_thread(until, lambda: not is_driven(here))
        [machine] = (await opened.attach(hunt.id)).machines
        [post] = here.posts
        assert machine.name in post and post.endswith("hunter attach cloud:1")
        job_id = await opened.start("l4 us-central1-a", ["sh", "-c", "echo 42"], rm=True)
    async with Hunter.open() as opened:
        [item] = (await opened.attach(job_id)).items
    assert (item.state, item.log.read_text(), here.alive()) == ("done", "42\n", [machine.name])


def test_what_cannot_go_to_the_background_is_refused_in_the_terminal(here):
    assert "Drop one" in here.hunter(f"{RUN} --async --detach -- true").err
    here.env["SLACK_WEBHOOK_URL"] = "http://example.com/x"
    assert here.hunter("run l4 us-central1-a --async").code == 2
    assert here.hunter("status --json").json["hunts"] == []
    here.env["SLACK_WEBHOOK_URL"] = ""
    here.env["PYTHONHOME"] = str(here.folder)  # so that no Python can start
    failed = here.hunter("run l4 us-central1-a --async")
    assert failed.code == 1 and "ended at once" in failed.err and "attach 1" in failed.err


def test_the_log_is_bounded(here):
    text = (
        "import os, pathlib; from hunter.support.logs import LogFile\n"
        "log = LogFile(pathlib.Path('logs/1.log')); file = log.begin(); os.dup2(file.fileno(), 2)\n"
        "for n in range(100): os.write(2, b'x' * 100_000 + b'%d\\n' % n); log.trim()"
    )
    assert result_of(here.spawn(sys.executable, "-c", text)).code == 0
    logs = sorted(Path(here.folder / "logs").iterdir())
    assert sum(log.stat().st_size for log in logs) < 2_300_000 and logs[0].read_text().endswith("x99\n")
