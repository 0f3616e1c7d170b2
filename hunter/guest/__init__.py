"""The shell scripts that run on machines."""

import functools
import shlex
from importlib.resources import files


@functools.cache
def script(name: str) -> str:
    return files(__name__).joinpath(f"{name}.sh").read_text()


def watcher(gpu_percent: float, cpu_percent: float) -> str:
    text = script("watcher").replace("@GPU_PERCENT@", f"{gpu_percent:g}")
    return text.replace("@CPU_PERCENT@", f"{cpu_percent:g}")


def command_at_boot() -> str:
    """Shell text that runs the command which comes with the machine's mark."""
    return f"{runner()}\n{script('command')}"


def runner() -> str:
    """Shell text that defines the functions which start, follow and end a command."""
    return "\n".join([f"launcher={shlex.quote(script('launch'))}", script("processes"), script("runner")])
