"""`cost`, `quota`, `stats` and `gpus`."""

from collections.abc import Sequence

from bot.views import machines
from bot.views.blocks import Block, Pages, context, in_sections, section
from bot.views.text import clip, code_block, dotted, escape, who
from hunter.watch.reports.tables import Page, Style, Table

_ROWS_A_TABLE = 25
_LONGEST_CELL = 60


def style(command: str) -> Style:
    return Style(person=who, command=lambda name, argument: f"`{command} {name} {argument}`")


def report(page: Page, problems: Sequence[str] = ()) -> Pages:
    rows = []
    for table in page.tables:
        heading = [f"*{escape(table.title)}*"] if table.title else []
        if table.phrases:  # Slack shows no mention inside a code block
            rows += in_sections([*heading, *(_sentence(table, row) for row in table.rows)], 8)
        else:
            rows += in_sections(heading) + _tables(table)
    notes = [context(escape(note)) for note in page.notes]
    return Pages(f"*{escape(page.title)}*", rows, [*notes, *machines.unchecked(problems)])


def _sentence(table: Table, row: Sequence[str]) -> str:
    """Its cells come from the catalogue and the cloud's own names, and `who` has escaped each person."""
    return dotted(*(phrase.format(cell) for phrase, cell in zip(table.phrases, row, strict=True) if cell))


def _tables(table: Table) -> list[list[Block]]:
    """Slack wraps a wide table, and a phone is narrow."""
    columns = [at for at, name in enumerate(table.headers) if name not in table.optional]
    heading, *rows = ([row[at] for at in columns] for row in (table.headers, *table.rows))
    chunks = (rows[start : start + _ROWS_A_TABLE] for start in range(0, len(rows), _ROWS_A_TABLE))
    return [[section(code_block(_table([heading, *chunk])))] for chunk in chunks]


def _table(rows: Sequence[Sequence[str]]) -> str:
    cells = [[clip(cell, _LONGEST_CELL) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
