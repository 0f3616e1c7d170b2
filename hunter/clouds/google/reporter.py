"""Installing the reporter in a machine, and reading what it publishes and what guest/command.sh does.

    metadata hunter-command              a command's text, written together with the mark
    guest attribute gpu-hunter/command   INSTANCE STATE BASE64_OF_THE_LOG'S_END

STATE is waiting, running, interrupted, cancelled (once the mark has asked for that) or an exit code.
"""

import base64
import json
import re
from typing import Any, get_args

from hunter.clouds import watcher
from hunter.clouds.provider import Report
from hunter.config.schema import IdleConfig
from hunter.model import CommandRun, CommandState, Offering, Resource, StaysOn

INSTALLED = "hunter-reporter"  # in a machine's metadata and its offering's details
USER_SCRIPT = "hunter-startup-script"
NAMESPACE, KEY = "gpu-hunter", "report"

_LONGEST = 1000
_CLOCK_SKEW_S = 300
COMMAND_KEY = "command"

_PUBLISHED = re.compile(
    r"([0-9]+) (waiting|running|interrupted|cancelled|[0-9]{1,3}) ?((?:[\w+/=]{4}){0,2000})", re.ASCII
)


def metadata(
    offering: Offering, idle: IdleConfig, user_script: str | None, url: str = "", *, is_copy: bool = False
) -> dict[str, str]:
    """Google runs `startup-script` at every boot, so there is nothing to install on the disk."""
    script = watcher.script(offering, idle, "google", offering.provider, url=url, is_copy=is_copy)
    items = {"startup-script": script, "enable-guest-attributes": "TRUE", INSTALLED: "on"}
    items |= watcher.limits(offering)
    # Google too drops blank space before the `#!` line.
    return items | ({USER_SCRIPT: user_script.lstrip()} if user_script else {})


def parse(text: str, started_at: float | None, now: float) -> Report | None:
    """None unless `text` is a sound report of this boot. Any process in the machine can write it."""
    try:
        said = json.loads(text) if len(text) <= _LONGEST else None
        if not isinstance(said, dict):
            return None
        at = _time(said["at"], now + _CLOCK_SKEW_S)
        since = _time(said["since"], at)
        gpu_at, cpu_at, io_at = (
            None if value is None else _time(value, now + _CLOCK_SKEW_S)
            for value in (said["gpu_busy_at"], said["cpu_busy_at"], said.get("io_busy_at"))
        )
        driver, logged_in = said["driver"], said["logged_in"]
    except (ValueError, KeyError, RecursionError):
        return None
    if driver not in ("loading", "ok", "failed") or not isinstance(logged_in, bool) or at < (started_at or 0):
        return None
    unable = "driver" if driver == "failed" else said.get("unable")
    stays_on = next((reason for reason in get_args(StaysOn) if reason == unable), None)
    since = max(since, started_at or 0)
    return Report(at, since, driver, gpu_at, cpu_at, logged_in, io_at, stays_on, "io_busy_at" in said)


def _time(value: Any, latest: float) -> float:
    if type(value) not in (int, float) or not 0 < value <= latest:
        raise ValueError("not a time")
    return float(value)


def parse_command(text: str, machine: Resource) -> CommandRun | None:
    """None unless `text` is a sound record of this machine's. Any process in the machine can write it."""
    found = _PUBLISHED.fullmatch(text)
    if not found or found[1] != machine.cloud_id:
        return None
    try:
        state, output = found[2], base64.b64decode(found[3], validate=True).decode(errors="replace")
    except ValueError:
        return None
    if state == "interrupted":
        why = "The machine restarted while it ran."
        return CommandRun(machine.name, CommandState.FAILED, None, output, why)
    if state.isdigit():
        outcome = CommandState.DONE if int(state) == 0 else CommandState.FAILED
        return CommandRun(machine.name, outcome, int(state), output)
    return CommandRun(machine.name, CommandState(state), None, output)
