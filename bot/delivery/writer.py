"""The one writer, through which all hunts and reminders share Slack's rate limits.

A job reads the journal and renders only when its turn comes. So however many changes pile up behind a slow
Slack, one call is made, and it shows the newest state.
"""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Iterator
from dataclasses import dataclass

import structlog

from bot.delivery.api import SlackApi, UnavailableError
from hunter.errors import HunterError
from hunter.service import Service
from hunter.support.clock import Bucket
from hunter.support.tasks import Tasks, backoff

Job = Callable[[], Awaitable[None]]
log = structlog.get_logger()

_MOST_IN_FLIGHT = 16
_AFTER_CRASH_S = 60.0


@dataclass(frozen=True, slots=True)
class Pace:
    """Slack allows a post a second in each channel, some hundreds a minute in all, and 50 edits a minute."""

    posts_per_second: float = 4.0
    channel_gap_s: float = 1.05
    edits_per_second: float = 40 / 60
    card_gap_s: float = 1.0
    retry_s: float = 1.0
    notices_s: float = 30.0  # between askings of what is due
    boots_s: float = 10.0  # between looks at the machines that cards show booting


class Lane:
    """Runs jobs at one rate: urgent ones first, places in turn, and one at a time in each place."""

    def __init__(self, name: str, bucket: Bucket, gap_s: float, retry_s: float, tasks: Tasks) -> None:
        self._name = name
        self._bucket = bucket
        self._gap_s = gap_s
        self._retry_s = retry_s
        self._tasks = tasks
        self._pauses = backoff(retry_s, 60)
        self._queues: dict[bool, dict[Hashable, dict[Hashable, Job]]] = {True: {}, False: {}}  # by urgency
        self._own_pauses: dict[Hashable, Iterator[float]] = {}  # of each job that fails by itself
        self._resting: set[Hashable] = set()  # jobs that wait out such a pause
        self._busy: set[Hashable] = set()
        self._running: set[Hashable] = set()
        self._wake = asyncio.Event()
        tasks.spawn(name, self._run())

    def submit(self, place: Hashable, key: Hashable, job: Job, *, urgent: bool = False) -> None:
        """A job that is waiting under this key is replaced, and keeps its turn."""
        urgent = urgent or key in self._queues[True].get(place, ())
        if urgent and key in self._queues[False].get(place, ()):
            self._take(False, place, key)
        self._queues[urgent].setdefault(place, {})[key] = job
        self._wake.set()

    @property
    def backlog(self) -> int:
        return len(self._running) + sum(len(jobs) for q in self._queues.values() for jobs in q.values())

    async def _run(self) -> None:
        while True:
            while self._next() is None:
                self._wake.clear()
                await self._wake.wait()
            await self._bucket.take()
            if chosen := self._next():  # afresh, as something more urgent may have come
                urgent, place, key = chosen
                self._busy.add(place)
                self._running.add(place)
                self._tasks.spawn(f"{self._name} {key}", self._do(*chosen, self._take(urgent, place, key)))

    def _next(self) -> tuple[bool, Hashable, Hashable] | None:
        if len(self._running) < _MOST_IN_FLIGHT:
            for urgent, queue in self._queues.items():
                for place, jobs in queue.items():
                    if place in self._busy:
                        continue
                    for key in jobs:
                        if key not in self._resting:
                            return urgent, place, key
        return None

    def _take(self, urgent: bool, place: Hashable, key: Hashable) -> Job:
        jobs = self._queues[urgent].pop(place)
        job = jobs.pop(key)
        if jobs:
            self._queues[urgent][place] = jobs  # to the back of the line
        return job

    async def _do(self, urgent: bool, place: Hashable, key: Hashable, job: Job) -> None:
        try:
            await job()
            self._pauses = backoff(self._retry_s, 60)
            self._own_pauses.pop(key, None)
        except (UnavailableError, HunterError) as error:
            if isinstance(error, UnavailableError) and error.general:
                pause_s = error.retry_after_s or next(self._pauses)
                self._bucket.pause(pause_s)
            else:
                pause_s = next(self._own_pauses.setdefault(key, backoff(self._retry_s, 60)))
                self._rest(key, pause_s)
            log.warning(
                "slack.postponed", lane=self._name, key=str(key), error=str(error), pause_s=round(pause_s, 1)
            )
            self.submit(place, key, job, urgent=urgent)
        except Exception:  # not even a fault of ours may lose an outcome
            log.exception("slack.job_crashed", lane=self._name, key=str(key))
            self._rest(key, _AFTER_CRASH_S)
            self.submit(place, key, job, urgent=urgent)
        self._running.remove(place)
        self._wake.set()
        await asyncio.sleep(self._gap_s)
        self._busy.remove(place)
        self._wake.set()

    def _rest(self, key: Hashable, pause_s: float) -> None:
        """Hold back one job, however often it is submitted meanwhile, and let the others by."""

        async def wake_later() -> None:
            await asyncio.sleep(pause_s)
            self._resting.discard(key)
            self._wake.set()

        self._resting.add(key)
        self._tasks.spawn(f"retry {key}", wake_later())


class Writer:
    def __init__(self, pace: Pace, tasks: Tasks) -> None:
        self.pace = pace
        posts, edits = Bucket(pace.posts_per_second, burst=50), Bucket(pace.edits_per_second, burst=8)
        self.posts = Lane("post", posts, pace.channel_gap_s, pace.retry_s, tasks)
        self.edits = Lane("edit", edits, pace.card_gap_s, pace.retry_s, tasks)

    async def drain(self, timeout_s: float) -> None:
        """Give what is waiting a moment to go out. What does not is derived again at the next start."""
        for _ in range(round(timeout_s * 10)):
            await asyncio.sleep(0.1)
            if not self.posts.backlog and not self.edits.backlog:
                return


@dataclass(frozen=True, slots=True)
class Shared:
    """What every sender is given."""

    service: Service
    api: SlackApi
    writer: Writer
