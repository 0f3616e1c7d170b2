"""Time to a GPU, its price and the duplicates, for three strategies. Simulated, on virtual time."""

import argparse
import os
import re
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import mean

from tests.benchmarks import cases, trial
from tests.benchmarks.tables import table, verdicts

_PAGE = Path(__file__).parents[2] / "docs" / "performance.md"
_REPORTED = range(48, 168)  # the recording's last five days; the policy is tuned on its first two
_MOST_WRITES = 5 * 10 + 5  # in ten seconds at the default rate, with a burst of one second's worth
_COLUMNS = ["Journal", "**Default**", "One at a time", "All at once"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=len(_REPORTED), help="for each case (%(default)s)")
    parser.add_argument("--first-seed", type=int, default=_REPORTED[0], help="an hour of the recording")
    parser.add_argument(
        "--stock", type=Path, default=trial.RECORDING, help="another recording of these zones"
    )
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes (%(default)s)")
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    if min(args.seeds, args.jobs) < 1:
        parser.error("--seeds and --jobs must be 1 or more")
    if args.write and (seeds, args.stock) != (_REPORTED, trial.RECORDING):
        parser.error("the docs report the default seeds and stock: leave out --write, or the other options")
    recorded = cases.recorded(args.stock)
    every = [cases.BRIEF, cases.FOLLOWED, *cases.DRAWN, *recorded]
    with ProcessPoolExecutor(args.jobs) as pool:
        results = dict(zip(every, pool.map(partial(trial.run, seeds=seeds), every), strict=True))
    text = figures(results, recorded)
    print(text, against_targets(results, recorded), sep="\n\n")
    if args.write:
        between = re.compile(r"(?<=<!-- race -->\n).*(?=<!-- /race -->)", re.DOTALL)
        _PAGE.write_text(between.sub(lambda _: f"{text}\n", _PAGE.read_text()))


def figures(results, recorded):
    """The tables of the docs."""
    parts = []
    for delays in reversed(trial.DELAYS):
        rows = [[f"`{c.request}`", *_cells(c, results[c])] for c in recorded if c.delays == delays]
        parts += [f"### Recorded H100 stock, {delays} delays", table(["Request", *_COLUMNS], rows)]
    rows = [[f"`{c.request}`, {c.stocked}", *_cells(c, results[c])] for c in cases.DRAWN]
    parts += ["### Random stock, assumed delays", table(["Request, zones with stock", *_COLUMNS], rows)]
    caught, writes, report_s, reads = _others(results)
    others = (
        f"Stock that lasts only two minutes is caught in {caught:.0%} of hunts, with at most {writes} writes "
        f"in 10 s. A win is reported within {report_s:.2f} s.\n"
        f"With a warm catalogue, at most {reads} reads come before the first create."
    )
    return "\n\n".join([*parts, others])


def against_targets(results, recorded):
    rows = []
    for case, target in (recorded | cases.DRAWN).items():
        seconds, price, duplicates = _means(results[case]["auto"])
        got = cases.Target(price, duplicates, seconds / _means(results[case]["all"])[0])
        always_won = all(each.seconds is not None for each in results[case]["auto"])
        met = always_won and all(round(value, 2) <= most for value, most in zip(got, target, strict=True))
        stock = "recorded" if case in recorded else case.stocked
        name = f"`{case.request}`, {stock}, {case.delays} delays, {_journal(case)}"
        rows.append((name, _in_words(target), _in_words(got), met))
    for case in list(cases.DRAWN)[:2]:
        times = _means(results[case]["one"])[0] / _means(results[case]["auto"])[0]
        rows.append(
            (f"`l4`, {case.stocked}", "3.5x faster than one at a time", f"{times:.2f}x", times >= 3.5)
        )
    caught, writes, report_s, reads = _others(results)
    rows += [
        ("Brief stock", "90% caught", f"{caught:.0%}", caught >= 0.9),
        ("Brief stock", f"at most {_MOST_WRITES} writes in 10 s", writes, writes <= _MOST_WRITES),
        ("Win to report", "under 1 s from the operation's end", f"{report_s:.2f} s", report_s < 1),
        ("Warm catalogue", "at most 4 reads before the first create", reads, reads <= 4),
    ]
    return table(["Case", "Target", "Simulated", "Result"], verdicts(rows))


def _in_words(target):
    return f"{target.time:.2f}x the time of all at once, {target.price:.2f}x, {target.duplicates:.1f}"


def _journal(case):
    return "a day" if case.history else "empty"


def _cells(case, by_strategy):
    default, *simple = (f"{s:.0f} s, {p:.2f}x, {d:.1f}" for s, p, d in map(_means, by_strategy.values()))
    return [_journal(case), f"**{default}**", *simple]


def _means(trials):
    """Seconds, price and duplicates."""
    columns = zip(*((each.seconds, each.price, each.duplicates) for each in trials), strict=True)
    return [mean(value for value in column if value is not None) for column in columns]


def _others(results):
    """The share of brief stock caught; and at worst, writes in 10 s, seconds to report, and first reads."""
    brief = results[cases.BRIEF]["auto"]
    caught = mean(each.seconds is not None for each in brief)
    writes = max(each.most_writes for each in brief)
    report_s = max(each.report_s for each in results[cases.FOLLOWED]["auto"])
    reads = max(each.reads_first for case in cases.DRAWN for each in results[case]["auto"])
    return caught, writes, report_s, reads


if __name__ == "__main__":
    main()
