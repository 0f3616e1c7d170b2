"""`cost`, `quota`, `stats` and `gpus`."""

from collections.abc import Sequence

from bot.views import machines
from bot.views.blocks import Block, Pages, context, footnote, in_sections, section
from bot.views.text import clip, code_block, dotted, escape, who
from hunter import catalog
from hunter.service.catalog import Entry, Lookup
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
            rows += in_sections(heading) + _tables(table.headers, table.rows)
    return Pages(f"*{escape(page.title)}*", rows, [*map(context, page.notes), *machines.unchecked(problems)])


def _sentence(table: Table, row: Sequence[str]) -> str:
    """Its cells come from the catalogue and the cloud's own names, and `who` has escaped each person."""
    return dotted(*(phrase.format(cell) for phrase, cell in zip(table.phrases, row, strict=True) if cell))


def gpus(found: Lookup, command: str) -> Pages:
    footer = (
        f"An hour, without disks, as of {catalog.PRICES_DATE} unless live; a dash is unknown or not sold."
    )
    if found.detailed:
        rows = [row for entry in found.entries for row in _entry(entry)]
        return Pages("*Sizes and regions*", rows, [context(footer)])
    cells = [
        (e.accelerator, f"{e.memory_gb} GB" if e.memory_gb else "", *e.prices.cells, str(len(e.regions)))
        for e in found.entries
    ]
    return Pages(
        "*Accelerators*, each at its smallest machine and cheapest region",
        _tables(("name", "memory", "from", "spot", "regions"), cells),
        [context(f"{footer} `{command} gpus l4` shows sizes and regions.")],
    )


def _entry(entry: Entry) -> list[list[Block]]:
    hosts = [(host.request, host.machine_type, *host.prices.cells) for host in entry.hosts]
    regions = [(a.region, a.city, str(len(a.zones)), *a.prices.cells) for a in entry.regions]
    return [
        *_tables(("ask for", "machine", "from", "spot"), hosts),
        *_tables((entry.machine_type, "", "zones", "price", "spot"), regions),
        *([footnote(note)] for note in entry.notes),
    ]


def _tables(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> list[list[Block]]:
    chunks = (rows[start : start + _ROWS_A_TABLE] for start in range(0, len(rows), _ROWS_A_TABLE))
    return [[section(code_block(_table([heading, *chunk])))] for chunk in chunks]


def _table(rows: Sequence[Sequence[str]]) -> str:
    cells = [[clip(cell, _LONGEST_CELL) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
