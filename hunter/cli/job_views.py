"""A job as a person reads it: the live table, each item's ending, and the summary."""

import os
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hunter.cli import live, tables, views
from hunter.cli.output import Output, Stream
from hunter.cli.tables import Cell
from hunter.model import HuntState, Item, ItemState, Resource, Snapshot
from hunter.support.text import screen_lines
from hunter.support.units import format_bytes, format_duration, format_usd, plural, some_of
from hunter.watch.reports.wording import hourly_cost, race_cost

if TYPE_CHECKING:
    from rich.text import Text

    from hunter.jobs.outcome import Outcome
    from hunter.jobs.workdir import Contents
    from hunter.service.jobs import Checked

_BAR = 20
_MOST_NAMED = 20  # failed items
_MOST_HELD_BACK = 40
_STYLES = {ItemState.DONE: "green", ItemState.FAILED: "red", ItemState.RUNNING: "cyan"}
_CAUSES = {
    "killed": "it was killed, and left no exit code",
    "halted": "it was ended early",
    "unstarted": "it was not started",
    **{how: f"its machine was {how}" for how in ("preempted", "rebooted", "stopped", "deleted")},
}


@dataclass(slots=True)
class Activity:
    """What one machine is doing."""

    machine: Resource
    what: str
    item: int | None
    since: float
    moved: tuple[int, int] | None = None
    last_line: str = ""

    @property
    def has_output(self) -> bool:
        return self.what in ("setting up", "running", "ending")

    def hear(self, data: bytes) -> None:
        self.last_line = screen_lines(data[-500:].decode(errors="replace"))[-1] or self.last_line


def frame(
    snapshot: Snapshot,
    tally: Mapping[ItemState, int],
    working: Sequence[Activity],
    now: float,
    width: int,
    height: int,
) -> list["Text"]:
    hunt = snapshot.hunt
    if not working and hunt.state is HuntState.HUNTING and not hunt.keeping_since:
        return live.frame([snapshot], now, width, height)
    heading: list[Cell] = [(f"Job {hunt.id}  ", "bold"), f"{counts(tally)}; "]
    heading.append(f"{plural(len(snapshot.machines), 'machine')}, {hourly_cost(snapshot.machines)}")
    lines = [tables.join([]), tables.join(heading)]
    if hunt.state is HuntState.HUNTING:
        more = f"Hunting for {hunt.wanted - hunt.won} more. "
        lines.append(tables.join([(more, "cyan"), hunt.waiting or ""]))
    rows = (
        [each.machine.name, str(each.item or ""), each.what, format_duration(now - each.since), _detail(each)]
        for each in working
    )
    lines += tables.lay_out(["MACHINE", "ITEM", "DOING", "FOR", ""], rows, None)
    return live.fit(lines, width, height)


def _detail(activity: Activity) -> str:
    return bar(*activity.moved) if activity.moved else activity.last_line


