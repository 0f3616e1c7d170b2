"""Runs the command on claimed GPUs, and stands in for it until it ends."""

import os
import shutil
import signal
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from hunter.errors import HunterError, UsageError
from hunter.local import gpus
from hunter.local.waiter import Claim

_KEYBOARD = {signal.SIGINT, signal.SIGQUIT}
_ENDING = _KEYBOARD | {signal.SIGTERM, signal.SIGHUP}
_FORWARDED = _ENDING | {signal.SIGUSR1, signal.SIGUSR2}
_SI_KERNEL = 0x80  # a signal's si_code when the terminal sent it, and not kill(2)


def check(command: Sequence[str]) -> None:
    """Refuses now what would otherwise fail after hours of waiting."""
    if not shutil.which(command[0]):
        raise UsageError(
            f"{command[0][:200]!r} is not a program that can be run. Check its name, the PATH and its "
            "permissions; for a line of shell, use `-- sh -c '...'`."
        )


def run(command: Sequence[str], claim: Claim, started: Callable[[], None]) -> int:
    """The job's exit code, or 128 + n if signal n ended it.

    Call it from the only thread. `started` must not block; threads that it starts leave signals to us.

    Each signal should reach the job once. On a terminal the job shares our process group, so that it can
    read the keyboard and Ctrl-Z works, and what the keyboard sends is not sent again. Elsewhere it has a
    group of its own, and hears signals only through us.
    """
    shares_group = _has_terminal()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if inherited as ignored, the exit code would be lost
    watched = {n for n in _FORWARDED if signal.getsignal(n) != signal.SIG_IGN} | {signal.SIGCHLD}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    try:
        pid = _spawn(command, claim, mask, shares_group)
        started()
        while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
            _forward(signal.sigwaitinfo(watched), pid, shares_group)
    finally:
        while signal.sigtimedwait(watched, 0):  # meant for the job; they must not replace its exit code
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


def _spawn(command: Sequence[str], claim: Claim, mask: Iterable[int], shares_group: bool) -> int:
    for descriptor in claim.descriptors:
        os.set_inheritable(descriptor, True)  # the job keeps its locks even if we are killed
    group: dict[str, Any] = {} if shares_group else {"setpgroup": 0}
    try:
        return os.posix_spawnp(
            command[0],
            list(command),
            {**os.environ, **gpus.exported(claim.gpus)},
            setsigmask=mask,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores these
            **group,
        )
    except OSError as error:
        raise HunterError(
            f"{command[0][:200]!r} could not be started: {error.strerror}. "
            "If it is a script, check its #! line."
        ) from None


def _forward(received: signal.struct_siginfo, pid: int, shares_group: bool) -> None:
    number = received.si_signo
    if number == signal.SIGCHLD or (number in _KEYBOARD and received.si_code == _SI_KERNEL):
        return
    # The user signals would kill workers that do not expect them, so only endings go to the whole group.
    whole_group = number in _ENDING and not shares_group
    with suppress(ProcessLookupError, PermissionError):
        os.kill(-pid if whole_group else pid, number)


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True
