"""The shell scripts that run on machines."""

import functools
import shlex
from importlib.resources import files


@functools.cache
def script(name: str) -> str:
    return files(__name__).joinpath(f"{name}.sh").read_text()


def runner() -> str:
    """Shell text that defines the functions which start, follow and end a command."""
    return "\n".join([f"launcher={shlex.quote(script('launch'))}", script("processes"), script("runner")])
