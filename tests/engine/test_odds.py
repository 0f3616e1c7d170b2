from dataclasses import replace

import pytest

from hunter.engine.odds import Odds
from hunter.model import Offering, Record, Tier

A, B, C, D = (Offering("gce", zone, "region", "host", "l4", 1) for zone in "abcd")
HOUR = 3600


def taught(*results):
    odds = Odds()
    for offering, hit, took_s in results:
        odds.learn(offering, hit=hit, took_s=took_s, now=0)
    return odds


def test_with_no_data_it_is_a_toss_up():
    assert Odds().before(A, 0) == Odds().after(A, 0, 40, 0) == 0.5


def test_a_result_speaks_for_its_zone_a_little_for_the_others_and_not_for_another_shape():
    odds = taught((A, False, 10))
    assert odds.before(A, 0) < 0.1
    assert odds.before(B, 0) == pytest.approx(1 / 3)
    assert odds.before(replace(A, tier=Tier.SPOT), 0) == 0.5


def test_the_latest_word_on_a_zone_counts_most():
    assert taught(*[(A, False, 10)] * 50, (A, True, 40)).before(A, 0) == pytest.approx(0.5, abs=0.01)


def test_a_zone_has_one_vote_however_often_it_is_tried():
    assert taught(*[(A, False, 10)] * 50).before(B, 0) == pytest.approx(1 / 3)


def test_results_fade_without_any_new_one():
    odds = taught((A, True, 40), (B, False, 10), (C, False, 10))
    fading = [odds.before(A, hours * HOUR) for hours in (0, 12, 48, 240)]
    assert fading == sorted(set(fading), reverse=True)
    assert [fading[-1], odds.before(D, 240 * HOUR)] == pytest.approx([0.5, 0.5], abs=0.001)


def test_a_clock_that_jumps_back_does_not_inflate_a_record():
    assert taught((A, True, 40)).before(A, -1000 * HOUR) == taught((A, True, 40)).before(A, 0)


def test_loading_keeps_what_was_learned_meanwhile():
    odds = taught((A, False, 10))
    odds.load(A.shape, {"a": Record(hits=1), "b": Record(hits=1)})
    assert odds.before(A, 0) < 0.5 < odds.before(B, 0)


def test_a_hint_lasts_five_minutes_or_until_the_zone_is_tried():
    odds = taught((A, False, 10))
    odds.hint(A.shape, A.zone, 0)
    assert odds.before(A, 299) == 0.8
    assert odds.before(A, 301) < 0.1
    odds.learn(A, hit=False, took_s=10, now=1)
    assert odds.before(A, 1) < 0.1


def test_the_chance_rises_past_the_usual_stockout_and_falls_once_overdue():
    chances = [Odds().after(A, age_s, 40, 0) for age_s in (1, 10, 40, 120, 1200)]
    assert chances == pytest.approx([0.5, 2 / 3, 0.98, 1, 0.01], abs=0.01)


def test_age_says_nothing_for_a_queue():
    assert Odds().after(replace(A, tier=Tier.FLEX), 60, 40, 0) == 0.5


def test_an_attempt_that_outlives_every_stockout_by_far_is_not_a_division_by_zero():
    assert taught((A, False, 1e-6)).after(A, 100, 40, 0) == 1


def test_the_first_stockouts_are_taken_to_be_the_quick_ones():
    assert taught((A, False, 2)).usual(A.shape, 0).stockout_s == 3
    many = [(replace(A, zone=str(n)), False, 2) for n in range(50)]
    assert taught(*many).usual(A.shape, 0).stockout_s == pytest.approx(2, abs=0.05)
