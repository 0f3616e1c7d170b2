"""Logging in: waiting until a machine lets us in, and the command line that does it.

ssh exits 255 both when it cannot connect and when the remote command does. So the waiting is done with
`true`, which is safe to repeat, and the user's own command is sent once.
"""

import asyncio
import os
import re
import shlex
import shutil
import signal
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import lru_cache
from tempfile import TemporaryFile
from typing import IO

from hunter import clouds
from hunter.errors import HunterError, UsageError
from hunter.jobs.link import UnreachableError
from hunter.model import Resource, Status
from hunter.support.clock import Clock
from hunter.support.tasks import backoff
from hunter.support.units import format_duration

_SSH_FAILED = 255
_KEYS_ARRIVE_S = 300.0  # sshd can be up this long before the machine has installed our key
_LONGEST_TRY_S = 120.0  # gcloud itself waits a minute for a new key
_REFUSED = "Permission denied"
_SILENT = "It does not answer."
# The user's ssh config is for their own logins. Ours need a plain pipe, lend nothing, and leave nothing open.
PLAIN_PIPE = clouds.as_options(
    {
        "RequestTTY": "no",
        "ControlMaster": "no",
        "ClearAllForwardings": "yes",
        "ForwardAgent": "no",
        "ForwardX11": "no",
        "PermitLocalCommand": "no",
    }
)
OWN_LOGIN = [*PLAIN_PIPE, "-o", "ControlPath=none"]
_AT_ONCE = 8
_WORD = re.compile(r"[\w.:@][\w.:@-]*", re.ASCII)  # nothing that OpenSSH would read as more than a name


@dataclass(frozen=True, slots=True)
class Answer:
    """What came of one try."""

    code: int | None  # None if it ran out of time
    output: str
    said: str  # its stderr, on one line


def command_line(
    machine: Resource, words: Sequence[str] = (), *, prompts: bool = True, options: Sequence[str] = ()
) -> list[str]:
    """Runs `words` on the machine, each as one argument, or else opens a shell. `options` are OpenSSH's."""
    return _cloud(machine).login(
        machine, shlex.join(words) if words else None, prompts=prompts, options=options
    )


async def wait_until_open(
    look: Callable[[], Awaitable[Resource]],
    clock: Clock,
    timeout_s: float,
    on_wait: Callable[[str], None],
    *,
    prompts: bool = True,
) -> Resource:
    """The machine, once a login has worked. `on_wait` is told each new reason for waiting.

    `timeout_s` also cuts a try short, except that 0 allows one whole try.
    """
    give_up_at, pauses, told = clock.monotonic() + timeout_s, backoff(0.5, 10), None
    key_due_from: float | None = None
    while True:
        machine = await look()
        require_up(machine)
        if machine.status is Status.STARTING or not machine.ssh:
            obstacle = "It is still starting."
        else:
            left_s = give_up_at - clock.monotonic() if timeout_s else _LONGEST_TRY_S
            answer = await try_once(machine, ["true"], left_s, prompts=prompts)
            if answer.code == 0:
                return machine
            if _cloud(machine).asks_to_try_later(answer.said):
                key_due_from = clock.now()
            elif answer.code is not None:
                if _cloud(machine).knows_boot_time:
                    key_due_from = max(key_due_from or 0, machine.started_at or machine.created_at)
                elif key_due_from is None and _REFUSED in answer.said:
                    key_due_from = clock.now()  # it may have queued, or pulled its image, for a long time
                since = key_due_from or 0
                _raise_if_lasting(machine, answer, key_is_new=clock.now() - since < _KEYS_ARRIVE_S)
            obstacle = answer.said or told or _SILENT
        if (pause_s := min(next(pauses), give_up_at - clock.monotonic())) <= 0:
            raise HunterError(
                f"Could not log in to {machine.name} in {format_duration(timeout_s)}: {obstacle} "
                "`hunter doctor` checks the way in."
            )
        if obstacle != told:
            told = obstacle
            on_wait(obstacle)
        await asyncio.sleep(pause_s)


def require_up(machine: Resource) -> None:
    if machine.status in (Status.STOPPING, Status.STOPPED, Status.PREEMPTED):
        raise UsageError(
            f"{machine.name} is {machine.status}. Run `hunter start {machine.name}` to start it again."
        )


async def try_once(
    machine: Resource, words: Sequence[str], within_s: float = _LONGEST_TRY_S, *, prompts: bool
) -> Answer:
    """Run a short command that is safe to cut off."""
    argv = command_line(machine, words, prompts=prompts, options=OWN_LOGIN)
    if not shutil.which(argv[0]):
        raise HunterError(f"{argv[0]} is not on the PATH. {_cloud(machine).how_to_install(argv[0])}")
    async with _turns(asyncio.get_running_loop()) if argv[0] == "gcloud" else nullcontext():
        return await _run(argv, within_s, prompts=prompts)


