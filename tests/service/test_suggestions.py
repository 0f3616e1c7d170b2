"""Whatever a refusal suggests can be typed, and is then not refused."""

import asyncio
import re
from functools import partial

import looptime
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hunter.clouds.reading import parse
from hunter.errors import NotAllowedError, UsageError
from hunter.request import normalize_slack
from tests.idle.kit import ZONE
from tests.simulated.compute import ComputeCloud
from tests.world import ANN, World, begin

ZONES = [ZONE, "us-east4-a", "europe-west4-a", "asia-southeast1-b"]
CAPS = st.fixed_dictionaries(
    {},
    optional={
        "machines_per_person": st.integers(1, 5),
        "usd_per_hour_per_person": st.floats(0.5, 200),
        "usd_per_hour_team": st.floats(0.5, 200),
        "usd_per_month_per_person": st.floats(1, 2000),
        "usd_per_month_team": st.floats(1, 2000),
        "max_for": st.sampled_from(["1h", "6h"]),
    },
)
REQUESTS = st.tuples(
    st.sampled_from(["l4", "l4:8", "a100:4", "h100:8", "a100,l4:4"]),
    st.sampled_from(["", "us", "us europe"]),
    st.sampled_from(["", "count=2", "count=4", "count=7"]),
    st.sampled_from(["", "spot", "for=12h", "flex for=2d", "keep-alive for=3h", "preset=big"]),
).map(" ".join)
WORDS = ["a100", "singapore", "europe", "--count=2", "--for=4h", "--spot", "--owner=ann", "--metadata=a=b"]


async def refusal_after_its_suggestion(caps, text, has_machine):
    world = World(gce=ComputeCloud(0, zones=ZONES, gpus=["l4", "a100", "h100"]))
    world.set("caps", **caps)
    world.set("presets", big={"count": 3, "metadata": {"a": "b"}, "slack": True})
    world.stock([ZONE])
    if has_machine:
        await world.hunt(f"l4:2 {ZONE} --owner {ANN.name} --for 8h")
    async with world.process(crash=True) as service:
        try:
            await begin(service, text, ANN)
        except NotAllowedError as refusal:
            if found := re.search("would fit: (`.+`)", str(refusal)):
                await asyncio.sleep(60)
                return (await begin(service, normalize_slack(found[1]), ANN)).error
    return None


@settings(max_examples=40, deadline=None, derandomize=True)
@example({"machines_per_person": 1}, "l4 preset=big", False)  # the preset brings its count back
@given(CAPS, REQUESTS, st.booleans())
def test_what_a_cap_suggests_passes_every_cap(caps, text, has_machine):
    with asyncio.Runner(loop_factory=partial(looptime.new_event_loop, noop_cycles=0)) as runner:
        assert runner.run(refusal_after_its_suggestion(caps, text, has_machine)) is None


@st.composite
def requests_with_a_slip(draw):
    words = [WORDS[0], *draw(st.lists(st.sampled_from(WORDS[1:]), unique=True))]
    at = draw(st.integers(0, len(words) - 1))
    name, equals, value = words[at].partition("=")
    cut = draw(st.integers(len(name) - len(name.lstrip("-")), len(name) - 1))
    slip = name[:cut] + draw(st.text("aeiort1", max_size=2)) + name[cut + draw(st.integers(0, 2)) :]
    return words[:at], slip, equals + value, words[at + 1 :]


@settings(max_examples=300, deadline=None, derandomize=True)
@given(requests_with_a_slip(), st.booleans())
def test_a_guess_parses_in_its_front_end(request_words, slack):
    before, slip, value, after = request_words
    try:
        parse([*before, slip + value, *after], slack=slack)
    except UsageError as error:
        if guess := re.search(r"Did you mean (\S+)\?", str(error)):
            parse([*before, guess[1] + value, *after], slack=slack)


def test_a_guess_that_fails_does_not_quote_the_value():
    with pytest.raises(UsageError) as refusal:
        parse("l4 --tiar=hunter2")
    assert str(refusal.value) == "Unknown option '--tiar'."


@pytest.mark.parametrize("word", ["echo", "hello", "train", "python", "ls", "bash", "please", "nvidia-smi"])
def test_a_word_far_from_every_place_gets_no_guess(word):
    with pytest.raises(UsageError, match=rf"'{word}'\. A place is"):
        parse(f"l4 us {word}")


@pytest.mark.parametrize("text", ["l4 tokio", "l4 toyko", "l4 londn", "l4 parris", "l4 --cuont 2 --fro 4h"])
def test_a_slip_gets_its_guess(text):
    with pytest.raises(UsageError, match="Did you mean"):
        parse(text)
