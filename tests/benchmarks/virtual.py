"""Running a simulation on virtual time, outside pytest."""

import asyncio
import logging
from functools import partial

import looptime
import structlog


def simulate(work):
    structlog.configure(
        wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR), cache_logger_on_first_use=True
    )
    with asyncio.Runner(loop_factory=partial(looptime.new_event_loop, noop_cycles=0)) as runner:
        return runner.run(work)