@lru_cache(maxsize=1)
def _turns(loop: asyncio.AbstractEventLoop) -> asyncio.Semaphore:
    """Each gcloud is a whole Python program, and a supervisor has little memory."""
    return asyncio.Semaphore(_AT_ONCE)


async def _run(argv: Sequence[str], within_s: float, *, prompts: bool) -> Answer:
    # Files, as a pipe would stay open for as long as any child of the program lives.
    with TemporaryFile() as output, TemporaryFile() as errors:
        process = await asyncio.create_subprocess_exec(
            *argv,
            stdin=asyncio.subprocess.DEVNULL,  # the user's input is for their own command
            stdout=output,
            stderr=errors,
            start_new_session=not prompts,  # a prompt needs our terminal
        )
        code = None
        try:
            with suppress(TimeoutError):
                code = await asyncio.wait_for(process.wait(), min(within_s, _LONGEST_TRY_S))
        finally:
            if code is None:
                with suppress(ProcessLookupError):
                    (os.kill if prompts else os.killpg)(process.pid, signal.SIGTERM)
        return Answer(code, _text(output), " ".join(_text(errors).split()))


def _raise_if_lasting(machine: Resource, answer: Answer, *, key_is_new: bool) -> None:
    said = answer.said
    if "HOST IDENTIFICATION HAS CHANGED" in said:
        message = f"The host key of {machine.name} has changed, so nothing was sent to it."
        if machine.ssh[0] == "ssh":
            message += f" If you know why: ssh-keygen -R {clouds.host_key_alias(machine)}"
        raise HunterError(message)
    if answer.code != _SSH_FAILED or (_REFUSED in said and not key_is_new):
        message = f"Could not log in to {machine.name}: {said or f'exit code {answer.code}.'}"
        fix = _cloud(machine).login_fix(machine, said)
        raise HunterError(f"{message} Fix: {fix}" if fix else message)


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read(1 << 16).decode(errors="replace")


def _cloud(machine: Resource) -> clouds.Cloud:
    return clouds.named(machine.offering.provider)


@dataclass(frozen=True, slots=True)
class Host:
    name: str
    settings: dict[str, str]  # empty if it cannot be reached by name
    problem: str | None = None

    def lines(self) -> list[str]:
        return [f"Host {self.name}", *(f"  {key} {value}" for key, value in self.settings.items())]


async def hosts(machines: Sequence[Resource], *, log_in: bool, prompts: bool) -> list[Host]:
    """Where a cloud's own tool chooses the user, one login learns the name and installs the tool's key."""
    # A first login may make the key, or ask for its passphrase, so the others wait for it.
    first, tried = asyncio.Lock(), False

    async def user_on(machine: Resource) -> str:
        nonlocal tried
        async with first:
            if not tried:
                tried = True
                return await _user_on(machine, prompts)
        return await _user_on(machine, prompts)

    async def host(machine: Resource) -> Host:
        name = machine.name
        settings = _cloud(machine).ssh_settings(machine) if machine.ssh else {}
        if not settings.get("HostName"):
            return Host(name, {}, f"{name} has no address yet, and is left out.")
        if not all(_WORD.fullmatch(word) for word in (name, settings["HostName"], settings.get("User", "x"))):
            return Host(name, {}, f"{name} has an address that OpenSSH would misread, and is left out.")
        if "User" in settings or not log_in:
            return Host(name, settings)
        try:
            return Host(name, {"User": await user_on(machine)} | settings)
        except HunterError as error:
            problem = f"The block for {name} has no User, as logging in failed: {error}"
            return Host(name, settings, f"{problem} Once `hunter ssh {name}` works, run this again.")

    return await asyncio.gather(*map(host, machines))


async def for_pipe(machine: Resource, remote: str, *, saves_memory: bool = False) -> list[str]:
    """A login that asks nothing. With `saves_memory`, gcloud only installs its key, and ssh does the rest."""
    if not machine.ssh:
        raise UnreachableError("It has no address yet.")
    has_own_host_key = any(word.startswith("--worker") for word in machine.ssh)  # a pod's further hosts
    if not saves_memory or machine.ssh[0] != "gcloud" or has_own_host_key:
        return _cloud(machine).login(machine, remote, prompts=False, options=OWN_LOGIN)
    [host] = await hosts([machine], log_in=True, prompts=False)
    if host.problem:
        raise UnreachableError(host.problem)
    return plain_ssh(host.name, remote, OWN_LOGIN, host.settings)


def plain_ssh(destination: str, remote: str, options: Sequence[str], settings: dict[str, str]) -> list[str]:
    settings = settings | clouds.session_settings(remote) | {"ConnectTimeout": "15", "BatchMode": "yes"}
    return ["ssh", *options, *clouds.as_options(settings), "--", destination, remote]


async def _user_on(machine: Resource, prompts: bool) -> str:
    answer = await try_once(machine, ["id", "-un"], prompts=prompts)
    user = answer.output.strip().rpartition("\n")[2]  # after whatever making a key printed
    if answer.code != 0 or not _WORD.fullmatch(user):
        raise HunterError(answer.said[-300:] or _SILENT)
    return user