def bar(done: int, total: int) -> str:
    total = max(done, total, 1)
    filled = "#" * (_BAR * done // total)
    return f"[{filled:<{_BAR}}] {format_bytes(done)} of {format_bytes(total)}"


def counts(tally: Mapping[ItemState, int]) -> str:
    return ", ".join(f"{tally[state]} {state}" for state in ItemState if tally.get(state))


def ending(item: Item) -> list[Cell]:
    cause = f"exit code {item.exit_code}" if item.exit_code else _CAUSES.get(item.ending or "")
    state = "is queued again" if item.state is ItemState.QUEUED else item.state
    cells: list[Cell] = [f"Item {item.number} ", (state, _STYLES.get(item.state, "yellow"))]
    if item.cause:
        cause = f"{cause}, as {item.cause}"
    cells.append(f": {cause}." if cause else ".")
    if item.shortfall and item.unfetched:
        cells.append((f" Not fetched in full. {item.shortfall}", "yellow"))
    return cells


def plan(stream: Stream, checked: "Checked", *, in_full: bool) -> None:
    """Without `in_full`, only what may come as a surprise."""
    job, folder = checked.job, checked.folder
    if in_full:
        stream.line((f"{plural(job.items, 'item')}: ", "bold"), shlex.join(job.command))
    if in_full and folder:
        paths = plural(len(folder.entries), "path")
        stream.line(f"It sends {paths}, {format_bytes(folder.size)}, from {folder.root}.")
    notes = _folder_notes(folder) if folder else []
    for note in filter(None, [*notes, *checked.notes, None if in_full else checked.unstopped]):
        stream.line(("Note: ", "yellow"), note)


def _folder_notes(folder: "Contents") -> list[str]:
    notes = {
        "Held back, as credentials: {}. Use --env, or name one with --include.": folder.credentials,
        "Held back, as hidden and not tracked by git: {}. --include sends one.": folder.hidden,
        "Sent as links, which may lead nowhere on the machine: {}.": folder.links_out,
        "Empty submodules: {}. `git submodule update --init` fills them.": folder.empty_submodules,
    }
    return [note.format(some_of(names, _MOST_HELD_BACK)) for note, names in notes.items() if names]


def failures(out: Output, snapshot: Snapshot) -> None:
    failed = [item for item in snapshot.items if item.state is ItemState.FAILED]
    for item in failed[:_MOST_NAMED]:
        out.result.line(*ending(item), f" Its output: {_short(item.log)}" if item.log.exists() else "")
    if len(failed) > _MOST_NAMED:
        where = out.hint("status", snapshot.hunt.id, "--json")
        out.result.line(f"And {len(failed) - _MOST_NAMED} more: {where}")


def summary(out: Output, outcome: "Outcome", now: float) -> None:
    line, job, snapshot = out.result.line, outcome.job, outcome.snapshot
    tally = Counter(item.state for item in outcome.items)
    failures(out, snapshot)
    cost = "an unknown amount" if outcome.usd is None else f"about {format_usd(outcome.usd)}"
    results = f" Results are in {_short(job.output)}." if os.path.isdir(job.output) else ""  # noqa: PTH112
    if out.simulated:
        line(
            (f"Simulated job {out.id_of(job.id)}: ", "bold"),
            f"{counts(tally)}. Nothing was executed or fetched.",
        )
    else:
        line((f"Job {out.id_of(job.id)}: ", "bold"), f"{counts(tally)}.{results}")
    if snapshot.driven and (tally[ItemState.RUNNING] or not snapshot.hunt.state.ended):
        line(f"It goes on in {'the background' if snapshot.hunt.background else 'another process'}.")
        line(f"To follow it: {out.hint('attach', job.id)}")
        return
    if not job.machine:
        line(f"It {'has cost' if snapshot.machines else 'cost'} {cost}. The race: {race_cost([snapshot])}.")
    if outcome.unfetched and snapshot.hunt.state.ended:
        out.warn(f"Kept, as there may be results that were not fetched: {_standing(outcome.unfetched)}.")
    if outcome.old_disks:
        out.warn(f"Kept, with the work that it had when it was preempted: {_standing(outcome.old_disks)}.")
    if any(item.unfetched and item.shortfall for item in outcome.items) and outcome.unfetched:
        line(f"To fetch other paths: {out.hint('attach', job.id, '--fetch', 'PATH')}")
    if outcome.unfetched or tally[ItemState.QUEUED]:
        line(f"To take it up again: {out.hint('attach', job.id)}")
    if snapshot.machines:
        views.stopping_lines(out.result, snapshot.machines, now)
        held = f"{plural(len(snapshot.machines), 'machine')}, {hourly_cost(snapshot.machines)}"
        which = [machine.name for machine in snapshot.machines] if job.machine else ["--hunt", str(job.id)]
        line(f"{held}. When you are done: {out.hint('delete', *which)}")


def _standing(machines: Sequence[Resource]) -> str:
    return ", ".join(f"{each.name} ({each.offering.zone}, {each.status})" for each in machines)


def _short(path: "str | os.PathLike[str]") -> str:
    with_dots = os.path.relpath(path)
    return os.fspath(path) if with_dots.startswith("..") else with_dots
