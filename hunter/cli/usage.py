"""Help pages, and what to say about a command line that does not parse."""

import io
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from itertools import takewhile
from typing import Any

from typer.core import TyperCommand, TyperGroup

from hunter import catalog
from hunter.errors import UsageError
from hunter.support import text
from hunter.support.text import quote
from hunter.support.units import find_duration, with_periods_in_figures

HelpRows = list[tuple[str, str]]
_PASS_WORDS_ON = ("ssh", "wait")  # a --json or -h among their words may be the other program's
_RANGE = re.compile(r"  \[[0-9<=]*x[0-9<=>]*\]|; [0-9<=]*x[0-9<=>]*(?=\])")  # alone, or after a default


@contextmanager
def _printing_through(ctx: Any) -> Iterator[None]:
    """Typer prints --help and its like while it parses, and would raise on a full disk or a closed pipe."""
    try:
        with redirect_stdout(printed := io.StringIO()):
            yield
    finally:
        ctx.obj.stdout.file.write(printed.getvalue())


class Root(TyperGroup):
    headings: Sequence[tuple[str, Sequence[str]]]  # each with the names of its commands

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _printing_through(ctx):
            return super().parse_args(ctx, args)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for heading, names in self.headings:
            with formatter.section(heading):
                helps = (self.commands[name].get_short_help_str(formatter.width) for name in names)
                formatter.write_dl(list(zip((name.ljust(width) for name in names), helps, strict=True)))


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _printing_through(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        """A `Path`, or another program's words, may be any bytes. The rest may reach the journal."""
        for param in self.params:
            if self.name in _PASS_WORDS_ON and param.nargs == -1:
                continue
            value = ctx.params.get(param.name)
            words = value if isinstance(value, list | tuple) else [value]
            if any(isinstance(word, str) and re.search("[\ud800-\udfff]", word) for word in words):
                name = param.opts[0] if param.param_type_name == "option" else param.metavar
                raise UsageError(f"{name} is not valid UTF-8. Check the terminal's encoding.")
        return super().invoke(ctx)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        for heading, rows in self.help_sections(ctx).items():
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)

    def help_sections(self, ctx: Any) -> dict[str, HelpRows]:
        """As typer has them, but without Python's types, such as <list[str]>, or ranges, such as [x>=0]."""
        sections: dict[str, HelpRows] = {"Arguments": [], "Options": []}
        for param in self.get_params(ctx):
            if record := param.get_help_record(ctx):
                name, about = record
                heading = "Options" if param.param_type_name == "option" else "Arguments"
                sections[heading].append((name.partition(" <")[0], _RANGE.sub("", about)))
        return sections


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
    first = argv[0]
    if not refusal.endswith((".", "?")):
        refusal += "."
    if first in commands:
        period = find_duration(with_periods_in_figures(" ".join(argv)))
        if refusal.startswith("No such option: -y"):
            refusal += " Did you mean --yes?"
        elif refusal.startswith(("No such option", "Option '-L'")) and first == "ssh":
            refusal += " Put -- before the command that the machine is to run."
        elif first == "cost" and "extra arg" in refusal and "month" in argv:
            refusal += f" Write --month {'last' if 'last' in argv else 'this'}."
        elif first in ("cost", "stats") and "extra arg" in refusal and period:
            refusal += f" Write --since {period.replace(' ', '')}."
        return f"{refusal} See `{program} {first} --help`."
    if first.startswith("-") and (name := next((word for word in argv if word in commands), None)):
        return f"Options go after the command's name, as in `{program} {name} {first}`."
    accelerator = first.replace(",", ":").partition(":")[0]
    if catalog.find_gpu(accelerator) or catalog.find_tpu(accelerator):
        return f"A request goes after `run`, as in `{program} run {first}`."
    if not first.startswith("-"):  # typer's own guess goes by spelling alone
        meant = text.meant_command(first, commands)
        refusal = f"No such command {quote(first)}.{f' Did you mean {meant!r}?' if meant else ''}"
    return f"{refusal} See `{program} --help`."
