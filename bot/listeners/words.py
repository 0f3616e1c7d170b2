"""The few arguments that commands take. Requests go to the one parser instead."""

import re

from hunter.errors import UsageError
from hunter.support.text import quote

_HUNT_ID = re.compile(r"(?:hunt ?)?#?([0-9]{1,15})", re.IGNORECASE)


def hunt_id(text: str, usage: str) -> int:
    if not (match := _HUNT_ID.fullmatch(text)):
        machine = " A machine is ended with stop or delete." if text and usage.endswith("cancel") else ""
        raise UsageError(f"Give a hunt's number, as in {usage} 7. Each card shows its own.{machine}")
    return int(match[1])


def machine_name(text: str, usage: str) -> str:
    """In lower case, as every machine's name is and a phone's keyboard may not leave it."""
    if (hunt := _HUNT_ID.fullmatch(text)) or len(text.split()) != 1:
        command, _, verb = usage.partition(" ")
        hint = f"{command} list shows their names."
        if hunt and verb in ("stop", "delete"):
            hint = f"To end a hunt, write {command} cancel {hunt[1]}."
        elif text and verb == "start":
            hint = f"For a new one, leave out start, as in {command} l4 us."
        raise UsageError(f"Name one machine, as in {usage} NAME. {hint}")
    return text.lower()


def is_all(text: str, usage: str) -> bool:
    if text.lower() not in ("", "all", "--all"):
        raise UsageError(f"I do not know {quote(text)}. Write {usage}, or {usage} all for the whole team's.")
    return bool(text)
