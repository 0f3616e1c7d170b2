"""Starting, watching and cancelling hunts."""

import asyncio
import shlex
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TypeVar

from hunter import clouds
from hunter.clouds.reading import parse
from hunter.config import Config
from hunter.engine import Context, Engine, Plan
from hunter.errors import HunterError, JournalError, UnsettledError, UsageError
from hunter.journal import Tx, actions, attempts, commands, hunts, machines, processes, snapshots
from hunter.model import (
    Actor,
    Attempt,
    Cause,
    Hunt,
    HuntState,
    Order,
    Request,
    Resource,
    Snapshot,
    names_and_zones,
)
from hunter.request import describe, guesses
from hunter.service import caps
from hunter.service.caps import CapError
from hunter.service.opening import AddJob, Opened, Opening, idle_stop_s, order_for
from hunter.service.rules import Part
from hunter.support.tasks import gather_whole
from hunter.watch.idle import stopping

T = TypeVar("T")
_UNWRITABLE_S = 5.0
_MARK_S = 180.0  # for a won hunt's machines to be marked, if they are announced only then
_MOST_TRIED = 8  # suggestions, each of which takes a plan


class Hunts(Part):
    def __init__(self, config: Config, context: Context, engine: Engine) -> None:
        super().__init__(config, context, engine)
        self._followed: dict[int, Order] = {}  # other processes' hunts, taken over if those die
        self._interrupted = False

    def parse(self, text: str | Sequence[str], actor: Actor) -> Request:
        request = parse(text, self._config.presets, slack=actor.restricted)
        return caps.with_time_limit(self._config, request) if actor.restricted else request

    @asynccontextmanager
    async def trying_guesses(self, text: str, actor: Actor) -> AsyncIterator[None]:
        """An error about this text keeps its guess only if that would be hunted, caps and all."""
        try:
            yield
        except UsageError as error:
            if better := guesses.corrected(text, error):
                try:
                    await self.require_possible(self.parse(better, actor), actor)
                except UsageError as refusal:
                    if not guesses.corrected(better, refusal):  # a second slip, which the parser has tried
                        guesses.withdraw(error, refusal)
            raise

    async def survey(self, request: Request, actor: Actor) -> Plan:
        """Where the request would be tried, whatever the caps say."""
        self._rules.admit(actor)
        return await self._plan(await order_for(self._config, self._journal, request, actor), actor)

    async def plan(
        self, request: Request, actor: Actor, *, reply_to: str | None = None, is_job: bool = False
    ) -> Plan:
        """Where the request would be tried, and whatever `begin` would refuse it for. Creates nothing."""
        plan = await self.survey(request, actor)
        ends = stopping.of_plan(request, plan.offerings, idle_stop_s(self._config, request, is_job=is_job))
        plan = replace(plan, notes=(*plan.notes, *ends))
        try:
            self._rules.admit(actor, reply_to)
            await self._within_caps(partial(self._check, request, plan, actor), request, plan, actor)
        except UsageError as refusal:
            return replace(plan, cause=Cause.SETUP, error=str(refusal))
        return plan

    async def require_possible(self, request: Request, actor: Actor) -> None:
        """Raise whatever would keep this request from being hunted. Creates nothing."""
        plan = await self.survey(request, actor)
        if plan.error:
            raise UsageError(plan.error, field=plan.field)
        await self._within_caps(partial(self._check, request, plan, actor), request, plan, actor)

    async def _check(self, request: Request, plan: Plan, actor: Actor) -> None:
        await self._journal.read(Opening(self._config, self._context, actor).check, request, plan)

    async def _within_caps(
        self, attempt: Callable[[], Awaitable[T]], request: Request, plan: Plan, actor: Actor
    ) -> T:
        """A refusal stands once the cloud has confirmed what fills the cap, and then says what would fit."""
        with suppress(CapError):
            return await attempt()
        await self._engine.refresh(await self._journal.read(machines.kept))
        try:
            return await attempt()
        except CapError as refusal:
            if fits := await self._what_fits(request, plan, actor):
                raise CapError(refusal.problem, "", field=refusal.field, fits=fits) from None
            raise

    async def _what_fits(self, request: Request, plan: Plan, actor: Actor) -> Request | None:
        """Each candidate goes the way that it would if it were typed."""
        room = await self._journal.read(caps.room, self._config, actor.name)
        prices = [each.usd_per_hour for each in plan.offerings if each.usd_per_hour is not None]
        for candidate in islice(caps.smaller(self._config, request, prices, room), _MOST_TRIED):
            with suppress(UsageError):
                typed = self.parse(describe(candidate, for_slack=True), actor)
                typed = replace(typed, command=request.command)
                its_plan = await self.survey(typed, actor)
                if not its_plan.cause:
                    await self._check(typed, its_plan, actor)
                    return typed
        return None

    async def _plan(self, order: Order, actor: Actor) -> Plan:
        plan = await self._engine.plan(order.request)
        return plan.priced() if actor.restricted else plan

    def worst_case_usd(self, plan: Plan) -> float:
        """The most that a race's duplicates in flight could cost."""
        return self._engine.worst_case_usd(plan)

    async def begin(
        self,
        requests: Sequence[Request],
        actor: Actor,
        *,
        reply_to: str | None = None,
        confirmation: str | None = None,
        resumable: bool = False,
        add_job: AddJob | None = None,
        background: bool = False,
    ) -> list[Hunt]:
        """Start all these hunts, or raise and start none. They run until this service closes.

        A restricted actor who is still hunting for the same thing gets `RepeatedRequestError`. To start it
        all the same pass a `confirmation`: any unique text, which works once. With `background` they
        are left paused, for `Background.start`.
        """
        self._rules.admit(actor, reply_to)
        wanted = [await order_for(self._config, self._journal, request, actor) for request in requests]
        warming = []  # while the plan is made
        for cloud in {cloud.name for request in requests for cloud in clouds.serving(request)}:
            if not background and (provider := self._context.providers.get(cloud)):
                warming.append(self._context.tasks.spawn("warm up", provider.warm_up()))
        plans = await gather_whole(self._plan(order, actor) for order in wanted)
        await asyncio.gather(*warming)  # or the race would take its first creates for slow ones
        if keys := [request.key for request in requests if request.key]:
            await self._engine.refresh(await self._journal.read(_machines_under, keys))
        await self._engine.register_process()
        opening = Opening(self._config, self._context, actor, reply_to, confirmation, resumable, add_job)

        def open_all(tx: Tx) -> list[Opened]:
            if self._interrupted:
                raise HunterError("The hunter is shutting down, so nothing was started. Try again.")
            opened = [opening.open(tx, r, plan) for r, plan in zip(requests, plans, strict=True)]
            return [_placed(tx, each, background=background) for each in opened]

        async def run_all() -> list[Hunt]:
            results = await self._journal.write(open_all)
            for opened, order, plan in zip(results, wanted, plans, strict=True):
                if opened.ours:
                    self._engine.run_hunt(opened.hunt, order, plan, opened.taken)
                elif not opened.hunt.state.ended:
                    self._followed[opened.hunt.id] = order
            return [opened.hunt for opened in results]

        def attempt() -> Awaitable[list[Hunt]]:
            return self._context.tasks.finish("open hunts", run_all())

        if not actor.restricted or len(requests) != 1:
            return await attempt()
        return await self._within_caps(attempt, requests[0], plans[0], actor)

    async def get(self, hunt_ids: Sequence[int]) -> list[Snapshot]:
        return await self._journal.read(snapshots.by_id, hunt_ids, self._context.locks)

    async def recent(self, owner: str | None = None, limit: int = 20) -> list[Snapshot]:
        """Every hunt that has not ended, and the latest `limit`, oldest first."""
        return await self._journal.read(snapshots.recent, owner, limit, self._context.locks)

    async def attempts(self, hunt_id: int | None = None, limit: int = 1000) -> list[Attempt]:
        """The latest attempts, oldest first."""
        return await self._journal.read(attempts.recent, hunt_id, limit)

    async def cancel(self, hunt_id: int, actor: Actor) -> Hunt:
        """End a hunt, whichever process runs it, and a command sent with it. Its machines stay.

        Safe to repeat.
        """

        def cancel(tx: Tx) -> tuple[Hunt, list[Resource]]:
            hunt = hunts.get(tx, hunt_id)
            self._rules.require_owner(actor, hunt.owner, f"cancel hunt {hunt_id}")
            to_tell = commands.cancel(tx, hunt_id, self._context.process)
            if to_tell or not hunt.state.ended:
                actions.add(tx, actor, "cancel", f"hunt {hunt_id}")
            return hunts.end(tx, hunt_id, HuntState.CANCELLED), to_tell

        if (await self._journal.read(hunts.get, hunt_id)).request.command:
            await self._engine.register_process()
        hunt, to_tell = await self._journal.write(cancel)
        self._engine.hunt_changed(hunt)
        for machine in to_tell:
            self._engine.start_duty(machine.id, "mark")
        return hunt

    async def interrupt(self, actor: Actor) -> None:
        """Start no more hunts, and pause this process's jobs and resumable hunts and cancel its others."""

        def interrupt(tx: Tx) -> list[Hunt]:
            stopped = []
            for hunt in hunts.unended(tx):
                may_pause = hunt.resumable or hunt.open_ended or hunt.background
                if hunt.process == self._context.process and may_pause:
                    stopped.append(processes.pause(tx, hunt.id))
                elif hunt.process == self._context.process:
                    actions.add(tx, actor, "cancel", f"hunt {hunt.id}", "interrupted")
                    stopped.append(hunts.end(tx, hunt.id, HuntState.CANCELLED))
            return stopped

        self._interrupted = True
        self._followed.clear()
        if self._engine.registered:
            for hunt in await self._journal.write(interrupt):
                self._engine.hunt_changed(hunt)

    async def follow(self, hunt_ids: Sequence[int]) -> AsyncGenerator[list[Snapshot]]:
        """Snapshots of these hunts whenever they may have changed, the last one when all have ended."""
        clock, healthy_at = self._context.clock, self._context.clock.monotonic()
        hunting_at = healthy_at
        while True:
            written = self._journal.next_write()
            current = await self.get(hunt_ids)
            yield current
            if not all(snapshot.hunt.ended_at for snapshot in current):
                hunting_at = clock.monotonic()
            marks_are_late = clock.monotonic() - hunting_at > min(_MARK_S, self._config.limits.settle_timeout)
            if marks_are_late or all(snapshot.hunt.state.ended for snapshot in current):
                return
            for snapshot in current:
                hunt = snapshot.hunt
                if hunt.id in self._followed and (snapshot.orphaned or hunt.state is HuntState.PAUSED):
                    await self._resume(hunt.id, self._followed[hunt.id])
            if self._context.journal_error is None:
                healthy_at = clock.monotonic()
            elif clock.monotonic() - healthy_at > _UNWRITABLE_S:
                raise self._unwritable(self._context.journal_error, current)
            await self._context.until_changed(written)

    async def watch(self, hunt_ids: Sequence[int]) -> AsyncGenerator[list[Snapshot]]:
        """As `follow`, for other processes' hunts. Raises if one is left with no process."""
        async with aclosing(self.follow(hunt_ids)) as updates:
            async for current in updates:
                yield current
                for each in current:
                    if not (each.driven or each.hunt.state.ended):
                        advice = f"`hunter status {each.hunt.id}` says how to go on."
                        raise HunterError(f"No process is running hunt {each.hunt.id}. {advice}")

    async def changes(self) -> AsyncGenerator[list[Hunt]]:
        """Each hunt that changes from now on, in any process. The first batch is empty."""
        revision = await self._journal.read(hunts.revision)
        yield []
        while True:
            written = self._journal.next_write()
            if changed := await self._journal.read(hunts.changed_since, revision):
                revision = changed[-1].revision
                yield changed
            await self._context.until_changed(written)

    async def resume_all(self) -> None:
        """Take up the resumable hunts that no living process runs."""
        for hunt in await self._journal.read(hunts.unended):
            if hunt.resumable and hunt.process != self._context.process:
                try:
                    order = await order_for(self._config, self._journal, hunt.request, hunt.actor)
                except JournalError:
                    raise
                except HunterError as error:  # the config has changed under it
                    await self._journal.write(hunts.end, hunt.id, HuntState.CANCELLED, error=str(error))
                else:
                    await self._resume(hunt.id, order)

    def with_secrets(self, hunt: Hunt, words: Sequence[str], actor: Actor) -> Request:
        """A hunt's request with its --metadata and --startup-script, which `words` give again."""
        if not words:
            return hunt.request
        given = self.parse([*shlex.split(hunt.text), *words], actor)
        return replace(hunt.request, metadata=given.metadata, startup_script=given.startup_script)

    async def take_up(self, hunt_id: int, request: Request, actor: Actor) -> None:
        """Run a plain hunt here, unless it has ended or a living process runs it."""
        await self._resume(hunt_id, await order_for(self._config, self._journal, request, actor))

    async def _resume(self, hunt_id: int, order: Order) -> None:
        def claim(tx: Tx) -> tuple[Hunt, list[Resource]] | None:
            if self._interrupted:
                return None
            return processes.resume(tx, hunt_id, self._context.process, self._context.locks)

        async def resume() -> None:
            if resumed := await self._journal.write(claim):
                hunt, in_flight = resumed
                self._engine.run_hunt(hunt, order, None, in_flight)

        await self._engine.register_process()
        await self._context.tasks.finish(f"resume {hunt_id}", resume())

    def _unwritable(self, error: JournalError, current: Sequence[Snapshot]) -> HunterError:
        text = f"{error} No more creates were sent."
        if kept := [machine for snapshot in current for machine in snapshot.machines]:
            text += f" Yours, and running: {names_and_zones(kept)}."
        if in_flight := self._engine.unsettled():
            fix = "Once the journal can be written, `hunter cleanup` deletes them."
            return UnsettledError(f"{text} These may be running too: {names_and_zones(in_flight)}. {fix}")
        return JournalError(text)


def _placed(tx: Tx, opened: Opened, *, background: bool) -> Opened:
    """Note whether it is for the background. Its key may also bring one back from there."""
    if not opened.ours or not (background or opened.hunt.background):
        return opened
    hunt = hunts.set_background(tx, opened.hunt.id, background)
    return replace(opened, hunt=processes.pause(tx, hunt.id) if background else hunt)


def _machines_under(tx: Tx, keys: Sequence[str]) -> list[Resource]:
    found = (hunts.by_key(tx, key) for key in keys)
    return [machine for hunt in found if hunt for machine in machines.of_hunt(tx, hunt.id)]
