"""`Host` blocks, by which OpenSSH and the tools built on it reach a machine by its name."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass

from hunter import clouds
from hunter.errors import HunterError
from hunter.jobs import login
from hunter.model import Resource

_AT_ONCE = 8
_WORD = re.compile(r"[\w.:@][\w.:@-]*", re.ASCII)  # nothing that OpenSSH would read as more than a name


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
    first, slots, tried = asyncio.Lock(), asyncio.Semaphore(_AT_ONCE), False

    async def user_on(machine: Resource) -> str:
        nonlocal tried
        async with first:
            if not tried:
                tried = True
                return await _user_on(machine, prompts)
        async with slots:
            return await _user_on(machine, prompts)

    async def host(machine: Resource) -> Host:
        name = machine.name
        settings = clouds.named(machine.offering.provider).ssh_settings(machine) if machine.ssh else {}
        if not settings.get("HostName"):
            return Host(name, {}, f"{name} has no address yet, and is left out.")
        if not all(_WORD.fullmatch(word) for word in (name, settings["HostName"], settings.get("User", "x"))):
            return Host(name, {}, f"{name} has an address that OpenSSH would misread, and is left out.")
        if "User" in settings or not log_in:
            return Host(name, settings)
        try:
            return Host(name, {"User": await user_on(machine)} | settings)
        except HunterError as error:
            fix = f"Once `hunter ssh {name}` works, run this again."
            return Host(
                name, settings, f"The block for {name} has no User, as logging in failed: {error} {fix}"
            )

    return await asyncio.gather(*map(host, machines))


async def _user_on(machine: Resource, prompts: bool) -> str:
    answer = await login.try_once(machine, ["id", "-un"], prompts=prompts)
    user = answer.output.strip().rpartition("\n")[2]  # after whatever making a key printed
    if answer.code != 0 or not _WORD.fullmatch(user):
        raise HunterError(answer.said[-300:] or "It does not answer.")
    return user
