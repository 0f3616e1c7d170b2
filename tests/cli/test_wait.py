"""`hunter wait` as a process, with a stand-in nvidia-smi."""

import asyncio
import os
import signal
import subprocess
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from hunter.local.locks import Locks
from tests.local.stand_in import BUSY, StandInSmi, until

APP = """
import fcntl, os, signal, sys, termios, typer
from hunter.cli.wait import context_settings, wait
from hunter.errors import HunterError
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background test run inherits it as ignored
if os.isatty(0):
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
app = typer.Typer()
app.command(context_settings=context_settings)(wait)
try:
    app()
except HunterError as error:
    print(error, file=sys.stderr)
    sys.exit(error.exit_code)
"""
# Signals are taken lowest first, so a repeated SIGINT would be printed before SIGUSR1.
LISTENER = """
import signal
heard = {signal.SIGINT, signal.SIGUSR1, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, heard)
print("listening", flush=True)
while (number := signal.sigwait(heard)) != signal.SIGTERM:
    print(number.name, flush=True)
"""


class Run:
    def __init__(self, argv, log, env, terminal):
        self._log = log
        self.keyboard, stdin = os.openpty() if terminal else os.pipe()[::-1]
        with log.with_suffix(".out").open("w") as out, log.with_suffix(".err").open("w") as err:
            self.process = subprocess.Popen(
                argv, stdin=stdin, stdout=out, stderr=err, env=env, start_new_session=True
            )
        os.close(stdin)

    out = property(lambda self: self._log.with_suffix(".out").read_text())
    err = property(lambda self: self._log.with_suffix(".err").read_text())

    def type(self, text):
        os.write(self.keyboard, text.encode())

    def code(self):
        code = self.process.wait(60)
        assert "Traceback" not in self.err
        return code


@pytest.fixture
def smi(tmp_path):
    return StandInSmi(tmp_path / "bin")


@pytest.fixture
def wait(tmp_path, smi):
    runs = []

    def start(options, *command, terminal=False, **environ):
        env = {"PATH": f"{smi.folder}:{os.environ['PATH']}", "HUNTER_LOCK_DIR": str(tmp_path), **environ}
        argv = [sys.executable, "-c", APP, "--settle", "0s", *options.split(), *command]
        runs.append(Run(argv, tmp_path / str(len(runs)), env, terminal))
        return runs[-1]

    yield start
    for run in runs:
        os.close(run.keyboard)
        run.process.terminate()
        run.code()


def test_runs_when_enough_gpus_come_free(wait, smi):
    smi.show(BUSY, {}, {"memory.used": "[N/A]"}, BUSY)
    script = 'echo $CUDA_VISIBLE_DEVICES $CUDA_DEVICE_ORDER "$@"; exit 7'
    run = wait("--gpus 2 --config missing.toml", "sh", "-c", script, "sh", "--gpus", "$HOME")
    until(lambda: "GPU 2  NVIDIA A100  unreadable" in run.err)
    smi.show(BUSY, {}, {"memory.used": "[N/A]"}, {})
    assert run.code() == 7
    assert run.out == "1,3 PCI_BUS_ID --gpus $HOME\n"


def test_the_job_keeps_its_gpu_when_the_waiter_is_killed(wait):
    first = wait("--", "sh", "-c", "exec 3>&- 4>&- 5>&- 6>&-; echo in; read line")
    until(lambda: first.out)
    first.process.kill()
    first.code()
    second = wait("--", "sh", "-c", "kill -KILL $$")
    until(lambda: "locked" in second.err)
    first.type("\n")
    assert second.code() == 128 + signal.SIGKILL


@pytest.mark.parametrize("terminal", [True, False])
def test_each_signal_reaches_the_job_once(wait, terminal):
    run = wait("--", sys.executable, "-S", "-c", LISTENER, terminal=terminal)
    until(lambda: run.out)
    # With the waiter held back, a second copy cannot merge with the first and go unseen.
    run.process.send_signal(signal.SIGSTOP)
    if terminal:
        run.type("\x03")
        until(lambda: "SIGINT" in run.out)
    else:
        os.killpg(run.process.pid, signal.SIGINT)
    run.process.send_signal(signal.SIGCONT)
    run.process.send_signal(signal.SIGUSR1)
    until(lambda: "SIGUSR1" in run.out)
    run.process.send_signal(signal.SIGINT)
    until(lambda: run.out.endswith("SIGINT\n"))
    run.process.terminate()
    assert run.code() == 0
    assert run.out.split() == ["listening", "SIGINT", "SIGUSR1", "SIGINT"]


def test_an_interactive_shell_holds_gpus(wait, tmp_path):
    run = wait("--", "sh", "-i", terminal=True)
    run.type("echo on $CUDA_VISIBLE_DEVICES\n")
    until(lambda: "on 0" in run.out)
    assert Locks(tmp_path).why_not_free("GPU-0a")
    run.type("exit 5\n")
    assert run.code() == 5
    assert not Locks(tmp_path).why_not_free("GPU-0a")


def test_a_pid_alone_needs_no_gpu(wait, smi):
    smi.fault("exit 9")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        run = wait(f"--pid {other.pid} --", "sh", "-c", "echo ${CUDA_VISIBLE_DEVICES-unset}")
        until(lambda: f"process {other.pid} to end" in run.err)
        assert not run.out
        other.kill()
        assert (run.code(), run.out) == (0, "unset\n")


def test_a_signal_ends_the_wait(wait, smi):
    smi.show(BUSY)
    run = wait("-- echo started")
    until(lambda: run.err)
    run.process.terminate()
    assert (run.code(), run.out) == (143, "")


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ("-- no-such-program", 2, "no-such-program"),
        ("--notify -- echo started", 2, "SLACK_WEBHOOK_URL"),
        ("--timeout 0.1s -- echo started", 3, "Gave up"),
    ],
)
def test_ends_without_running_the_command(wait, smi, options, code, message):
    smi.show(BUSY)
    run = wait(options)
    assert (run.code(), run.out) == (code, "")
    assert message in run.err


async def test_posts_start_and_end_and_outlives_a_refusal(wait):
    posted = []

    async def handle(request):
        posted.append((await request.json())["text"])
        return web.Response(status=500)

    app = web.Application()
    app.router.add_post("/hush", handle)
    async with TestServer(app) as slack:
        url = str(slack.make_url("/hush"))
        run = wait("--demo --notify --", "sh", "-c", "exit 4", "token", SLACK_WEBHOOK_URL=url)
        assert await asyncio.to_thread(run.code) == 4
    started, ended = posted
    assert started.startswith("[simulated GPUs] sh on ") and "started with GPU " in started
    assert "exit code 4" in ended
    assert "token" not in started + ended
    assert "simulated" in run.err and "HTTP 500" in run.err and "hush" not in run.err
