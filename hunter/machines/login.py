"""Logging in: waiting until a machine lets us in, and the command line that does it.

ssh exits 255 both when it cannot connect and when the remote command does. So the waiting is done with
`true`, which is safe to repeat, and the user's own command is sent once.
"""

import asyncio
import re
import secrets
import shlex
import shutil
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from hunter.clock import Clock
from hunter.errors import HunterError, UsageError
from hunter.model import Resource, Status
from hunter.tasks import backoff
from hunter.units import format_duration

_SSH_FAILED = 255
_KEYS_ARRIVE_S = 300.0  # sshd can be up this long before the machine has installed our key
_INSTALL = {"ssh": "Install OpenSSH's client.", "gcloud": "Install the Google Cloud CLI."}


def command_line(machine: Resource, words: Sequence[str] = (), *, prompts: bool = True) -> list[str]:
    """Runs `words` on the machine, each as one argument. With none, it opens a shell."""
    program, *rest = machine.ssh
    remote = shlex.join(words)
    if program != "gcloud":
        # Clouds reuse addresses and proxy ports, so host keys are filed by machine.
        settings = [
            "StrictHostKeyChecking=accept-new",
            f"HostKeyAlias={_alias(machine)}",
            "ConnectTimeout=15",
        ]
        settings += [] if prompts else ["BatchMode=yes"]
        options = [word for setting in settings for word in ("-o", setting)]
        return [program, *options, *rest, *(["--", remote] if words else [])]
    if words and "tpu-vm" in rest:
        # gcloud itself sends a TPU's command again, up to ten times, if it ends with 255.
        marker = f'"${{TMPDIR:-/tmp}}/hunter-{secrets.token_hex(8)}"'
        remote = f"mkdir {marker} || exit {_SSH_FAILED}; {remote}"
    return [program, *rest, *([] if prompts else ["--quiet"]), *(["--", "-T", remote] if words else [])]


async def wait_until_open(
    look: Callable[[], Awaitable[Resource]],
    clock: Clock,
    timeout_s: float,
    on_wait: Callable[[str], None],
    *,
    prompts: bool = True,
) -> Resource:
    """The machine, once a login has worked. `on_wait` is told each new reason for waiting."""
    give_up_at, pauses, told = clock.monotonic() + timeout_s, backoff(0.5, 10), None
    while True:
        machine = await look()
        if (obstacle := await _obstacle(machine, clock, prompts)) is None:
            return machine
        if clock.monotonic() >= give_up_at:
            raise HunterError(
                f"Could not log in to {machine.name} in {format_duration(timeout_s)}: {obstacle} "
                "`hunter doctor` checks the way in."
            )
        if obstacle != told:
            on_wait(told := obstacle)
        await asyncio.sleep(min(next(pauses), give_up_at - clock.monotonic()))


def require_up(machine: Resource) -> None:
    if machine.status in (Status.STOPPING, Status.STOPPED, Status.PREEMPTED):
        raise UsageError(f"{machine.name} is {machine.status}. `hunter start {machine.name}` hunts it back.")


async def _obstacle(machine: Resource, clock: Clock, prompts: bool) -> str | None:
    """What stands in the way and may pass. Raises for what will not."""
    require_up(machine)
    if machine.status is Status.STARTING or not machine.ssh:
        return "It is still starting."
    code, said = await _try(command_line(machine, ["true"], prompts=prompts))
    if code == 0:
        return None
    if "HOST IDENTIFICATION HAS CHANGED" in said:
        forget = "" if machine.ssh[0] == "gcloud" else f" If you know why: ssh-keygen -R {_alias(machine)}"
        raise HunterError(f"The host key of {machine.name} has changed, so nothing was sent to it.{forget}")
    young = clock.now() - (machine.started_at or machine.created_at) < _KEYS_ARRIVE_S
    if code != _SSH_FAILED or ("Permission denied" in said and not young):
        raise HunterError(f"Could not log in to {machine.name}: {said or f'exit code {code}.'}")
    return said or "It does not answer."


async def _try(argv: list[str]) -> tuple[int, str]:
    if not shutil.which(argv[0]):
        raise HunterError(f"{argv[0]} is not on the PATH. {_INSTALL.get(argv[0], '')}".strip())
    process = await asyncio.create_subprocess_exec(
        *argv,
        stdin=asyncio.subprocess.DEVNULL,  # the user's input is for their own command
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        _, said = await process.communicate()
    except asyncio.CancelledError:
        with suppress(ProcessLookupError):
            process.terminate()
        raise
    return await process.wait(), " ".join(said.decode(errors="replace").split())


def _alias(machine: Resource) -> str:
    return re.sub(r"[^a-z0-9.-]", "-", f"hunter.{machine.name}.{machine.cloud_id}".lower())
