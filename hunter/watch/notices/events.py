"""Notices that cannot wait for the morning: a machine's events, and a budget that is nearly spent."""

from collections.abc import Collection, Sequence

from hunter.config import Config
from hunter.config.schema import IdleConfig
from hunter.journal import Tx, use
from hunter.model import Resource, Status
from hunter.watch.idle.findings import Assessment
from hunter.watch.notices.kinds import (
    Addresser,
    Alert,
    BudgetWarning,
    Expiring,
    Notice,
    SwitchedOff,
    per_owner,
)
from hunter.watch.reports.cost import budgets

ALERTED, EXPIRING, DOWN = "alerted", "expiring", "down"
_LEAST_IDLE_S = 1800
_LONGEST_LEAD_S = 3600
_WARN_AT = 0.8


def was_told(tx: Tx, event: str, machine: Resource) -> bool:
    sql = "SELECT run FROM told_events WHERE resource_id = ? AND event = ?"
    return bool(tx.value(sql, machine.id, event) == use.latest_run(tx, machine.id))


def claim(tx: Tx, event: str, machine: Resource) -> bool:
    """True once for each run."""
    if was_told(tx, event, machine):
        return False
    run = use.latest_run(tx, machine.id)
    tx.run("INSERT OR REPLACE INTO told_events VALUES (?, ?, ?)", machine.id, event, run)
    return True


def forget_all_but(tx: Tx, machines: Sequence[Resource]) -> None:
    wanted = {machine.id for machine in machines}
    for resource_id in {row[0] for row in tx.all("SELECT resource_id FROM told_events")} - wanted:
        tx.run("DELETE FROM told_events WHERE resource_id = ?", resource_id)


def alerts(
    tx: Tx, assessments: Sequence[Assessment], told: Collection[int], addresser: Addresser, config: IdleConfig
) -> list[Notice]:
    """`told` are the machines in a reminder that goes out now, which says all that an alert would."""
    costly = [
        each
        for each in assessments
        if not each.kept
        and (each.idle_s or 0) >= _LEAST_IDLE_S
        and each.idle_usd is not None
        and each.idle_usd >= config.alert_usd
    ]
    new = [each for each in costly if claim(tx, ALERTED, each.machine) and each.machine.id not in told]
    return [Alert(*addresser.to(owner), group) for owner, group in per_owner(new)]


def expiring(tx: Tx, machines: Sequence[Resource], addresser: Addresser) -> list[Notice]:
    # Those that are nearly due join in, so that a fleet which came up over minutes makes one notice.
    near = [m for m in machines if _ends_soon(m, tx.now, 1.25) and not was_told(tx, EXPIRING, m)]
    notices: list[Notice] = []
    for owner, group in per_owner(near):
        if any(_ends_soon(machine, tx.now, 1) for machine in group):
            fates = [(machine, machine.expiry_action) for machine in group if claim(tx, EXPIRING, machine)]
            notices += [
                Expiring(*addresser.to(owner), tuple(m for m, its in fates if its == then), then)
                for then in dict.fromkeys(then for _, then in fates)
            ]
    return notices


def switched_off(tx: Tx, machines: Sequence[Resource], addresser: Addresser) -> list[Notice]:
    off = [machine for machine in machines if machine.status.down and machine.why_off]
    new = [machine for machine in off if claim(tx, DOWN, machine)]
    return [SwitchedOff(*addresser.to(owner), group) for owner, group in per_owner(new)]


def _ends_soon(machine: Resource, now: float, leads: float) -> bool:
    """The lead is an hour, or a quarter of a shorter run."""
    if machine.status is not Status.RUNNING or machine.expires_at is None:
        return False
    lead_s = min(_LONGEST_LEAD_S, (machine.expires_at - (machine.started_at or 0)) / 4)
    return 0 < machine.expires_at - now <= lead_s * leads


def budget_warnings(tx: Tx, addresser: Addresser, config: Config) -> list[Notice]:
    notices: list[Notice] = []
    for budget in budgets(tx, config):
        # With the amount in it, a budget that was raised warns again.
        news = f"{budget.month}: {'all' if budget.is_spent else 'most'} of {budget.usd}"
        if budget.spent_usd >= _WARN_AT * budget.usd and _claim_budget_news(tx, budget.owner, news):
            readers = (budget.owner,) if budget.owner or config.idle.channel else config.slack.admins
            notices += [BudgetWarning(*addresser.to(reader), budget) for reader in readers]
    return notices


def _claim_budget_news(tx: Tx, owner: str, news: str) -> bool:
    if tx.value("SELECT news FROM budget_warnings WHERE owner = ?", owner) == news:
        return False
    tx.run("INSERT OR REPLACE INTO budget_warnings VALUES (?, ?)", owner, news)
    return True
