"""Cells and aligned columns. A cell is text, or (text, a rich style)."""

import textwrap
import time
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from hunter.support.text import printable

if TYPE_CHECKING:
    from rich.text import Text

Cell = str | tuple[str, str]

_GAP = 2
_HALF_A_YEAR_S = 182 * 86400
_NARROWEST_PROSE = 32


def when(at: float | None) -> str:
    """In the local time zone. Half a year or more from now, the year stands in for the time of day."""
    if at is None:
        return ""
    form = "%b %d %H:%M:%S" if abs(at - time.time()) < _HALF_A_YEAR_S else "%b %d %Y"
    return datetime.fromtimestamp(at, UTC).astimezone().strftime(form)


def join(cells: Iterable[Cell]) -> "Text":
    from rich.text import Text

    return Text.assemble(*((printable(text), style) for text, style in map(_styled, cells)))


def stack(lines: Iterable["Text"]) -> "Text":
    from rich.text import Text

    return Text("\n").join(lines)


def lay_out(
    headers: Sequence[str], rows: Iterable[Sequence[Cell]], width: int | None, optional: Sequence[str] = ()
) -> list["Text"]:
    """The lines of a table, without its empty columns. No cell is ever cut short.

    To fit `width`, the `optional` columns are dropped in the order given, and the last column is wrapped.
    """
    from rich.cells import cell_len

    body = [[(printable(text), style) for text, style in map(_styled, row)] for row in rows]
    grid = [[(header, "bold") for header in headers], *body]
    sizes = {
        column: max(cell_len(row[column][0]) for row in grid)
        for column in range(len(headers))
        if any(row[column][0] for row in body)
    }
    last = max(sizes, default=0)

    def indent() -> int:
        return sum(size + _GAP for column, size in sizes.items() if column != last)

    for header in optional:
        if width and indent() + min(sizes.get(last, 0), _NARROWEST_PROSE) > width:
            sizes.pop(headers.index(header), None)
            last = max(sizes, default=0)
    room = width - indent() if width and width - indent() >= _NARROWEST_PROSE else None
    lines = []
    for row in grid if sizes else ():
        cells: list[Cell] = []
        for column in list(sizes)[:-1]:
            cells += [row[column], " " * (sizes[column] + _GAP - cell_len(row[column][0]))]
        text, style = row[last]
        first, *rest = _wrapped(text, room)
        lines += [join([*cells, (first, style)]), *(join([" " * indent(), (more, style)]) for more in rest)]
    for line in lines:
        line.rstrip()
    return lines


def _wrapped(text: str, room: int | None) -> list[str]:
    if room is None or len(text) <= room:
        return [text]
    return textwrap.wrap(text, room, break_long_words=False, break_on_hyphens=False) or [""]


def _styled(cell: Cell) -> tuple[str, str]:
    return (cell, "") if isinstance(cell, str) else cell
