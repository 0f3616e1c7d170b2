"""The shell scripts that run on machines."""

import functools
import shlex
from collections.abc import Mapping, Sequence
from importlib.resources import files


@functools.cache
def script(name: str) -> str:
    return files(__name__).joinpath(f"{name}.sh").read_text()


def watcher(settings: Mapping[str, str], parts: Sequence[str]) -> str:
    """A bash script that starts the watcher. `parts` name a cloud's own scripts."""
    variables = [f"{name}={shlex.quote(value)}" for name, value in settings.items()]
    scripts = map(script, ("watcher", "use", "ssd", *parts))
    return "\n".join(["#!/bin/bash", *variables, *scripts])


def command_at_boot() -> str:
    """Shell text that runs the command which comes with the machine's mark."""
    return f"{runner()}\n{script('command')}"


def runner() -> str:
    """Shell text that defines the functions which start, follow and end a command."""
    scripts = map(script, ("processes", "ssd", "runner"))
    return "\n".join([f"launcher={shlex.quote(script('launch'))}", *scripts])
