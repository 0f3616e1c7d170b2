"""Reading the value of each kind of option. A `ValueError` says what the option takes."""

import re
from collections.abc import Callable

from hunter.errors import UsageError
from hunter.model import Tier
from hunter.support.units import format_duration, parse_duration

MAX_REQUEST_CHARS = 4000
MAX_COUNT = 1000
MAX_GPUS = 16  # per machine
MAX_NAME_CHARS = 40  # Google allows 63, and each machine's name adds its hunt and a random token
MAX_SCRIPT_BYTES = 256 * 1024  # Google's limit on one metadata value
MAX_METADATA_BYTES = 128 * 1024  # of Google's 512 KB, leaving room for the script and the SSH keys
MIN_RUN_S, MAX_RUN_S = 30, 120 * 86400
MIN_FLEX_RUN_S, MAX_FLEX_RUN_S = 600, 7 * 86400
Reader = Callable[[str], object]

_NEXT_PAIR = re.compile(r", *[A-Za-z0-9_.-]+ *=")
_UNCLEAR_COMMA = (
    "A=1,B=2, and here a comma may be part of a value. Repeat the option for each key, "
    "and write '^^KEY=VALUE' to keep a value whole"
)


def switch(text: str) -> bool:
    if (word := text.strip().lower()) not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("true, false or no value")
    return word in ("true", "yes", "on", "1")


def whole(low: int, high: int, unit: str = "") -> Reader:
    def read(text: str) -> int:
        digits = text.lower().strip().removesuffix(unit.lower()).strip()
        if not re.fullmatch("[0-9]{1,9}", digits) or not low <= int(digits) <= high:
            raise ValueError(f"a whole number from {low} to {high} {unit}".strip())
        return int(digits)

    return read


def duration(low_s: int, high_s: int) -> Reader:
    def read(text: str) -> int:
        bounds = f"from {format_duration(low_s)} to {format_duration(high_s)}"
        wanted = ValueError(f"a duration with its unit, such as 90s, 30m, 1h30m or 2d, {bounds}")
        try:
            seconds = round(parse_duration(text))
        except UsageError:
            raise wanted from None
        if not low_s <= seconds <= high_s:
            raise wanted
        return seconds

    return read


def duration_or_never(text: str) -> object:
    """For what a machine enforces by itself. Never is 0."""
    try:
        return 0 if text.strip().lower() == "never" else duration(20, 365 * 86400)(text)
    except ValueError as wanted:
        raise ValueError(f"never, or {wanted}") from None


def usd(text: str) -> float:
    match = re.fullmatch(r"\$?([0-9]{1,6}(?:\.[0-9]{0,6})?|\.[0-9]{1,6})(?:/hr?)?", text.strip().lower())
    if not match or float(match[1]) == 0:
        raise ValueError("US dollars per hour, above zero and written like 2.50")
    return float(match[1])


def tiers(text: str) -> tuple[Tier, ...]:
    known = {tier.replace("-", ""): tier for tier in Tier} | {"flexstart": Tier.FLEX}
    words = re.sub("[-_]", "", text.lower()).replace(",", " ").split()
    if not words or any(word not in known for word in words):
        raise ValueError(f"one or more of {','.join(Tier)}, best first")
    return tuple(dict.fromkeys(known[word] for word in words))


def parallel(text: str) -> str | int:
    if not re.fullmatch("auto|all|[1-9][0-9]{0,3}", word := text.strip().lower()):
        raise ValueError("auto, all or a number from 1 to 9999")
    return int(word) if word.isdigit() else word


def word(pattern: str, wanted: str, *, lower: bool = True) -> Reader:
    def read(text: str) -> str:
        tidy = text.strip().lower() if lower else text.strip()
        if not (tidy.isprintable() and re.fullmatch(pattern, tidy)):
            raise ValueError(wanted)
        return tidy

    return read


def free_text(text: str) -> str:
    if not text.strip() or "\0" in text:
        raise ValueError("some text")
    return text.strip()


def pairs(text: str) -> tuple[tuple[str, str], ...]:
    """`a=1,b=2`, or with another separator as gcloud has it: `^;^a=1,b;c=2`. `^^` means none."""
    if other := re.fullmatch(r"\^([^^]*)\^(.*)", text, re.DOTALL):
        parts = other[2].split(other[1]) if other[1] else [other[2]]
    elif _NEXT_PAIR.search(text):
        parts = text.split(",")
        if "\n" in text or any(part.count("=") != 1 for part in parts):  # perhaps a script, or a list
            raise ValueError(_UNCLEAR_COMMA)
    else:
        parts = [text]
    return tuple(map(_pair, parts))


def write_pair(pair: tuple[str, str]) -> str:
    text = "=".join(pair)
    return f"^^{text}" if _NEXT_PAIR.search(text) else text


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not re.fullmatch("[A-Za-z0-9_-]{1,128}", key.strip()):
        raise ValueError("KEY=VALUE, with a key of letters, digits, - and _")
    return key.strip(), value


NAME_PATTERN = f"[a-z]([-a-z0-9]{{0,{MAX_NAME_CHARS - 2}}}[a-z0-9])?"
name = word(NAME_PATTERN, f"up to {MAX_NAME_CHARS} letters, digits and inner hyphens, starting with a letter")
identifier = word("[a-z][-a-z0-9]{0,62}", "a name made of letters, digits and hyphens")
line = word(".{1,128}", "one line of up to 128 characters", lower=False)
image = word(r"[A-Za-z0-9][-A-Za-z0-9_.:/@+]{0,499}", "an image's name or path", lower=False)
reservation = word("[a-z][-a-z0-9.:/]{0,199}", "a reservation's name or path, or any")
service_account = word(r"none|default|[-a-z0-9_.+]{1,64}@[-a-z0-9.]{1,190}", "an address, default or none")
then = word("stop|delete", "stop or delete")
prefer = word("cheap|fast", "cheap or fast")
