"""`idle.auto_stop`: warn, hear that the warning arrived, wait, judge again, and only then stop."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, replace

from hunter import clouds
from hunter.config.schema import IdleConfig
from hunter.journal import Tx, use
from hunter.model import Resource
from hunter.watch.idle.findings import Assessment
from hunter.watch.idle.judge import Use
from hunter.watch.notices.kinds import Addresser, Notice, Stopped, StopWarning, per_owner

_RETRY_S = 3600  # after a stop that did not take
_MOST_MACHINES = 100  # in one warning, so that its message can name them all


@dataclass(frozen=True, slots=True)
class _Warning:
    key: str
    run: int
    issued_at: float
    delivered_at: float | None = None
    stop_sent_at: float | None = None
    machines: int = 1  # how many it named


def warn(tx: Tx, assessments: Sequence[Assessment], addresser: Addresser, config: IdleConfig) -> list[Notice]:
    """Withdraw the warnings that no longer hold, and warn of the idle machines that have none."""
    warnings = _warnings(tx)
    for each in assessments:
        warning = warnings.get(each.machine.id)
        if warning and not (config.auto_stop and _holds(tx, warning, each, config)):
            _withdraw(tx, [each.machine.id])
    standing = _standing(tx)
    _withdraw(tx, warnings.keys() - standing.keys())
    if not config.auto_stop:
        return []
    unwarned = [each for each in assessments if _may_stop(each, config) and each.machine.id not in standing]
    notices: list[Notice] = []
    for owner, group in per_owner(unwarned):
        for at in range(0, len(group), _MOST_MACHINES):
            named = group[at : at + _MOST_MACHINES]
            notice = StopWarning(*addresser.to(owner), named, config.auto_stop_grace)
            for each in named:
                run = use.latest_run(tx, each.machine.id)
                _put(tx, each.machine.id, _Warning(notice.key, run, tx.now, machines=len(named)))
            notices.append(notice)
    return notices


def stands(tx: Tx, key: str) -> bool:
    return any(warning.key == key for warning in _standing(tx).values())


def delivered(tx: Tx, key: str) -> None:
    for resource_id, warning in _warnings(tx).items():
        if warning.key == key and warning.delivered_at is None:
            _put(tx, resource_id, replace(warning, delivered_at=tx.now))


def take_due(tx: Tx, assessments: Sequence[Assessment], config: IdleConfig) -> list[Assessment]:
    """The machines to stop now. Call `warn` first, on the same assessments."""
    warnings, due = _warnings(tx), []
    for each in assessments:
        warning = warnings.get(each.machine.id)
        if warning is None or warning.delivered_at is None or not _may_stop(each, config):
            continue
        grace_over = each.at >= warning.delivered_at + config.auto_stop_grace
        if grace_over and tx.now >= (warning.stop_sent_at or 0) + _RETRY_S:
            _put(tx, each.machine.id, replace(warning, stop_sent_at=tx.now))
            due.append(each)
    return due


def stopped(tx: Tx, machines: Sequence[Resource], addresser: Addresser) -> list[Notice]:
    """Goes by the journal, so the owner is told even if the process that sent the stop has died."""
    warnings = _warnings(tx)
    down = [machine for machine in machines if machine.status.down and machine.id in warnings]
    _withdraw(tx, warnings.keys() - {machine.id for machine in machines if not machine.status.down})
    by_us = [machine for machine in down if warnings[machine.id].stop_sent_at]
    return [Stopped(*addresser.to(owner), group) for owner, group in per_owner(by_us)]


def _may_stop(assessment: Assessment, config: IdleConfig) -> bool:
    loses_data = assessment.machine.offering.local_ssd and not config.auto_stop_local_ssd
    not_ours = assessment.machine.team and not config.auto_stop_team
    spared = assessment.kept or loses_data or not_ours or clouds.why_not_stop(assessment.machine)
    return assessment.use is Use.IDLE and not spared


def _standing(tx: Tx) -> dict[int, _Warning]:
    """A warning that is still on its way is void once it is untrue of any machine that it names."""
    warnings = _warnings(tx)
    left = Counter(warning.key for warning in warnings.values())
    return {
        resource_id: warning
        for resource_id, warning in warnings.items()
        if warning.delivered_at is not None or left[warning.key] >= warning.machines
    }


def _holds(tx: Tx, warning: _Warning, assessment: Assessment, config: IdleConfig) -> bool:
    """Not if the machine has been used, kept or restarted since, even while nobody was watching.

    A lack of figures shows none of that, so it only puts off the stop.
    """
    machine, idle_since = assessment.machine, assessment.verdict.idle_since
    unwatched = assessment.use is Use.UNKNOWN and idle_since is None
    still_idle = _may_stop(assessment, config) and (idle_since or tx.now) <= warning.issued_at
    was_kept = (machine.quiet_until or 0) > warning.issued_at
    return (unwatched or still_idle) and not was_kept and use.latest_run(tx, machine.id) == warning.run


def _warnings(tx: Tx) -> dict[int, _Warning]:
    return {resource_id: _Warning(*rest) for resource_id, *rest in tx.all("SELECT * FROM stop_warnings")}


def _put(tx: Tx, resource_id: int, warning: _Warning) -> None:
    sql = "INSERT OR REPLACE INTO stop_warnings VALUES (?, ?, ?, ?, ?, ?, ?)"
    tx.run(sql, resource_id, *astuple(warning))


def _withdraw(tx: Tx, resource_ids: Iterable[int]) -> None:
    for resource_id in resource_ids:
        tx.run("DELETE FROM stop_warnings WHERE resource_id = ?", resource_id)
