"""Whether a machine's GPUs can be used yet, as the reporter inside it says."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from enum import StrEnum

from hunter.clouds.provider import Publishes, Report
from hunter.engine import Context
from hunter.errors import CloudError
from hunter.journal import use
from hunter.model import Resource, Status

_TRUSTED_S = 900  # how long a machine that was ready is taken to stay so
_BOOT_S = 900  # silence after this long is a reporter that cannot publish, not a boot
_PATIENCE_S = 3
_BATCH = 16


class Readiness(StrEnum):
    BOOTING = "booting"
    READY = "ready"
    DRIVER_FAILED = "driver failed"


_BY_DRIVER = {"loading": Readiness.BOOTING, "ok": Readiness.READY, "failed": Readiness.DRIVER_FAILED}


async def read(context: Context, asked: Sequence[Resource]) -> dict[str, Readiness]:
    """By name. Leaves out those that do not say, or that there was no time to ask."""
    now, ready_at = context.clock.now(), await context.journal.read(use.ready_times)
    found: dict[str, Readiness] = {}
    unsure: dict[str, list[Resource]] = {}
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

    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_S):
            await asyncio.gather(*(ask(*each) for each in unsure.items()))
    if ready := [m.id for group in unsure.values() for m in group if found.get(m.name) is Readiness.READY]:
        await context.journal.write(use.note_ready, ready)
    return found


def _state(machine: Resource, report: Report | None, now: float) -> Readiness | None:
    if report:
        return _BY_DRIVER[report.driver]
    return Readiness.BOOTING if now - (machine.started_at or 0) < _BOOT_S else None
