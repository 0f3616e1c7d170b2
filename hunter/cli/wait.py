"""`hunter wait`: runs a command when this machine's GPUs come free."""

import math
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from hunter.errors import HunterError, UsageError
from hunter.local import job
from hunter.local.gpus import MinFree
from hunter.local.locks import Locks
from hunter.local.smi import SimulatedGpus, Smi
from hunter.local.waiter import Claim, Need, Progress, Row, Waiter
from hunter.support import webhook
from hunter.support.units import format_duration, parse_duration

# Everything from the command's name on is the command's, even without `--`.
context_settings = {"allow_interspersed_args": False}


def wait(
    command: Annotated[
        list[str], typer.Argument(metavar="CMD", help="The command, after --. No shell reads it.")
    ],
    gpus: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="GPUs to wait for: 1, or none with --pid alone.")
    ] = None,
    pid: Annotated[
        int | None, typer.Option(min=1, metavar="P", help="Also wait for this process to end.")
    ] = None,
    min_free: Annotated[
        str | None, typer.Option(metavar="20GB|70%", help="Share GPUs that have this much memory left.")
    ] = None,
    settle: Annotated[
        str | None, typer.Option(metavar="D", help="How long a GPU must stay free: 30s, or 2s with --demo.")
    ] = None,
    timeout: Annotated[
        str | None, typer.Option(metavar="D", help="Stop waiting after this long (exit 3).")
    ] = None,
    notify: Annotated[
        bool, typer.Option("--notify", help="Post to SLACK_WEBHOOK_URL when the job starts and ends.")
    ] = False,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Not read: wait needs no config.")
    ] = None,
    demo: Annotated[bool, typer.Option("--demo", help="Wait for four simulated GPUs.")] = False,
) -> None:
    """Run a command when this machine's GPUs come free. Returns its exit code."""
    if sys.platform != "linux":
        raise UsageError("`hunter wait` needs Linux. Run it on the machine that has the GPUs.")
    default_settle_s = 2 if demo else Need.settle_s
    need = Need(
        count=gpus or (0 if pid and min_free is None else 1),
        pid=pid,
        min_free=None if min_free is None else MinFree.parse(min_free),
        settle_s=default_settle_s if settle is None else parse_duration(settle),
        timeout_s=math.inf if timeout is None else parse_duration(timeout),
    )
    job.check(command)
    url = webhook.url_from_environment() if notify else None
    # Unwind, so that the terminal is restored and no nvidia-smi is left behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with ExitStack() as stack:
        # Only the program's name goes to Slack: its arguments may hold secrets.
        subject = f"{'[simulated GPUs] ' if demo else ''}{Path(command[0]).name} on {socket.gethostname()}"
        tell = stack.enter_context(_announcer(url, subject))
        waiter = _waiter(need, demo, stack)
        with _display() as show:
            claim = stack.enter_context(waiter.claim(show))
        code = _run(command, claim, tell)
    raise typer.Exit(code)


def _waiter(need: Need, demo: bool, stack: ExitStack) -> Waiter:
    if demo:
        _say("Demo: these GPUs are simulated. The command really runs.")
        return Waiter(need, SimulatedGpus().read, Locks(Path(stack.enter_context(TemporaryDirectory()))))
    return Waiter(need, Smi().read if need.count else lambda _: [], Locks())


def _run(command: list[str], claim: Claim, tell: Callable[[str], None]) -> int:
    indices = ",".join(str(gpu.index) for gpu in claim.gpus)
    where = f"with GPU{'s' if len(claim.gpus) > 1 else ''} {indices}" if indices else "with no GPU locked"
    _say(f"Starting {command[0]!r} {where}.")
    began = time.monotonic()
    try:
        code = job.run(command, claim, started=lambda: tell(f"started {where}."))
    except HunterError:
        tell("could not be started.")
        raise
    ending = f"ended with exit code {code} after {format_duration(time.monotonic() - began)}."
    _say(f"{command[0]!r} {ending}")
    tell(ending)
    return code


@contextmanager
def _announcer(url: str | None, subject: str) -> Iterator[Callable[[str], None]]:
    """Posts in order and in the background, so a slow Slack delays neither the job nor its signals."""
    with ThreadPoolExecutor(max_workers=1) as posts:

        def tell(news: str) -> None:
            if url:
                posts.submit(_post, url, f"{subject} {news}")

        yield tell


def _post(url: str, text: str) -> None:
    import asyncio

    try:
        asyncio.run(webhook.post(url, text))
    except webhook.WebhookError as error:
        _say(str(error))


@contextmanager
def _display() -> Iterator[Callable[[Progress], None]]:
    """Redraws in place on a terminal; in a log, writes only when a GPU's state changes."""
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    console = Console(stderr=True)
    if console.is_interactive:
        with Live(console=console, auto_refresh=False) as live:
            yield lambda progress: live.update(Text(_describe(progress)), refresh=True)
            live.transient = True  # the last frame stays only to explain a wait that failed
        return
    shown: object = None

    def show(progress: Progress) -> None:
        nonlocal shown
        states = [row.obstacle and row.obstacle.reason for row in progress.rows]
        if shown != (latest := (progress.waiting_for, progress.problem, states)):
            shown = latest
            _say(_describe(progress))

    yield show


def _describe(progress: Progress) -> str:
    lines = [f"GPU {row.gpu.index}  {row.gpu.name}  {_state(row)}" for row in progress.rows]
    if progress.problem:
        lines.append(f"{progress.problem} No GPU counts as free until it answers.")
    return "\n  ".join([f"Waiting for {progress.waiting_for}.", *lines])


def _state(row: Row) -> str:
    if row.obstacle:
        return f"{row.obstacle.reason}: {row.obstacle.detail}"
    return f"free, {format_duration(math.ceil(row.settles_in_s))} to go" if row.settles_in_s > 0 else "free"


def _say(text: str) -> None:
    with suppress(OSError):  # a closed terminal must not cost the job's exit code or its last message
        typer.echo(text, err=True)
