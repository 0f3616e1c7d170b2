import time
from dataclasses import replace

import pytest

from hunter import catalog
from hunter.cli import live, tables, views
from hunter.model import Choice, Hunt, Origin, Outcome, Request, Snapshot, ZoneState
from hunter.watch.reports.wording import race_cost

L4_ZONES = list(catalog.zones_offering("l4").items())


def racing(zones, hunt_id=1, **changes):
    hunt = Hunt(
        id=hunt_id,
        text="l4",
        request=Request((Choice("l4"),)),
        owner="ann",
        origin=Origin.CLI,
        created_at=0,
        deadline=99,
    )
    states = tuple(ZoneState(zone, region, Outcome.STOCKOUT, 2, 1) for zone, region in L4_ZONES[:zones])
    return Snapshot(replace(hunt, **changes), (), (), states, 0, 0)


@pytest.mark.parametrize(
    ("hunts", "zones", "width", "height", "expected"),
    [
        (1, 3, 80, 22, f"{L4_ZONES[2][0]} stockout x2"),
        (1, 44, 200, 48, L4_ZONES[43][0]),
        (1, 44, 80, 22, "44 zones:  - 44 stockout"),
        (1, 44, 30, 8, "0 of 1 machine"),
        (9, 3, 80, 22, "0 of 9 machines"),
        (50, 3, 80, 22, "and 32 more lines"),
        (1, 3, 1, 0, "\u2026"),
    ],
)
def test_the_race_fits_the_screen(hunts, zones, width, height, expected):
    lines = live.frame([racing(zones, n) for n in range(hunts)], 5, width, height)
    assert len(lines) <= max(1, height) and all(line.cell_len <= width for line in lines)
    assert expected in tables.stack(lines).plain


def test_a_clouds_text_stays_text():
    lines = live.frame([racing(3, waiting="[red]no\x1b[2J\nluck\u202e", next_try_at=35)], 5, 80, 22)
    assert "Next try in 30s. [red]no?[2J luck?" in [line.plain for line in lines]


def test_a_narrow_table_drops_columns_and_wraps_but_cuts_nothing():
    rows = [["a-long-name", "", "x" * 30, "one two three four five six seven eight nine"]]
    lines = tables.lay_out(["NAME", "EMPTY", "EXTRA", "DETAIL"], rows, 46, optional=["EXTRA"])
    assert [line.plain for line in lines] == [
        "NAME         DETAIL",
        "a-long-name  one two three four five six seven",
        "             eight nine",
    ]


def test_a_dead_or_silent_process_is_flagged():
    orphaned, silent = replace(racing(1), orphaned=True), replace(racing(1), silent_s=90)
    assert [views.state(each)[0] for each in (orphaned, silent)] == ["orphaned", "silent 1m30s"]
    assert "hunter cleanup" in views.trouble(orphaned) and "silent for 1m30s" in views.trouble(silent)
    assert views.trouble(racing(1)) is None


@pytest.mark.parametrize(
    ("usd_high", "usd", "cost"),
    [
        (0.1, 0.001, "under $0.01"),
        (9, 0.3, "about $0.30"),
        (None, 0, "an unknown amount"),
        (None, 2, "$2.00 or more"),
    ],
)
def test_a_duplicate_of_unknown_price_is_never_called_cheap(usd_high, usd, cost):
    snapshot = replace(racing(1, usd_high=usd_high), duplicates=1, duplicates_usd=usd)
    assert race_cost([snapshot]).endswith(f"1 duplicate deleted, costing {cost}")


def test_a_distant_date_has_its_year():
    far = time.time() + 900 * 86400
    assert tables.when(far).endswith(f" {time.localtime(far).tm_year}") and ":" in tables.when(time.time())
