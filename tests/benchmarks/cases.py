"""The cases that the race is measured on, and the targets that it is held to."""

from statistics import mean

from tests.benchmarks.trial import Case

BASE = [Case("Empty journal", stocked) for stocked in (1, 2, 4, 11, 22, 44)]
HISTORY = [Case("A day's history", stocked, history=True) for stocked in (2, 11, 22, 44)]
DEAR = Case("8 H100s", 29, gpu="h100", gpus=8)
BRIEF = Case("Brief stock", 1, brief=True)
FOLLOWED = Case("Followed", 44, followed=True)
VARIATIONS = [
    Case("Stockouts 3x slower", 11, stockout_s=30),
    Case("Stockouts 3x faster", 11, stockout_s=10 / 3),
    Case("Quota for 4 GPUs", 11, global_quota=4),
]
CASES = [*BASE, *HISTORY, DEAR, FOLLOWED, BRIEF, *VARIATIONS]
_MOST_WRITES = 5 * 10 + 5  # in ten seconds at the default rate, with a burst of one second's worth


def seconds(trials):
    """Of those that got a GPU."""
    return [trial.seconds for trial in trials if trial.seconds is not None]


def ratio(by_strategy, strategy, other="all"):
    return mean(seconds(by_strategy[strategy])) / mean(seconds(by_strategy[other]))


def duplicates(trials):
    return mean(trial.duplicates for trial in trials)


def targets(results):
    """Rows of the case, its target, what `auto` did, and whether that meets it."""
    for cases, slowest, most in ((BASE, 1.3, 5), (HISTORY, 1.25, 3), ([DEAR], 1.45, 2)):
        for case in cases:
            trials = results[case]["auto"]
            times, made = ratio(results[case], "auto"), duplicates(trials)
            yield (
                f"{case.name}, {case.stocked} stocked",
                f"at most {slowest}x `all`, {most} duplicates",
                f"{times:.2f}x, {made:.2f}",
                times <= slowest and made <= most and len(seconds(trials)) == len(trials),
            )
    for case in BASE[:2]:
        times = ratio(results[case], "1", "auto")
        name = f"{case.name}, {case.stocked} stocked"
        yield name, "at least 3.5x faster than one at a time", f"{times:.2f}x", times >= 3.5
    brief = results[BRIEF]["auto"]
    caught, writes = len(seconds(brief)) / len(brief), max(trial.most_writes for trial in brief)
    target = f"90% caught; at most {_MOST_WRITES} writes in 10 s"
    yield BRIEF.name, target, f"{caught:.0%}; {writes}", caught >= 0.9 and writes <= _MOST_WRITES
    report_s = max(trial.report_s for trial in results[FOLLOWED]["auto"])
    yield "Win to report", "under 1 s from the operation's end", f"{report_s:.2f} s at worst", report_s < 1
    reads = max(trial.reads_first for case in BASE for trial in results[case]["auto"])
    yield "Warm catalogue", "at most 4 reads before the first create", f"{reads} at worst", reads <= 4
