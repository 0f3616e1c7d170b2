"""Telling people, once a month each, that a budget is nearly spent and that it is spent."""

from hunter.config import Config
from hunter.journal import Tx
from hunter.watch.notices.addressing import Addresser
from hunter.watch.notices.kinds import BudgetWarning, Notice
from hunter.watch.reports import budgets

_WARN_AT = 0.8


def warn(tx: Tx, addresser: Addresser, config: Config) -> list[Notice]:
    notices: list[Notice] = []
    for budget in budgets.read(tx, config):
        # With the amount in it, a budget that was raised warns again.
        news = f"{budget.month}: {'all' if budget.is_spent else 'most'} of {budget.usd}"
        if budget.spent_usd >= _WARN_AT * budget.usd and _claim(tx, budget.owner, news):
            readers = (budget.owner,) if budget.owner or config.idle.channel else config.slack.admins
            notices += [BudgetWarning(*addresser.to(reader), budget) for reader in readers]
    return notices


def _claim(tx: Tx, owner: str, news: str) -> bool:
    if tx.value("SELECT news FROM budget_warnings WHERE owner = ?", owner) == news:
        return False
    tx.run("INSERT OR REPLACE INTO budget_warnings VALUES (?, ?)", owner, news)
    return True
