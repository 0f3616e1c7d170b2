"""This calendar month's estimated spend, against the budgets in `[caps]`."""

from dataclasses import dataclass

from hunter.config import Config
from hunter.journal import Tx
from hunter.watch.reports import cost


@dataclass(frozen=True, slots=True)
class Budget:
    owner: str  # empty for the team's
    month: str  # as in "in December 2026"
    usd: float
    spent_usd: float

    @property
    def is_spent(self) -> bool:
        return self.spent_usd >= self.usd


def read(tx: Tx, config: Config, owner: str | None = None) -> list[Budget]:
    """Those that are set: this owner's, or else those of all who have spent anything, and then the team's."""
    caps = config.caps
    anyones = [caps.usd_per_month_per_person, *(own.usd_per_month for own in caps.people.values())]
    if caps.usd_per_month_team is None and all(usd is None for usd in anyones):
        return []
    month = cost.this_month(tx.now, config.idle.timezone)
    report = cost.read(tx, month)
    spent = {row.owner: row.usd for row in report.by_owner if row.owner}
    names = [owner] if owner else spent
    found = [(name, caps.allowance(name).usd_per_month, spent.get(name, 0)) for name in names]
    found.append(("", caps.usd_per_month_team, report.total.usd))
    return [Budget(name, month.words, usd, used) for name, usd, used in found if usd is not None]
