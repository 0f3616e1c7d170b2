"""`idle.auto_stop`: warn, hear that the warning arrived, wait, judge again, and only then stop."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from hunter.config.idle import IdleConfig
from hunter.journal import Tx, memos, use
from hunter.machines.addressing import Addresser, per_owner
from hunter.machines.findings import Assessment
from hunter.machines.judge import Use
from hunter.machines.notices import Notice, Stopped, StopWarning
from hunter.model import Resource

_KIND = "notice.stop"
_RETRY_S = 3600  # after a stop that did not take


@dataclass(frozen=True, slots=True)
class _Warning:
    key: str
    run: int
    issued_at: float
    delivered_at: float | None = None
    stop_sent_at: float | None = None


def warn(tx: Tx, assessments: Sequence[Assessment], addresser: Addresser, config: IdleConfig) -> list[Notice]:
    """Withdraw the warnings that no longer hold, and warn of the idle machines that have none."""
    warnings, unwarned = _warnings(tx), []
    for each in assessments:
        eligible = config.auto_stop and _may_stop(each)
        warning = warnings.get(each.machine.id)
        if not (eligible and warning and _holds(tx, warning, each)):
            memos.drop(tx, _KIND, str(each.machine.id))
            unwarned += [each] if eligible else []
    notices: list[Notice] = []
    for owner, group in per_owner(unwarned):
        notices.append(notice := StopWarning(*addresser.to(owner), group, config.auto_stop_grace))
        for each in group:
            _put(tx, each.machine.id, _Warning(notice.key, use.latest_run(tx, each.machine.id), tx.now))
    return notices


def delivered(tx: Tx, key: str) -> None:
    for resource_id, warning in _warnings(tx).items():
        if warning.key == key and warning.delivered_at is None:
            _put(tx, resource_id, replace(warning, delivered_at=tx.now))


def take_due(tx: Tx, assessments: Sequence[Assessment], config: IdleConfig) -> list[Assessment]:
    """The machines to stop now. Call `warn` first, on the same assessments."""
    warnings, due = _warnings(tx), []
    for each in assessments:
        warning = warnings.get(each.machine.id)
        if warning is None or warning.delivered_at is None:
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
    use.drop_memos(tx, _KIND, but={machine.id for machine in machines if not machine.status.down})
    by_us = [machine for machine in down if warnings[machine.id].stop_sent_at]
    return [Stopped(*addresser.to(owner), group) for owner, group in per_owner(by_us)]


def _may_stop(assessment: Assessment) -> bool:
    return assessment.use is Use.IDLE and not assessment.kept and not assessment.machine.offering.local_ssd


def _holds(tx: Tx, warning: _Warning, assessment: Assessment) -> bool:
    """Not if the machine has been used, kept or restarted since, even while nobody was watching."""
    machine = assessment.machine
    return (
        (assessment.verdict.idle_since or tx.now) <= warning.issued_at
        and (machine.quiet_until or 0) <= warning.issued_at
        and use.latest_run(tx, machine.id) == warning.run
    )


def _warnings(tx: Tx) -> dict[int, _Warning]:
    return {resource_id: _Warning(**value) for resource_id, value in use.memos_of(tx, _KIND).items()}


def _put(tx: Tx, resource_id: int, warning: _Warning) -> None:
    memos.put(tx, _KIND, str(resource_id), asdict(warning))
