"""Time to a GPU and the waste on the way, for each width of race. Simulated, on virtual time."""

import argparse
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import mean, quantiles

from tests.benchmarks import cases, chart, trial
from tests.benchmarks.tables import table, verdicts

_DOCS = Path(__file__).parents[2] / "docs"
_SEEDS = 200
_COLUMNS = [
    "Stocked",
    "`--parallel`",
    "Mean s",
    "p95 s",
    "Against `all`",
    "Duplicates",
    "Their cost",
    "API calls",
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=_SEEDS, help="for each case (%(default)s)")
    parser.add_argument("--first-seed", type=int, default=0, help="tune on others than those reported")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes (%(default)s)")
    parser.add_argument("--write", action="store_true", help="update docs/performance.md and its chart")
    args = parser.parse_args()
    if min(args.seeds - 1, args.first_seed + 1, args.jobs) < 1:
        parser.error("--seeds must be 2 or more, --first-seed 0 or more and --jobs 1 or more")
    if args.write and (args.first_seed, args.seeds) != (0, _SEEDS):
        parser.error("the docs report the default seeds: leave out --write, or --seeds and --first-seed")
    results = measure(range(args.first_seed, args.first_seed + args.seeds), args.jobs)
    print(report(results))
    if args.write:
        write(results)


def measure(seeds, jobs):
    results = {}
    with ProcessPoolExecutor(jobs) as pool:
        for case, result in zip(
            cases.CASES, pool.map(partial(trial.run, seeds=seeds), cases.CASES), strict=True
        ):
            results[case] = result
            print(f"{len(results)}/{len(cases.CASES)} {case.name}, {case.stocked} stocked", file=sys.stderr)
    return results


def report(results):
    targets = verdicts(cases.targets(results))
    parts = ["### Targets", table(["Case", "Target for `auto`", "Simulated", "Result"], targets)]
    for name in dict.fromkeys(case.name for case in results if not case.followed):
        rows = [row for case in results if case.name == name for row in _rows(case, results[case])]
        parts += [f"### {name}", table(_COLUMNS + ["Caught"] * (name == cases.BRIEF.name), rows)]
    return "\n\n".join(parts)


def write(results):
    page = _DOCS / "performance.md"
    between = re.compile(r"(?<=<!-- race -->\n).*(?=<!-- /race -->)", re.DOTALL)
    page.write_text(between.sub(lambda _: f"{report(results)}\n", page.read_text()))
    (_DOCS / "images").mkdir(exist_ok=True)
    (_DOCS / "images" / "race.svg").write_text(
        chart.draw({case.stocked: results[case] for case in cases.BASE})
    )


def _rows(case, by_strategy):
    for strategy, trials in by_strategy.items():
        times = cases.seconds(trials)
        measured = len(times) > 1  # a narrow race may catch no window at all
        yield [
            case.stocked,
            strategy,
            f"{mean(times):.1f}" if measured else "",
            f"{quantiles(times, n=20, method='inclusive')[-1]:.1f}" if measured else "",
            f"{cases.ratio(by_strategy, strategy):.2f}x" if measured else "",
            f"{cases.duplicates(trials):.1f}",
            f"${mean(each.duplicates_usd for each in trials):.2f}",
            f"{mean(each.calls for each in trials):.0f}",
            *[f"{len(times) / len(trials):.0%}"] * case.brief,
        ]


if __name__ == "__main__":
    main()
