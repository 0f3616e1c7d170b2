"""The few arguments that commands take. Requests go to the one parser instead."""

import re

from hunter.catalog.wording import quote
from hunter.errors import UsageError


def hunt_id(text: str, usage: str) -> int:
    if not (match := re.fullmatch(r"(?:hunt ?)?#?([0-9]{1,15})", text, re.IGNORECASE)):
        raise UsageError(f"Give a hunt's number, as in {usage} 7. Each card shows its own.")
    return int(match[1])


def machine_name(text: str, usage: str) -> str:
    """In lower case, as every machine's name is and a phone's keyboard may not leave it."""
    if len(text.split()) != 1:
        raise UsageError(f"Name one machine, as in {usage} NAME. The list command shows their names.")
    return text.lower()


def is_all(text: str, usage: str) -> bool:
    if text.lower() not in ("", "all", "--all"):
        raise UsageError(f"I do not know {quote(text)}. Write {usage}, or {usage} all for the whole team's.")
    return bool(text)
