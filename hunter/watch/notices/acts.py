"""Telling an owner that somebody else stopped, started or deleted their machine. It goes by the audit."""

from hunter.config.slack import People, is_user_id
from hunter.journal import Tx, actions, meta, resources
from hunter.model import Action, Actor, Origin, Resource
from hunter.watch.notices.addressing import Addresser
from hunter.watch.notices.kinds import ActedOn, Notice

AUTO_STOP = Actor("idle.auto_stop", Origin.CLI, restricted=False)  # which has a notice of its own
_VERBS = ("stop", "start", "delete")
_NEWS_S = 86400  # a journal's first bot does not tell its whole history


def untold(tx: Tx, people: People) -> list[tuple[Action, Resource]]:
    told = meta.get(tx, "actions_told")
    found = actions.after(tx, int(told or 0), since=0 if told else tx.now - _NEWS_S)
    return [
        (action, machine)
        for action in found
        if action.verb in _VERBS
        for machine in resources.named(tx, action.subject)[:1]
        if people.person(action.who) not in (machine.owner, AUTO_STOP.name)
    ]


def tell(tx: Tx, addresser: Addresser, people: People) -> list[Notice]:
    """One notice for all that one person did in one way to one owner's machines."""
    groups: dict[tuple[str, str, str], dict[int, Resource]] = {}
    for action, machine in untold(tx, people):
        if is_user_id(machine.owner):
            alike = machine.owner, people.person(action.who), action.verb
            groups.setdefault(alike, {})[machine.id] = machine
    meta.put(tx, "actions_told", str(actions.latest_id(tx)))
    return [
        ActedOn(*addresser.to(owner), by, verb, tuple(group.values()))
        for (owner, by, verb), group in groups.items()
    ]
