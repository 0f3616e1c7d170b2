"""`init`, `import` and `doctor`: writing a first config, and checking it."""

import os
import re
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from hunter.cli.options import ConfigFile, Demo, Json
from hunter.cli.output import Output
from hunter.cli.runner import Cli, execute
from hunter.cli.tables import Cell
from hunter.clouds.provider import Check
from hunter.errors import ExitCode, HunterError, JournalError, UsageError

_DEMO_CONFIG = """\
# GPU Hunter, in its built-in simulated cloud. For real GPUs: hunter init --force
demo = true
"""
_RESULTS = {
    "ok": ("ok", "green"),
    "warning": ("warning", "yellow"),
    "failed": ("FAILED", "bold red"),
    "unknown": ("not checked", "dim"),
}


def init(
    ctx: typer.Context,
    project: Annotated[str | None, typer.Option(metavar="ID", help="The Google Cloud project.")] = None,
    places: Annotated[
        str | None, typer.Option(metavar="P,P", help="Where hunts may look, as in europe,us-east4.")
    ] = None,
    service_account: Annotated[
        str | None, typer.Option(metavar="EMAIL", help="The machines' identity, for reading buckets.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file, keeping it as FILE.bak.")] = False,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", envvar="HUNTER_CONFIG", help="Where to write it (./config.toml)."),
    ] = None,
    demo: Annotated[bool, typer.Option("--demo", help="Write one for the simulated cloud.")] = False,
) -> None:
    """Write a short config. On a terminal, it asks for what is not given."""
    from hunter.clouds.gce.gpu_finder import starter
    from hunter.clouds.reading import config_class
    from hunter.config.loading import find

    out: Output = ctx.obj
    path = (config or Path("config.toml")).expanduser()
    if os.path.isdir(path):  # noqa: PTH112 (Path's raises where it may not look)
        raise UsageError(f"{path} is a folder. Name the file, as in --config {path / 'config.toml'}.")
    if os.path.lexists(path) and not force:
        raise UsageError(f"{path} exists. Add --force to replace it, or name another with --config FILE.")
    if demo and (project or places or service_account):
        raise UsageError("--demo writes a config with no project. Leave out either it or the other options.")
    if project is None and not demo:
        if not sys.stdin.isatty():
            raise UsageError("There is no terminal to ask on. Give --project ID.")
        project = _ask(out, "Google Cloud project ID", starter)
        if places is None:
            question = "Places to hunt in, as in europe, us-east4 (Enter for anywhere)"
            places = _ask(out, question, lambda answer: starter(project, places=answer))
        if service_account is None:
            question = "The machines' service account (Enter for none)"
            service_account = _ask(out, question, lambda answer: starter(project, service_account=answer))
    _write(out, path, _DEMO_CONFIG if demo else starter(project or "", places or "", service_account or ""))
    out.flags = [] if find(config_class()) == path.absolute() else ["--config", str(path)]
    if not (demo or service_account):
        out.warn("With no service account, machines cannot read buckets. gce.service_account gives them one.")
    out.result.line(f"Wrote {path}. Next: {out.hint('doctor')}")


def _ask(out: Output, question: str, check: Callable[[str], object]) -> str:
    """Asks until `check` takes the answer."""
    while True:
        answer = str(typer.prompt(question, default="", show_default=False, err=True))
        try:
            check(answer)
        except UsageError as error:
            out.notes.line((str(error), "red"))
        else:
            return answer


def _write(out: Output, path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists():
            _back_up(out, path)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise HunterError(f"Cannot write {path}: {error.strerror}. Name another with --config.") from None


def _back_up(out: Output, path: Path) -> None:
    """Never over an earlier backup, which may be the only copy of a config."""
    names = (path.with_name(f"{path.name}.bak{n if n > 1 else ''}") for n in count(1))
    backup = next(name for name in names if not os.path.lexists(name))
    old = path.read_bytes()
    backup.touch(path.stat().st_mode & 0o777)
    backup.write_bytes(old)
    out.notes.line(f"The old one is now {backup}.")
    if re.search(rb"(?im)^[^#\w\n]*database", old.replace(b"\0", b"")):  # UTF-16 too
        out.warn("It set `database`. Carry that line over, or its machines will not be listed.")


def import_config(
    ctx: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A gpu-finder gpu-config.json.")],
    config: Annotated[Path | None, typer.Option(hidden=True)] = None,
    demo: Annotated[bool, typer.Option("--demo", hidden=True)] = False,
) -> None:
    """Print a gpu-finder config as a config.toml."""
    from hunter.clouds.gce.gpu_finder import convert

    out: Output = ctx.obj
    text, warnings = convert(file)
    for warning in warnings:
        out.warn(warning)
    out.stdout.file.write(text)


async def _checks(cli: Cli) -> list[Check]:
    return [*await cli.hunter.doctor.check(), *cli.hunter.via.supervisors.checks()]


def doctor(ctx: typer.Context, json: Json = False, config: ConfigFile = None, demo: Demo = False) -> None:
    """Check the set-up. It creates nothing in any cloud."""
    out: Output = ctx.obj
    try:
        checks = execute(out, config, demo, _checks)
    except JournalError as error:
        checks = [
            Check("journal", "failed", str(error)),
            Check("the rest", "unknown", "Fix the journal first."),
        ]
    out.document["checks"] = [asdict(check) for check in checks]
    rows: list[list[Cell]] = [[_RESULTS[c.result], c.name, out.with_flags(c.detail)] for c in checks]
    out.result.table(["RESULT", "CHECK", "DETAIL"], rows)
    out.result.line()
    # Apart from the table, so that their commands stay in one piece.
    for fix in dict.fromkeys(check.fix for check in checks if check.fix):
        names = dict.fromkeys(check.name for check in checks if check.fix == fix)
        out.result.line((f"Fix for {', '.join(names)}: ", "cyan"), out.with_flags(fix))
    counts = Counter[str](check.result for check in checks)
    tally = ", ".join(
        f"{word.lower()}: {counts[key]}" for key, (word, _) in _RESULTS.items() if key in counts
    )
    out.result.line(f"{'Simulated checks' if out.simulated else 'Checks'} {tally}.")
    raise typer.Exit(ExitCode.FAILED if counts["failed"] else ExitCode.DONE)
