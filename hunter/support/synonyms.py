"""What people type for a command, from habit or by a slip. The command line and Slack share it."""

from collections.abc import Collection

from hunter.support.text import nearest

_SYNONYMS = {
    "run": ("create", "find", "get", "hunt", "launch", "new", "rent", "request", "up"),
    "status": ("hunts", "progress"),
    "cancel": ("abort", "kill"),
    "list": ("instances", "ls", "machines", "mine", "ps", "show", "vms"),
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
_CUTOFF = 0.75  # two swapped letters of four


def synonyms(commands: Collection[str]) -> dict[str, str]:
    """The command for each other word that means it."""
    return {word: name for name in commands for word in _SYNONYMS.get(name, ()) if word not in commands}


def meant(word: str, commands: Collection[str]) -> str | None:
    """The command that a word is probably a synonym or a misspelling of."""
    known = synonyms(commands) | {name: name for name in commands}
    close = nearest(word, known, _CUTOFF)
    return close and known[close]
