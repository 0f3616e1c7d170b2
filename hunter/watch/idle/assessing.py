"""Gathering the evidence of each machine's use, and of whether its GPUs can be used yet."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from enum import StrEnum

from hunter.clouds.provider import Meters, Publishes, Report, Usage
from hunter.config.schema import IdleConfig
from hunter.engine import Context
from hunter.errors import CloudError
from hunter.journal import Tx, use
from hunter.model import Resource, Status, StaysOn
from hunter.watch.idle.findings import Assessment
from hunter.watch.idle.judge import SAMPLE_GAP_S, Use, Verdict, judge

_FURTHEST_S = 30 * 86400  # Cloud Monitoring keeps six weeks
_TRUSTED_S = 900  # how long a machine that was ready is taken to stay so
_BOOT_S = 900  # silence after this long is a reporter that cannot publish, not a boot
_PATIENCE_S = 3
_BATCH = 16


class Assessor:
    def __init__(self, context: Context, config: IdleConfig) -> None:
        self._context = context
        self._config = config

    async def assess(self, machines: Sequence[Resource]) -> list[Assessment]:
        """In the order given. Nothing is written about a machine that the journal does not have."""
        running = [index for index, machine in enumerate(machines) if machine.status is Status.RUNNING]
        assessed = dict(zip(running, await self._running([machines[i] for i in running]), strict=True))
        now = self._context.clock.now()
        return [
            assessed.get(index)
            or Assessment(machine, Verdict(Use.UNKNOWN, f"It is {machine.status}.", measured=False), now)
            for index, machine in enumerate(machines)
        ]

    async def _running(self, machines: Sequence[Resource]) -> list[Assessment]:
        if not machines:
            return []
        journal, now = self._context.journal, self._context.clock.now()
        # A little more than `after`, so that whole steps cover it.
        usages = await self._usage(machines, now - self._config.after * 1.05 - 120)
        if any(usage.momentary for usage in usages):
            usages = await journal.write(_with_samples, machines, usages, self._config.after)
        found = [self._judge(*pair, now) for pair in zip(machines, usages, strict=True)]
        found = await self._trace_back(found)
        if spells := [each for each in found if each.machine.id and each.use is Use.IDLE]:
            await journal.write(_note_spells, spells)
        return found

    def _judge(self, machine: Resource, usage: Usage, now: float) -> Assessment:
        if machine.is_supervisor:
            why = "It is a supervisor, which switches itself off when it has nothing to do."
            return Assessment(machine, Verdict(Use.UNKNOWN, why), now)
        verdict = judge(usage, machine.offering.accelerator_count, machine.started_at, now, self._config)
        return Assessment(machine, verdict, now)

    async def _trace_back(self, found: list[Assessment]) -> list[Assessment]:
        """For machines idle as far back as was read: ask the journal since when, or else read further."""
        found, unsure = list(found), []
        starts = await self._context.journal.read(lambda tx: [_spell_start(tx, each) for each in found])
        for index, (each, start) in enumerate(zip(found, starts, strict=True)):
            if start is not None:
                found[index] = replace(each, verdict=replace(each.verdict, idle_since=start))
            elif each.use is Use.IDLE and each.verdict.at_least:
                unsure.append(index)
        if not unsure:
            return found
        now, machines = self._context.clock.now(), [found[index].machine for index in unsure]
        since = max(now - _FURTHEST_S, min(machine.started_at or 0 for machine in machines))
        for index, usage in zip(unsure, await self._usage(machines, since), strict=True):
            each = found[index]
            further = self._judge(each.machine, usage, now).verdict
            if further.use is Use.IDLE and (further.idle_since or now) < (each.verdict.idle_since or now):
                found[index] = replace(each, verdict=further)
        return found

    async def _usage(self, machines: Sequence[Resource], since: float) -> list[Usage]:
        # Providers answer by name, so namesakes in different zones are asked about apart.
        seen: Counter[str] = Counter()
        batches: dict[tuple[str, int], list[int]] = {}
        for index, machine in enumerate(machines):
            seen[machine.name] += 1
            batches.setdefault((machine.offering.provider, seen[machine.name]), []).append(index)
        usages = [Usage()] * len(machines)

        async def read(cloud: str, batch: list[int]) -> None:
            provider = self._context.providers[cloud]
            if not isinstance(provider, Meters):
                return
            try:
                found = await provider.usage([machines[i] for i in batch], since)
            except CloudError as error:
                unread = Usage(problem=f"Its use cannot be read: {error}", failed=True)
                found = {machines[i].name: unread for i in batch}
            for index in batch:
                usages[index] = found.get(machines[index].name, Usage())

        await asyncio.gather(*(read(provider, batch) for (provider, _), batch in batches.items()))
        return usages


def _with_samples(
    tx: Tx, machines: Sequence[Resource], usages: Sequence[Usage], after_s: float
) -> list[Usage]:
    use.drop_samples_of_stopped(tx)
    return [
        _add_sample(tx, machine, usage, after_s) if usage.momentary and machine.id else usage
        for machine, usage in zip(machines, usages, strict=True)
    ]


def _add_sample(tx: Tx, machine: Resource, usage: Usage, after_s: float) -> Usage:
    """Store this moment's figures, and return them with the earlier ones. Each GPU gets the busiest's."""
    oldest = tx.now - after_s - SAMPLE_GAP_S
    gpu = use.add_samples(tx, machine.id, "gpu", max(usage.gpus, default=()), oldest)
    cpu = use.add_samples(tx, machine.id, "cpu", usage.cpu, oldest)
    return replace(usage, gpus=(gpu,) * machine.offering.accelerator_count if gpu else (), cpu=cpu)


def _spell_start(tx: Tx, assessment: Assessment) -> float | None:
    verdict = assessment.verdict
    if verdict.use is not Use.IDLE or not verdict.at_least or verdict.idle_since is None:
        return None
    return use.spell_start(tx, assessment.machine.id, verdict.idle_since)


def _note_spells(tx: Tx, idle: Sequence[Assessment]) -> None:
    for each in idle:
        use.note_spell(tx, each.machine.id, each.verdict.idle_since or each.at, each.at)


class Readiness(StrEnum):
    BOOTING = "booting"
    READY = "ready"
    DRIVER_FAILED = "driver failed"


_BY_DRIVER = {"loading": Readiness.BOOTING, "ok": Readiness.READY, "failed": Readiness.DRIVER_FAILED}


async def readiness(context: Context, asked: Sequence[Resource]) -> dict[str, Readiness]:
    """By name. Leaves out those that do not say, or that there was no time to ask.

    Why a machine cannot switch itself off, if its watcher says so, goes into the journal.
    """
    now, ready_at = context.clock.now(), await context.journal.read(use.ready_times)
    found: dict[str, Readiness] = {}
    unsure: dict[str, list[Resource]] = {}
    news: dict[int, StaysOn | None] = {}
    for machine in (machine for machine in asked if machine.status is Status.RUNNING):
        if max(machine.started_at or 0, now - _TRUSTED_S) < ready_at.get(machine.id, 0) <= now:
            found[machine.name] = Readiness.READY
        elif not machine.team or now - (machine.started_at or 0) < _BOOT_S:  # a team may have hundreds
            unsure.setdefault(machine.offering.provider, []).append(machine)

    async def ask(cloud: str, group: list[Resource]) -> None:
        provider = context.providers[cloud]
        if not isinstance(provider, Publishes):
            return
        for start in range(0, len(group), _BATCH):
            batch = group[start : start + _BATCH]
            with suppress(CloudError):
                reports = await provider.reports(batch)
                for machine in batch:
                    if machine.name in reports and (state := _state(machine, reports[machine.name], now)):
                        found[machine.name] = state
                    if (report := reports.get(machine.name)) and report.stays_on != machine.stays_on:
                        news[machine.id] = report.stays_on

    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_S):
            await asyncio.gather(*(ask(*each) for each in unsure.items()))
    if ready := [m.id for group in unsure.values() for m in group if found.get(m.name) is Readiness.READY]:
        await context.journal.write(use.note_ready, ready)
    if news:
        await context.journal.write(use.note_stays_on, news)
    return found


def _state(machine: Resource, report: Report | None, now: float) -> Readiness | None:
    if report:
        return _BY_DRIVER[report.driver]
    return Readiness.BOOTING if now - (machine.started_at or 0) < _BOOT_S else None
