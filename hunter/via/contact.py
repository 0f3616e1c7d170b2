"""Talking to a run's host through dropped connections, and bringing each item's results home as it ends."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import ParamSpec, TypeVar

from hunter import clouds
from hunter.engine import Context
from hunter.errors import ExitCode, HunterError
from hunter.jobs import results
from hunter.jobs.assignment import Follower
from hunter.jobs.fetching import make_room
from hunter.jobs.link import SilentError, UnreachableError
from hunter.jobs.observing import show_file
from hunter.jobs.outcome import Outcome
from hunter.journal import Tx, outputs, remote
from hunter.journal.locks import holding
from hunter.journal.remote import Run
from hunter.model import Item, ItemState, Job
from hunter.support.units import format_duration, some_of
from hunter.via.host import Answer, Errand, Hear, Host, News, Refusal, has_item_folders
from hunter.via.ssh import LOGIN_S

P = ParamSpec("P")
T = TypeVar("T")

_PATIENCE_S = 120.0


class RefusedError(HunterError):
    """The host's hunter gave an error of its own."""


class Contact:
    def __init__(self, context: Context, run: Run, host: Host, follower: Follower) -> None:
        self.run, self.host = run, host
        self.patience_s = _PATIENCE_S
        self._context, self._follower = context, follower
        self._heard_at, self._failures = 0.0, 0

    async def aclose(self) -> None:
        await self.host.close()

    async def call(self, call: Callable[P, Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
        """Make one of the host's calls, again and again until it gets through."""
        clock, name = self._context.clock, self.run.host
        self.heard()
        while True:
            try:
                return await call(*args, **kwargs)
            except UnreachableError as error:
                now = clock.monotonic()
                self._failures += 1
                if self._failures == 1:  # a call may work for long without a word, as an install does
                    self._heard_at = max(self._heard_at, now - LOGIN_S)
                elif self._failures == 2:  # one alone may be a connection that closed for being idle
                    self._follower.say(f"Cannot reach {name}; trying again. {error}")
                if (left_s := self._heard_at + self.patience_s - now) <= 0:
                    silence = format_duration(now - self._heard_at)
                    raise SilentError(f"{name} has not answered for {silence}: {error}") from None
            await asyncio.sleep(min(self._failures, left_s))

    def heard(self) -> None:
        self._heard_at, self._failures = self._context.clock.monotonic(), 0

    async def ask(
        self, errand: Errand, hear: Hear | None = None, again: Callable[[], None] | None = None
    ) -> Answer:
        """Records what it learns. `again` is called before each try. Raises if the host lacks the run."""

        async def heard(news: News) -> None:
            self.heard()
            if news.kind == "say":
                self._follower.say(news.text or "")
            elif hear:
                await hear(news)

        async def once() -> Answer | Refusal:
            if again:
                again()
            return await self.host.ask(replace(errand, token=self.run.token, host=self.run.host), heard)

        answer = await self.call(once)
        if isinstance(answer, Refusal):
            if answer.is_over:
                await self._context.journal.write(remote.drop, self.run)
            error = RefusedError(f"On {self.run.host}: {answer.text}")
            error.exit_code = ExitCode(answer.exit_code)
            raise error
        if self.run.journal is None:
            hunt = answer.snapshot.hunt
            run = replace(self.run, token=answer.token, id=hunt.id, journal=answer.journal, text=hunt.text)
            run = replace(run, clouds=" ".join(cloud.name for cloud in clouds.serving(hunt.request)))
            self.run = await self._context.journal.write(_confirm, run)
        return answer


def _confirm(tx: Tx, run: Run) -> Run:
    """A repeat under a key goes on in the same output folder, unless it names another."""
    earlier = next((each for each in remote.every(tx) if each.writer == run.writer), None)
    run = replace(run, output=run.output or (earlier.output if earlier else None))
    remote.put(tx, run)
    return run


def at_home(answer: Answer, run: Run) -> Answer:
    """With this computer's paths in place of the host's."""
    if (outcome := answer.outcome) is None:
        return answer
    here, there = run.output or f"hunter-{run.id}", outcome.job.output
    items = tuple(replace(item, log=here / item.log.relative_to(there)) for item in outcome.items)
    snapshot = replace(outcome.snapshot, items=items)
    outcome = replace(outcome, job=replace(outcome.job, output=here), snapshot=snapshot)
    return replace(answer, outcome=outcome, snapshot=snapshot)


class Homecoming:
    """After a dropped connection the host tells everything again, so this remembers what is done."""

    def __init__(self, context: Context, carrier: Contact, job: Job | None, follower: Follower) -> None:
        """`carrier` is a second connection, since the first is busy with the news."""
        self._context, self._carrier, self._job, self._follower = context, carrier, job, follower
        self._began_at = context.clock.now()
        self._brought: set[Item] = set()
        self._held_back: Item | None = None
        self._shown: dict[int | None, int] = {}  # bytes of output, by try
        self._told: dict[int | None, int] = {}  # likewise, on this connection

    def begin_again(self) -> None:
        self._told.clear()

    async def hear(self, news: News) -> None:
        if news.snapshot:
            self._follower.stands(news.snapshot, news.tally)
        elif news.kind == "doing" and news.machine:
            self._follower.doing(news.machine, news.text, news.number)
        elif news.kind == "output" and news.machine:
            data, tries = (news.text or "").encode("latin-1"), news.number
            told, shown = self._told.get(tries, 0), self._shown.get(tries, 0)
            self._told[tries] = told + len(data)
            self._shown[tries] = max(shown, told + len(data))
            await self._follower.output(news.machine, 1, data[max(0, shown - told) :])
        elif news.item and self._job and news.item not in self._brought:
            if news.item.state is not ItemState.QUEUED:
                await self._bring(self._job, news.item, [*news.results])
            self._brought.add(news.item)
            self._follower.ended(replace(news.item, log=self._job.folder(news.item.number) / "log"))

    async def _bring(self, job: Job, item: Item, paths: list[str]) -> None:
        carrier, host = self._carrier, self._carrier.host
        if has_item_folders(job):
            folder, wanted, places = job.folder(item.number), ["*"], [job.folder(item.number)]
        else:
            folder, wanted = Path(job.output), [path for path in paths if results.is_asked_for(path, ["*"])]
            places = [folder / path for path in wanted]

        def moved(done: int) -> None:
            carrier.heard()
            self._follower.carried(f"Bringing item {item.number} home", done, size or 0)

        async with holding(self._context.locks, f"bring-{carrier.run.token}"):  # from another `attach`
            if (size := await carrier.call(host.measure, item)) is None:
                return
            if host.writes_files:
                await make_room(
                    self._context, job, carrier.run.writer, places, self._began_at, self._follower
                )
            await self._context.persist(remote.note_brought, carrier.run, item.number, None)
            await carrier.call(host.fetch, item, folder, wanted, moved)
            if item.unfetched:  # the host may be fetching the rest into that folder
                return
            await self._context.persist(remote.note_brought, carrier.run, item.number, item.tries)
            if job.items == 1:  # its log is still being shown from there
                self._held_back = item
            else:
                await carrier.call(host.release, item)

    async def finish(self, outcome: Outcome) -> Outcome:
        """Once the host has told all. The outcome has this computer's paths."""
        run, host = self._carrier.run, self._carrier.host
        if self._held_back:
            async with holding(self._context.locks, f"bring-{run.token}"):
                await self._carrier.call(host.release, self._held_back)
        if not host.writes_files:
            return outcome
        claimed = await self._context.journal.read(outputs.claimed, run.writer)
        log = outcome.items[0].log
        if len(outcome.items) == 1 and not self._shown and {log, log.parent} & set(claimed) and log.exists():
            await show_file(log, self._follower.replay)  # it came home earlier
        names = {path.name for path in claimed}
        done = [item for item in outcome.items if item.state is ItemState.DONE and not item.unfetched]
        brought = await self._context.journal.read(remote.brought, run)
        missing = [
            str(item.number)
            for item in done
            if brought.get(item.number) != item.tries or names.isdisjoint(["log", str(item.number)])
        ]
        if missing and not outcome.error:
            error = f"The results of item {some_of(missing)} are neither here nor on {run.host}."
            why = "Another computer may have brought them home, or a later job have set them aside."
            return replace(outcome, error=f"{error} {why}")
        return outcome
