"""Help pages, and what to say about a command line that does not parse."""

from collections.abc import Collection, Sequence
from itertools import takewhile
from typing import Any

from typer.core import TyperCommand

from hunter import catalog

_PASS_WORDS_ON = ("ssh", "wait")  # a --json or -h among their words may be the other program's
_HABITS = {"rm": "delete", "destroy": "delete", "create": "run", "hunt": "run", "ps": "list"}


class Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        """As typer does, but without Python's types, such as <list[str]>."""
        for kind in ("argument", "option"):
            params = (param for param in self.get_params(ctx) if param.param_type_name == kind)
            if rows := list(filter(None, (param.get_help_record(ctx) for param in params))):
                with formatter.section(f"{kind.capitalize()}s"):
                    formatter.write_dl([(name.partition(" <")[0], text) for name, text in rows])


def wants_json(argv: Sequence[str]) -> bool:
    return "--json" in _own_words(argv)


def spell_out_help(argv: Sequence[str]) -> list[str]:
    """Makes --help of `help` and `-h`. Declared as an option, -h would also be found in `--order -dph`."""
    if not argv or argv[0] in ("help", "-h"):
        return [*argv[1:2], "--help"]
    return [argv[0], "--help"] if "-h" in (*_own_words(argv), *argv[1:2]) else list(argv)


def _own_words(argv: Sequence[str]) -> list[str]:
    return [] if argv and argv[0] in _PASS_WORDS_ON else list(takewhile(lambda word: word != "--", argv))


def explain(refusal: str, argv: Sequence[str], commands: Collection[str], program: str) -> str:
    """Typer's `refusal` as a sentence, and the likeliest fix."""
    first, refusal = argv[0], refusal if refusal.endswith((".", "?")) else f"{refusal}."
    if first in commands:
        if refusal.startswith("No such option: -y"):
            refusal += " Did you mean --yes?"
        elif refusal.startswith("No such option") and first == "ssh":
            refusal += " Put -- before the command that the machine is to run."
        return f"{refusal} See `{program} {first} --help`."
    if first.startswith("-") and (name := next((word for word in argv if word in commands), None)):
        return f"Options go after the command's name, as in `{program} {name} {first}`."
    accelerator = first.replace(",", ":").partition(":")[0]
    if catalog.find_gpu(accelerator) or catalog.find_tpu(accelerator):
        return f"A request goes after `run`, as in `{program} run {first}`."
    if first in _HABITS:
        return f"No such command {first!r}. Did you mean {_HABITS[first]!r}?"
    return f"{refusal} See `{program} --help`."
