"""The race on a terminal: the most detailed of its forms that fits the screen, redrawn in place."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from hunter.cli import tables, views
from hunter.cli.output import Output
from hunter.cli.tables import Cell
from hunter.model import HuntState, Outcome, ResourceState, Snapshot, ZoneState
from hunter.support.units import format_duration, format_price, plural
from hunter.watch.reports.wording import clearing, hourly_cost, tally

if TYPE_CHECKING:
    from rich.live import Live
    from rich.text import Text

FRAME_S = 0.25
_GAP = 3
_WORDS = {None: "untried", Outcome.PENDING: "trying"}
_MARKS = {
    None: ".",
    Outcome.PENDING: ">",
    Outcome.QUEUED: "~",
    Outcome.WITHDRAWN: "<",
    Outcome.UNKNOWN: "?",
    Outcome.WON: "*",
    Outcome.DUPLICATE: "=",
    Outcome.STOCKOUT: "-",
    Outcome.QUOTA: "Q",
    Outcome.REJECTED: "!",
    Outcome.ERROR: "!",
}


class Screen:
    """Lines that are redrawn in place, and that make way for a command's own output."""

    def __init__(self, out: Output) -> None:
        self._console = out.notes.console
        self._live: Live | None = None
        self.is_terminal = out.notes.file.isatty() and self._console.is_interactive

    @property
    def size(self) -> tuple[int, int]:
        return self._console.width, self._console.height - 2

    def draw(self, lines: Sequence["Text"]) -> None:
        from rich.live import Live

        if self._live is None:
            self._live = Live(
                console=self._console, auto_refresh=False, transient=True, redirect_stdout=False
            )
            self._live.start()
        self._live.update(tables.stack(lines), refresh=True)

    def clear(self) -> None:
        if self._live:
            self._live.stop()
        self._live = None


def frame(snapshots: Sequence[Snapshot], now: float, width: int, height: int) -> list["Text"]:
    for lines in _forms(snapshots, now, width):
        if len(lines) <= height:
            break
    return fit(lines, width, height)


def fit(lines: list["Text"], width: int, height: int) -> list["Text"]:
    if len(lines) > height:
        lines[max(0, height - 1) :] = [tables.join([(f"and {len(lines) - height + 1} more lines", "dim")])]
    for line in lines:
        line.truncate(width, overflow="ellipsis")
    return lines


def _forms(snapshots: Sequence[Snapshot], now: float, width: int) -> Iterator[list["Text"]]:
    if len(snapshots) <= 3:
        for body in (_by_zone, _by_region):
            yield [line for s in snapshots for line in (*_heading(s, now), *body(s, width), _tally(s))]
    yield _by_hunt(snapshots)


def _heading(snapshot: Snapshot, now: float) -> list["Text"]:
    hunt = snapshot.hunt
    price = format_price(hunt.usd_low, hunt.usd_high)
    facts = f"  {tally(snapshot)}  {views.elapsed(snapshot, now)}  {price}"
    lines: list[list[Cell]] = [
        [],
        [(f"Hunt {hunt.id}  ", "bold"), hunt.text],
        [views.state(snapshot), facts, (_doing(snapshot), "cyan")],
    ]
    if hunt.state is HuntState.HUNTING and hunt.waiting:
        left_s = (hunt.next_try_at or 0) - now
        lines.append([(f"Next try in {format_duration(left_s)}. " if left_s > 0 else "", ""), hunt.waiting])
    lines += [[(problem, "yellow")] for problem in snapshot.problems]
    return [tables.join(line) for line in lines]


def _doing(snapshot: Snapshot) -> str:
    unwanted = [
        resource
        for resource in snapshot.unsettled
        if snapshot.hunt.state.ended or resource.state is ResourceState.SURPLUS
    ]
    return f"  {clearing(unwanted)}" if unwanted else ""


def _style(outcome: Outcome | None) -> str:
    return views.OUTCOME_STYLES[outcome] if outcome else "dim"


def _word(outcome: Outcome | None) -> str:
    return _WORDS.get(outcome) or str(outcome)


def _zones(snapshot: Snapshot) -> list[ZoneState]:
    return sorted(snapshot.zones, key=lambda zone: (zone.region, zone.zone))


def _by_zone(snapshot: Snapshot, width: int) -> list["Text"]:
    longest = max((len(zone.zone) for zone in snapshot.zones), default=0)
    cells = []
    for zone in _zones(snapshot):
        state = f"{_word(zone.outcome)}{f' x{zone.tries}' if zone.tries > 1 else ''}"
        cells.append(tables.join([f"{zone.zone:<{longest}} ", (f"{state:<12}", _style(zone.outcome))]))
    return _columns(cells, width)


def _by_region(snapshot: Snapshot, width: int) -> list["Text"]:
    regions: dict[str, list[Cell]] = {}
    for zone in _zones(snapshot):
        regions.setdefault(zone.region, []).append((_MARKS[zone.outcome], _style(zone.outcome)))
    longest = max(map(len, regions), default=0)
    return _columns([tables.join([f"{name:<{longest}} ", *marks]) for name, marks in regions.items()], width)


def _columns(cells: Sequence["Text"], width: int) -> list["Text"]:
    """Down, then across, and in one column while there are few."""
    size = max((cell.cell_len for cell in cells), default=0) + _GAP
    across = max(1, (width - 2 + _GAP) // size)
    down = max(min(len(cells), 6), math.ceil(len(cells) / across))
    lines = [tables.join(["  "]) for _ in range(down)]
    for index, cell in enumerate(cells):
        lines[index % down].append_text(cell).append(" " * (size - cell.cell_len))
    for line in lines:
        line.rstrip()
    return lines


def _tally(snapshot: Snapshot) -> "Text":
    """Also the key to the marks."""
    counts = Counter(zone.outcome for zone in snapshot.zones)
    parts = [(f"  {_MARKS[o]} {counts[o]} {_word(o)}", _style(o)) for o in _MARKS if counts[o]]
    return tables.join([f"{plural(len(snapshot.zones), 'zone')}:", *parts] if len(snapshot.zones) > 6 else [])


def _by_hunt(snapshots: Sequence[Snapshot]) -> list["Text"]:
    def row(snapshot: Snapshot) -> list[Cell]:
        hunt = snapshot.hunt
        counts = [f"{hunt.won}/{hunt.wanted}", str(len(snapshot.unsettled)), str(snapshot.tries)]
        return [str(hunt.id), views.state(snapshot), *counts, hunt.key or hunt.text]

    won, wanted = sum(s.hunt.won for s in snapshots), sum(s.hunt.wanted for s in snapshots)
    cost = hourly_cost([machine for snapshot in snapshots for machine in snapshot.machines])
    busiest_first = sorted(snapshots, key=lambda snapshot: snapshot.hunt.state.ended)
    headers = ["HUNT", "STATE", "WON", "IN FLIGHT", "ATTEMPTS", "REQUEST"]
    return [
        tables.join([]),
        tables.join([(f"{won} of {plural(wanted, 'machine')}", "bold"), f", {cost}"]),
        *tables.lay_out(headers, map(row, busiest_first), None),
    ]
