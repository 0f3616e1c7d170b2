"""Making other people's text safe to show, and the phrases that error messages share."""

import re
from collections.abc import Collection, Iterable
from difflib import SequenceMatcher, get_close_matches

_LONGEST_QUOTE = 40
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_SYNONYMS = {
    "run": ("create", "find", "get", "hunt", "launch", "new", "rent", "request", "up"),
    "status": ("hunts", "progress"),
    "cancel": ("abort", "kill"),
    "list": ("info", "instances", "ls", "machines", "mine", "ps", "show", "vms"),
    "ssh": ("connect", "login"),
    "stop": ("halt", "pause", "shutdown"),
    "start": ("resume",),
    "keep": ("snooze",),
    "delete": ("del", "destroy", "down", "remove", "rm", "terminate"),
    "cost": ("bill", "cost-report", "costs", "spend"),
    "quota": ("quotas",),
    "gpus": ("catalog", "price", "prices", "pricing", "show-gpus"),
    "offers": ("search",),
    "doctor": ("check",),
    "key": ("keys",),
    "why": ("attempts",),
    "attempts": ("why",),
}
_LONG_WORD = 8
_CUTOFF = 0.75  # two swapped letters of four


def printable(text: str) -> str:
    """On one line, with nothing that could drive a terminal or reorder what it shows."""
    return _UNPRINTABLE.sub(lambda found: " " if found[0] in "\t\n\r" else "?", text)


def screen_lines(output: str) -> list[str]:
    """A program's lines as a terminal would leave them: no colours, and the last state of a progress bar."""
    lines = _TERMINAL_CODES.sub("", output).rstrip().split("\n")
    return [line.rstrip("\r").rpartition("\r")[2] for line in lines]


def quote(text: str) -> str:
    """A short, printable part of someone's text, in quotes."""
    shown = "".join(c if c.isprintable() else "?" for c in text[:_LONGEST_QUOTE])
    return f"'{shown}...'" if len(text) > _LONGEST_QUOTE else f"'{shown}'"


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Swapped letters are the commonest slip, so a close word with the same letters comes first."""
    word = word[:80].lower()
    close = get_close_matches(word, list(known), cutoff=cutoff)
    return min(close, key=lambda each: sorted(each) != sorted(word), default=None)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence with a leading space, or nothing if no other known word is close."""
    match = nearest(word, (each for each in known if each != word))
    return f" Did you mean {match}?" if match else ""


def is_slip(word: str, name: str) -> bool:
    """Whether a word is a name with a letter added, lost, changed or swapped. A long word may be further."""
    if len(word) >= _LONG_WORD:
        return SequenceMatcher(None, word, name).ratio() >= 0.8
    same = next((at for at in range(len(word)) if word[at] != name[at : at + 1]), len(word))
    typed, meant = word[same:], name[same:]
    swapped = typed[1::-1] + typed[2:]
    return len(word) > 3 and (meant in (typed[1:], swapped) or meant[1:] in (typed, typed[1:]))


def either(items: Iterable[object]) -> str:
    """As in `1, 2, 4 or 8`."""
    *first, last = map(str, items)
    return f"{', '.join(first)} or {last}" if first else last


def synonyms(commands: Collection[str]) -> dict[str, str]:
    """The command for each other word that means it."""
    return {word: name for name in commands for word in _SYNONYMS.get(name, ()) if word not in commands}


def meant_command(word: str, commands: Collection[str]) -> str | None:
    """The command that a word is probably a synonym or a misspelling of."""
    known = synonyms(commands) | {name: name for name in commands}
    close = nearest(word, known, _CUTOFF)
    return close and known[close]
