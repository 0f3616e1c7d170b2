"""Following a run on its host, and bringing each item's results home as it ends."""

from dataclasses import replace
from pathlib import Path

from hunter.engine import Context
from hunter.jobs import results
from hunter.jobs.assignment import Follower
from hunter.jobs.fetching import make_room
from hunter.jobs.logs import show_file
from hunter.jobs.outcome import Outcome
from hunter.journal import outputs, remote
from hunter.journal.locks import holding
from hunter.journal.remote import Run
from hunter.model import Item, ItemState, Job
from hunter.support.units import some_of
from hunter.via.contact import Contact
from hunter.via.host import Answer, News, has_item_folders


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
