from dataclasses import replace

import pytest

from hunter.engine.policy import Bet, Race, worst_case_usd
from hunter.model import Choice, Offering, Request, Tier

ONE = Request((Choice("l4"),))
UNKNOWN = Bet(0.5)


def zones(count=44, usd=1.0, **fields):
    return [
        Offering("gce", f"zone-{n}", "region", "host", "l4", 1, usd_per_hour=usd, **fields)
        for n in range(count)
    ]


def width(offerings, *, bet=UNKNOWN, ahead=(), request=ONE, max_surplus_usd=20):
    """How many launches, each like `bet`, join those `ahead` before the policy says no."""
    needed, bets = 1 if request.same_zone else request.count, list(ahead)
    in_flight = offerings[: len(bets)]
    while True:
        race = Race(request, needed, in_flight, bets, max_surplus_usd)
        if not race.has_room() or not (choice := next(filter(race.allows, offerings), None)):
            return len(bets) - len(ahead)
        in_flight, bets = [*in_flight, choice], [*bets, bet]


@pytest.mark.parametrize(("chance", "launches"), [(1, 3), (0.95, 4), (0.5, 6), (0.125, 24), (0.02, 44)])
def test_the_worse_the_odds_the_wider_the_race(chance, launches):
    assert width(zones(), bet=Bet(chance)) == launches


@pytest.mark.parametrize(("head_start", "launches"), [(0, 5), (0.1, 5), (1, 3), (2, 2), (3, 0), (50, 0)])
def test_spares_shrink_as_a_likely_winner_pulls_ahead(head_start, launches):
    assert width(zones(), ahead=[Bet(0.95, head_start)]) == launches


def test_an_overdue_attempt_does_not_hold_the_race_back():
    assert width(zones(), ahead=[Bet(0.05, 50)]) == 6


@pytest.mark.parametrize(("usd", "launches"), [(0, 6), (10, 6), (30, 4), (88, 3), (None, 3)])
def test_dear_machines_get_fewer_spares(usd, launches):
    assert width(zones(usd=usd)) == launches


def test_a_hunt_for_many_races_only_for_its_last():
    assert width(zones(), request=replace(ONE, count=20)) == 19 + 6


def test_one_zone_never_gets_more_than_are_needed():
    assert width(zones(2), request=replace(ONE, count=3, parallel="all")) == 6


@pytest.mark.parametrize(("parallel", "launches"), [(1, 1), (9, 9), ("all", 44)])
def test_a_fixed_width_ignores_the_odds(parallel, launches):
    assert width(zones(), bet=Bet(1, 9), request=replace(ONE, parallel=parallel)) == launches


@pytest.mark.parametrize("parallel", ["auto", 9, "all"])
@pytest.mark.parametrize(("max_surplus_usd", "launches"), [(0, 1), (7, 3)])
def test_the_surplus_limit_binds_every_width(parallel, max_surplus_usd, launches):
    request = replace(ONE, parallel=parallel)
    assert width(zones(usd=90), bet=Bet(0.01), request=request, max_surplus_usd=max_surplus_usd) == launches


def test_a_same_zone_set_is_costed_whole():
    request = replace(ONE, count=4, same_zone=True, parallel="all")
    assert width(zones(usd=60), request=request) == 3


@pytest.mark.parametrize(("chance", "launches"), [(1, 0), (0.4, 1)])
def test_a_listed_offer_gets_a_spare_only_once_it_is_overdue(chance, launches):
    assert width(zones(listed=True), bet=Bet(1), ahead=[Bet(chance)]) == launches


def test_queues_do_not_widen_the_race_for_ever():
    assert width(zones(tier=Tier.FLEX), bet=Bet(0.001)) == 4


@pytest.mark.parametrize("parallel", ["auto", 9, "all"])
def test_a_full_hunt_has_no_room(parallel):
    assert not Race(replace(ONE, parallel=parallel), 0, [], [], 20).has_room()


@pytest.mark.parametrize(
    ("parallel", "max_surplus_usd", "usd"), [("auto", 20, 12), (3, 20, 6), (1, 20, 0), ("all", 5, 5)]
)
def test_the_worst_case(parallel, max_surplus_usd, usd):
    assert worst_case_usd(
        replace(ONE, parallel=parallel), zones(5, usd=90), max_surplus_usd
    ) == pytest.approx(usd)
