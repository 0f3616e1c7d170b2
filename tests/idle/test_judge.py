import pytest

from hunter.clouds.provider import Report, Usage
from hunter.config.schema import IdleConfig
from hunter.watch.idle.judge import Use, judge

NOW, MINUTE, HOUR, STEP = 1_800_000_000, 60, 3600, 300
LONG_AGO = NOW - 72 * HOUR


def series(percent=0, *, hours=7, until=0, spike=None, gap=None, step=STEP):
    """`until`, `spike` and `gap` are seconds before now."""
    ages = [age for age in range(until, int(hours * HOUR), step) if age != gap]
    return tuple((NOW - age, 80 if age == spike else percent) for age in reversed(ages))


def usage(gpus=None, cpu=None, **more):
    return Usage(
        (series(), series()) if gpus is None else gpus, series(1) if cpu is None else cpu, STEP, **more
    )


def report(**fields):
    quiet = {"at": NOW - 30, "since": LONG_AGO, "driver": "ok", "gpu_busy_at": None, "cpu_busy_at": None}
    return Report(**quiet | {"logged_in": False} | fields)


def samples(**how):
    taken = series(**{"step": 30 * MINUTE} | how)
    return Usage((taken, taken), taken, momentary=True)


def verdict(evidence, started_at=LONG_AGO, **config):
    return judge(evidence, 2, started_at, NOW, IdleConfig(**config))


IDLE = [
    (usage(), "Every GPU stayed under 5% and the CPU under 10%."),
    (usage((series(4.9), series(4.9)), series(9.9)), "under 5%"),
    (usage(cpu=series(1, until=4 * MINUTE)), "under 5%"),
    (usage((series(), series(spike=6 * HOUR))), "under 5%"),
    (Usage(report=report()), "and nobody is logged in."),
    (Usage(report=report(), problem="Monitoring is off."), "nobody"),
    (usage((series(),), report=report()), "nobody"),
    (usage(report=report(since=NOW - HOUR)), "nobody"),
    (usage(report=report(at=NOW - HOUR, logged_in=True)), "the CPU under 10%."),
    (usage(report=report(driver="failed")), "under 5%"),
    (samples(), "in every sample."),
]
BUSY = [
    (usage((series(), series(95))), "A GPU reached 95% just now."),
    (usage((series(), series(5))), "A GPU reached 5%"),
    (usage(cpu=series(10)), "The CPU reached 10% just now."),
    (usage((series(90), series(90)), series(50)), "A GPU reached 90%"),
    (usage((series(), series(spike=5 * HOUR))), "A GPU reached 80% 5h ago."),
    (usage((), series(90)), "The CPU reached 90%"),
    (usage((series(90, until=2 * HOUR),), ()), "A GPU reached 90% 2h ago."),
    (usage(report=report(gpu_busy_at=NOW - HOUR)), "A GPU was working 1h ago."),
    (usage(cpu=series(spike=HOUR), report=report()), "The CPU reached 80% 1h ago."),
    (Usage(report=report(at=NOW - HOUR, cpu_busy_at=NOW - HOUR)), "The CPU was working 1h ago."),
    (samples(spike=HOUR), "A GPU reached 80% 1h ago."),
]
UNKNOWN = [
    (Usage(), "no recent figures for its GPUs"),
    (usage((), problem="Install the agent."), "Install the agent."),
    (usage((series(),)), "only 1 of its 2 GPUs"),
    (usage(cpu=()), "no recent figures for its CPU"),
    (usage((series(), series(until=20 * MINUTE))), "no recent figures for its GPUs"),
    (usage((series(), series(gap=3 * HOUR))), "the 3h that its figures cover"),
    (usage(cpu=series(hours=5.5)), "the 5h30m that its figures cover"),
    (Usage(report=report(at=NOW - HOUR)), "silent for 1h"),
    (Usage(report=report(since=NOW - 2 * HOUR)), "the 2h that its figures cover"),
    (usage((), report=report(driver="failed")), "driver has failed"),
    (Usage(report=report(driver="loading")), "still loading"),
    (usage(report=report(logged_in=True)), "someone is logged in"),
    (samples(hours=0.1), "No work in 1 sample"),
    (samples(step=2 * HOUR), "No work in 1 sample"),
    (samples(gap=3 * HOUR), "6 samples over 2h30m"),
]


@pytest.mark.parametrize(
    ("use", "evidence", "words"),
    [
        (use, *row)
        for use, rows in ((Use.IDLE, IDLE), (Use.BUSY, BUSY), (Use.UNKNOWN, UNKNOWN))
        for row in rows
    ],
)
def test_verdicts(use, evidence, words):
    found = verdict(evidence)
    assert found.use is use and words in found.evidence


def test_a_young_machine_is_not_idle_but_its_idle_time_is_known():
    found = verdict(usage((series(hours=2),) * 2, series(hours=2)), started_at=NOW - 2 * HOUR)
    assert (found.use, found.idle_since, found.at_least) == (Use.UNKNOWN, NOW - 2 * HOUR, False)
    assert "the 2h since it started" in found.evidence


def test_figures_from_before_a_restart_do_not_count():
    assert verdict(usage(), started_at=NOW - HOUR).use is Use.UNKNOWN


@pytest.mark.parametrize(
    ("evidence", "hours", "at_least"),
    [
        (usage(), 7, True),
        (usage(cpu=series(spike=HOUR)), 1, False),
        (usage(report=report()), 72, False),
        (usage(report=report(gpu_busy_at=NOW - 30 * HOUR, cpu_busy_at=NOW - 20 * HOUR)), 20, False),
    ],
)
def test_idle_since(evidence, hours, at_least):
    found = verdict(evidence)
    assert (found.idle_since, found.at_least) == (NOW - hours * HOUR, at_least)


def test_without_a_full_record_no_idle_time_is_claimed():
    assert verdict(usage((), series(spike=HOUR))).idle_since is None


def test_thresholds_come_from_the_config():
    assert verdict(usage((series(20),) * 2), gpu_percent=25).use is Use.IDLE
    assert verdict(usage(cpu=series(spike=2 * HOUR)), after="1h").use is Use.IDLE


def test_two_samples_are_too_few_however_short_the_window():
    assert verdict(samples(hours=1), after="20m").use is Use.UNKNOWN


def test_disk_or_network_work_is_use():
    found = verdict(usage(report=report(io_busy_at=NOW - HOUR)))
    assert (found.use, found.evidence) == (Use.BUSY, "The disk or the network was working 1h ago.")


@pytest.mark.parametrize(
    ("fields", "use"),
    [
        ({"knows_chores": True}, Use.IDLE),
        ({"knows_chores": True, "since": NOW - HOUR}, Use.BUSY),
        ({}, Use.BUSY),
    ],
)
def test_cpu_load_that_the_watcher_saw_and_took_for_the_images_updates_is_not_use(fields, use):
    assert verdict(usage(cpu=series(1, spike=2 * HOUR), report=report(**fields))).use is use
