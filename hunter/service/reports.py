"""Spend, quota and odds."""

from hunter import catalog
from hunter.clouds.provider import HasQuotas
from hunter.errors import CloudError, UsageError
from hunter.journal import machines, processes, resources
from hunter.model import Resource, Sighting
from hunter.service.rules import Part
from hunter.watch.reports import cost, quota, stats
from hunter.watch.reports.cost import Cost, Period
from hunter.watch.reports.quota import Headroom, QuotaReport
from hunter.watch.reports.stats import Stats


class Reports(Part):
    async def cost(self, span: Period, owner: str | None = None) -> Cost:
        """Machines are checked against the cloud first, as one that was stopped elsewhere costs no more."""
        owner = owner and self._context.people.person(owner)
        kept = await self._journal.read(machines.kept, owner)
        unsettled = await self._journal.read(processes.may_be_billing, self._context.locks, owner)
        problems = await self._engine.refresh([*kept, *unsettled])
        return await self._journal.read(cost.read, span, owner, tuple(problems))

    def since(self, text: str) -> Period:
        """From `7d` or `2026-12-01`."""
        return cost.since(text, self._context.clock.now(), self._config.idle.timezone)

    def month(self, text: str = "this") -> Period:
        """From `2026-12`, `this` or `last`."""
        return cost.month(text, self._context.clock.now(), self._config.idle.timezone)

    async def stats(self, period_s: float, accelerator: str | None = None) -> Stats:
        cost.last(period_s, 0)  # refuses an empty one
        name = catalog.accelerator_name(accelerator) if accelerator else None
        return await self._journal.read(stats.read, period_s, name, self._config.idle.timezone)

    async def quota(self, accelerator: str | None = None) -> QuotaReport:
        context = self._context
        name = catalog.accelerator_name(accelerator) if accelerator else None
        if not context.searched:
            raise UsageError("There is no project to read quotas from. Set `gce.project`, or try `--demo`.")
        problems = await self._engine.refresh(await self._journal.read(machines.kept))
        swept = await self._engine.sweep(unmanaged=True)
        ours, others = await self._journal.read(resources.live), swept.unmanaged + swept.untracked
        rows: list[Headroom] = []
        for provider in (context.providers[each] for each in context.searched):
            if not isinstance(provider, HasQuotas):
                continue
            try:
                quotas = await provider.quotas()
            except CloudError as error:
                problems.append(f"Could not read the quotas of {provider.project}: {error}")
                continue
            here = provider.name, provider.project
            rows += quota.headroom(
                quotas, (r for r in ours if _where(r) == here), (s for s in others if _where(s) == here)
            )
        rows = [row for row in rows if name is None or row.accelerator in (None, name)]
        rows.sort(key=lambda row: (row.accelerator or "", row.spot, row.place))
        gpu = catalog.find_gpu(name or "")
        unlisted = None if gpu and gpu.quota_metric else name
        return QuotaReport(tuple(rows), tuple(dict.fromkeys(problems + swept.problems)), unlisted)


def _where(machine: Resource | Sighting) -> tuple[str, str]:
    return machine.offering.provider, machine.project
