"""Telling an owner that somebody else stopped, started or deleted their machine.

The audit says what was asked. The owner hears once the cloud has done it or refused it, or if it is slow.
"""

from dataclasses import astuple, dataclass, replace

from hunter.config.slack import People, is_user_id
from hunter.journal import Tx, actions, duties, machines, meta, resources, use
from hunter.model import Actor, Origin, Resource, ResourceState, Status
from hunter.watch.notices.kinds import ActedOn, Addresser, Notice, Result

AUTO_STOP = Actor("idle.auto_stop", Origin.CLI, restricted=False)  # which has a notice of its own
_VERBS = ("stop", "start", "delete")
_NEWS_S = 86400  # a journal's first bot does not tell its whole history
_SLOW_S = 300


@dataclass(frozen=True, slots=True)
class _Act:
    resource_id: int
    verb: str
    actor: str
    at: float
    delay_told: bool = False


_Due = dict[tuple[str, str, str, Result], dict[_Act, Resource]]  # by owner, actor, verb and result


def due(tx: Tx, people: People) -> _Due:
    """What one person asked of several machines waits for them all, so that it makes one notice."""
    found: _Due = {}
    under_way = set()
    for act in _open(tx, people):
        machine = resources.get(tx, act.resource_id)
        alike, result = (machine.owner, act.actor, act.verb), _result(tx, act, machine)
        if result == "unconfirmed" and act.delay_told:
            continue
        if result == "unconfirmed" and not machine.problem and tx.now - act.at < _SLOW_S:
            under_way.add(alike)
        found.setdefault((*alike, result), {})[act] = machine
    return {key: group for key, group in found.items() if key[:3] not in under_way}


def tell(tx: Tx, addresser: Addresser, people: People) -> list[Notice]:
    for act in _open(tx, people):
        _put(tx, act)
    meta.put(tx, "actions_told", str(actions.latest_id(tx)))
    notices: list[Notice] = []
    for (owner, by, verb, result), group in due(tx, people).items():
        notices.append(ActedOn(*addresser.to(owner), by, verb, tuple(group.values()), result))
        for act in group:
            if result == "unconfirmed":
                _put(tx, replace(act, delay_told=True))
            else:
                tx.run("DELETE FROM open_acts WHERE resource_id = ? AND verb = ?", act.resource_id, verb)
    return notices


def _open(tx: Tx, people: People) -> list[_Act]:
    """Those that are stored, and those that the audit has gained since."""
    found = [_Act(*row) for row in tx.all("SELECT * FROM open_acts")]
    told = meta.get(tx, "actions_told")
    for action in actions.after(tx, int(told or 0), since=0 if told else tx.now - _NEWS_S):
        by = people.person(action.who)
        if action.verb not in _VERBS or by == AUTO_STOP.name:
            continue
        for machine in resources.named(tx, action.subject)[:1]:
            if is_user_id(machine.owner) and by != machine.owner:
                found.append(_Act(machine.id, action.verb, by, action.at))
    return list({(act.resource_id, act.verb): act for act in found}.values())


def _result(tx: Tx, act: _Act, machine: Resource) -> Result:
    if act.verb == "delete":
        if machine.state is ResourceState.SURPLUS:
            return "unconfirmed"
        return "done" if machine.gone_at else "failed"
    if act.verb == "start":
        return _result_of_start(tx, act, machine)
    if duties.get(tx, machine.id, "stop"):
        return "unconfirmed"
    was_restarted = (use.previous_end(tx, machine.id) or 0) >= act.at
    return "done" if machine.status.down or was_restarted else "failed"


def _result_of_start(tx: Tx, act: _Act, machine: Resource) -> Result:
    start = machines.last_start(tx, machine.id)
    if start and start.created_at >= act.at:
        if not start.state.ended:
            return "unconfirmed"
        return "done" if start.won else "failed"
    # A job starts its machine with no hunt for that.
    if machine.status is Status.RUNNING or (machine.started_at or 0) >= act.at:
        return "done"
    return "failed" if machine.parked or machine.gone_at else "unconfirmed"


def _put(tx: Tx, act: _Act) -> None:
    tx.run("INSERT OR REPLACE INTO open_acts VALUES (?, ?, ?, ?, ?)", *astuple(act))
