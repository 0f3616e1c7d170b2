"""`hunter doctor`."""

from collections import Counter
from dataclasses import asdict

import typer

from hunter.cli.options import ConfigFile, Demo, Json
from hunter.cli.output import Output
from hunter.cli.runner import execute
from hunter.cli.tables import Cell
from hunter.clouds.provider import Check
from hunter.errors import ExitCode, JournalError

_RESULTS = {
    "ok": ("ok", "green"),
    "warning": ("warning", "yellow"),
    "failed": ("FAILED", "bold red"),
    "unknown": ("not checked", "dim"),
}


def doctor(ctx: typer.Context, json: Json = False, config: ConfigFile = None, demo: Demo = False) -> None:
    """Check the set-up. It creates nothing in any cloud."""
    out: Output = ctx.obj
    try:
        checks = execute(out, config, demo, lambda cli: cli.hunter.doctor.check())
    except JournalError as error:
        checks = [
            Check("journal", "failed", str(error)),
            Check("the rest", "unknown", "Fix the journal first."),
        ]
    out.document["checks"] = [asdict(check) for check in checks]
    rows: list[list[Cell]] = [[_RESULTS[c.result], c.name, out.with_flags(c.detail)] for c in checks]
    out.result.table(["RESULT", "CHECK", "DETAIL"], rows)
    out.result.line()
    for check in checks:  # apart from the table, so that their commands stay in one piece
        if check.fix:
            out.result.line((f"Fix for {check.name}: ", "cyan"), out.with_flags(check.fix))
    counts = Counter[str](check.result for check in checks)
    tally = ", ".join(
        f"{word.lower()}: {counts[key]}" for key, (word, _) in _RESULTS.items() if key in counts
    )
    out.result.line(f"{'Simulated checks' if out.simulated else 'Checks'} {tally}.")
    raise typer.Exit(ExitCode.FAILED if counts["failed"] else ExitCode.DONE)
