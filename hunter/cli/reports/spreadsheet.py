"""`--csv`: the rows of a report's JSON, for a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence

from hunter.cli.output import Output
from hunter.cli.tables import printable
from hunter.errors import UsageError

_FORMULA_SIGNS = ("=", "+", "-", "@")


def refuse_with_json(out: Output, as_csv: bool) -> None:
    if as_csv and out.as_json:
        raise UsageError("Give --csv or --json, not both.")


def write(out: Output, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """The last column says whether the figures are simulated. What is unknown is left empty."""
    text, simulated = io.StringIO(), str(bool(out.simulated)).lower()
    # Some locales' spreadsheets split at `;`, which quotes prevent.
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    text.write(",".join([*columns, "simulated"]) + "\n")
    writer.writerows([*(_cell(row.get(column)) for column in columns), simulated] for row in rows)
    out.stdout.file.write(text.getvalue())


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_SIGNS) else text
