"""Plays seeds on virtual time: `python -m tests.torture.seeds FIRST COUNT [--jobs N] [--log]`."""

import argparse
import asyncio
import logging
import multiprocessing
import sys
import time
from collections import Counter
from functools import partial

import looptime
import structlog

from tests.torture.night_story import NightStory
from tests.torture.node_story import job_story
from tests.torture.story import Story
from tests.torture.team_story import TeamStory

_STORIES = {"hunt": Story, "job": job_story, "team": TeamStory, "night": NightStory}
_LONGEST_S = 2 * 86400


def play(seed, log=False, kind="hunt"):
    """The finished story. Raises `AssertionError` if the promise was broken, or any task crashed."""
    crashes = []

    def watch(_, level, event):
        if event["event"].endswith(".crashed"):
            crashes.append(structlog.processors.format_exc_info(None, level, event))
        if not log:
            raise structlog.DropEvent
        return f"{asyncio.get_running_loop().time():9.2f} {event}"

    async def main():
        story = _STORIES[kind](seed)
        await story.play()
        await asyncio.sleep(0)
        assert len(asyncio.all_tasks()) == 1, f"tasks left running: {asyncio.all_tasks()}"
        return story

    before = structlog.get_config().copy()
    structlog.configure(
        [watch], wrapper_class=structlog.make_filtering_bound_logger(0 if log else logging.ERROR)
    )
    try:
        with asyncio.Runner(
            loop_factory=lambda: looptime.new_event_loop(noop_cycles=0, end=_LONGEST_S)
        ) as runner:
            return runner.run(main())
    finally:
        structlog.configure(**before)
        assert not crashes, crashes[0].get("exception")


def _tally(kind, seed):
    try:
        story = play(seed, kind=kind)
    except (Exception, asyncio.CancelledError) as error:
        print(f"seed {seed}: {type(error).__name__}: {error}", flush=True)
        return Counter(seeds=1, violations=1)
    return story.tally


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int, nargs="?", default=1)
    parser.add_argument("--jobs", type=int, default=multiprocessing.cpu_count())
    parser.add_argument("--log", action="store_true", help="replay the first seed, showing all that happens")
    parser.add_argument("--story", choices=_STORIES, default="hunt")
    args = parser.parse_args()
    if args.log:
        play(args.first, log=True, kind=args.story)
        return
    began, total = time.monotonic(), Counter(violations=0)
    with multiprocessing.Pool(args.jobs) as pool:
        for tally in pool.imap_unordered(
            partial(_tally, args.story), range(args.first, args.first + args.count), 10
        ):
            total.update(tally)
    print(
        ", ".join(f"{n:,} {what.replace('_', ' ')}" for what, n in total.items()),
        f"in {time.monotonic() - began:.0f} s",
    )
    sys.exit(total["violations"] > 0)


if __name__ == "__main__":
    main()
