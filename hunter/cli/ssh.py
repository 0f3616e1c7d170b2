"""`ssh` and `ssh-config`."""

import os
import re
import shlex
import signal
from typing import Annotated

import typer

from hunter.cli import options
from hunter.cli.options import ConfigFile, Demo, Name
from hunter.cli.runner import Cli, command, execute
from hunter.errors import UsageError
from hunter.model import Resource, Status
from hunter.support.units import parse_duration

_HOST = r"(?:\[[\w:.%]+\]|[\w.*-]*)"
_FORWARD = re.compile(rf"(?:(?:{_HOST}:)?([0-9]{{1,5}})|/[^:]+):(?:{_HOST}:([0-9]{{1,5}})|/[^:]+)")


def ssh(
    ctx: typer.Context,
    name: Name,
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="CMD", help="After --, instead of a shell. For a pipeline: sh -c '...'."),
    ] = None,
    forwards: Annotated[
        list[str] | None,
        typer.Option(
            "-L", metavar="8888:localhost:8888", help="Forward a port, as ssh does. May be repeated."
        ),
    ] = None,
    worker: Annotated[int, typer.Option(metavar="N", min=0, help="Which host of a TPU pod.")] = 0,
    timeout: Annotated[
        str, typer.Option(metavar="DURATION", help="How long to keep trying to log in.")
    ] = "10m",
    config: ConfigFile = None,
    demo: Demo = False,
) -> None:
    """Log in to a machine, or run a command there. Returns the command's exit code."""
    timeout_s = parse_duration(timeout)
    forwards = [_checked(forward) for forward in forwards or []]
    argv = execute(
        ctx.obj, config, demo, lambda cli: _command_line(cli, name, worker, words or [], forwards, timeout_s)
    )
    if argv:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and ssh would inherit that
        os.execvp(argv[0], argv)


@command
async def ssh_config(
    cli: Cli,
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME...", help="The machines (all that run).", autocompletion=options.machine_names
        ),
    ] = None,
) -> None:
    """Print Host blocks for ssh, rsync and editors."""
    from hunter.jobs import login

    hunter, out, problems = cli.hunter, cli.out, []
    if names:
        names = [await cli.full_name(name) for name in names]
        machines = [await hunter.machines.get(name, check=True) for name in dict.fromkeys(names)]
        for machine in machines:
            login.require_up(machine)
    else:
        found = await hunter.machines.list()
        machines = [each for each in found.machines if each.status in (Status.RUNNING, Status.STARTING)]
        problems = found.problems
    hosts = await login.hosts(machines, log_in=not hunter.simulated, prompts=_can_prompt(cli))
    out.document["hosts"] = {host.name: host.settings for host in hosts if host.settings}
    for host in hosts:
        if host.settings:
            for line in [*host.lines(), ""]:
                out.result.line(line)
    out.problems([*problems, *(host.problem for host in hosts if host.problem)])
    if not machines:
        out.notes.line("No machine is running.")


def _checked(forward: str) -> str:
    found = _FORWARD.fullmatch(forward)
    if not found or not all(0 < int(port) < 65536 for port in found.groups() if port):
        raise UsageError(
            f"-L takes PORT:HOST:PORT, as in -L 8888:localhost:8888, and not {forward[:80]!r}. "
            "Put -- before a command that the machine is to run."
        )
    return forward


def _can_prompt(cli: Cli) -> bool:
    return os.isatty(0) or cli.out.notes.file.isatty()


async def _command_line(
    cli: Cli, name: str, worker: int, words: list[str], forwards: list[str], timeout_s: float
) -> list[str] | None:
    from hunter.jobs import login

    hunter, notes = cli.hunter, cli.out.notes
    name = await cli.full_name(name)

    async def look() -> Resource:
        machine = await hunter.machines.get(name, check=True)
        if machine.status is Status.RUNNING and worker >= max(1, len(machine.hosts)):
            last = max(0, len(machine.hosts) - 1)
            raise UsageError(f"{name} has no worker {worker}. Its last is {last}.")
        return machine.host(worker)

    if hunter.simulated:
        login.require_up(await look())
        ports = "".join(f"forward {forward} and " for forward in forwards)
        does = f"run: {shlex.join(words)}" if words else "give you a shell."
        notes.line(f"A real {name} would now {ports}{does}")
        return None
    prompts = _can_prompt(cli)
    machine = await login.wait_until_open(
        look,
        hunter.clock,
        timeout_s,
        lambda obstacle: notes.line((f"Waiting for {name}. {obstacle}", "dim")),
        prompts=prompts,
    )
    options = [word for forward in forwards for word in ("-L", forward)]
    if forwards:
        options += ["-o", "ExitOnForwardFailure=yes"]
    if forwards and not words and not os.isatty(0):  # a shell would end at once, and the forwarding with it
        notes.line(f"Forwarding {', '.join(forwards)} until this is interrupted.")
        options.append("-N")
    return login.command_line(machine, words, prompts=prompts, options=options)
