"""Commands and terminal rendering; no decisions. See docs/commands.md.

To add a command, write it with `runner.command` and list it in `app.GROUPS`. Import the service, the
config and rich inside functions or under TYPE_CHECKING, so that `--help` and `wait` start quickly.
"""

import gc
import io
import shlex
import shutil
import signal
import sys
from types import FrameType


class Interrupted(BaseException):
    """A signal ended the command."""

    def __init__(self, number: int) -> None:
        self.exit_code = 128 + number


def stop_signals() -> list[signal.Signals]:
    """Under nohup, a hang-up is not one."""
    hang_up = [] if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else [signal.SIGHUP]
    return [signal.SIGINT, signal.SIGTERM, *hang_up]


def main() -> None:
    gc.set_threshold(50_000)  # imports make many objects and little garbage
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    signals = stop_signals()
    for number in signals:
        signal.signal(number, _interrupt)
    # Held back until `invoke` is ready to answer them in the form that was asked for.
    signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    from hunter.cli.app import invoke

    try:
        sys.exit(invoke(sys.argv[1:], _program()))
    except Interrupted as interruption:
        sys.exit(interruption.exit_code)
    finally:
        for number in signals:
            signal.signal(number, signal.SIG_DFL)
        gc.freeze()  # all is closed, so the exit need not walk the SDK's objects


def _interrupt(number: int, _: FrameType | None) -> None:
    raise Interrupted(number)


def _program() -> str:
    """What to type to run this program again."""
    if shutil.which("hunter"):
        return "hunter"
    as_module = sys.argv[0].endswith("__main__.py")
    return shlex.join([sys.orig_argv[0], "-m", "hunter"] if as_module else sys.argv[:1])
