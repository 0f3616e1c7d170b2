"""Keys that outlive a journal, as a label that each create carries. This format is released: only add to it.

hunter-key = HASH_OF_OWNER_AND_KEY[-HASH_OF_REQUEST]
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from hunter.journal import actions, asks, copies, duties, hunts, machines, resources
from hunter.journal.database import Tx
from hunter.model import KEY_LABEL, OWNER_LABEL, Hunt, Request, Resource, label_value
from hunter.request import describe


def labels(owner: str, request: Request, *, job: bool = False) -> tuple[tuple[str, str], ...]:
    """What a hunt's creates say of who asked. `owner` is as it was typed.

    A job deletes its machines, so its label names no request, and no other hunt takes them over.
    """
    found = {OWNER_LABEL: label_value(owner)}
    if request.key and not request.local_key:
        found[KEY_LABEL] = _whose(owner, request.key) if job else _label(owner, request.key, request)
    return tuple(found.items())


def made_with(found: Mapping[str, str], owners: Iterable[str], key: str) -> bool:
    """Whether these are the labels of a create with that key, whatever it asked for."""
    return found.get(KEY_LABEL, "").partition("-")[0] in (_whose(owner, key) for owner in owners)


def outlives_journal(hunt: Hunt) -> bool:
    return KEY_LABEL in dict(hunt.labels) and not hunt.open_ended


def won_elsewhere(tx: Tx, hunt: Hunt, owners: Iterable[str]) -> list[Resource]:
    """The machines that were won with this hunt's key and request, and are in no hunt of this journal."""
    wanted = {_label(owner, hunt.key or "", hunt.request) for owner in owners}
    found = resources.live(tx, "state = 'kept' AND hunt_id IS NULL AND owner = ?", hunt.owner)
    return [machine for machine in found if machine.labels.get(KEY_LABEL) in wanted]


def let_go(tx: Tx, hunt: Hunt) -> None:
    """A key no longer stands for a machine that has moved, or that another journal adopts or deletes."""
    for machine in machines.of_hunt(tx, hunt.id):
        if machine.team or machine.is_asked_to("delete") or _has_moved(tx, machine):
            tx.update("resources", machine.id, hunt_id=None)
            hunts.touch(tx, hunt.id)


def _has_moved(tx: Tx, machine: Resource) -> bool:
    """Another journal's copy has the key and the index of its original, which it has asked to stay down."""
    if copies.copy_of(tx, machine):
        return True
    if not (machine.is_asked_to("stop") and KEY_LABEL in machine.labels):
        return False
    newer = resources.live(tx, "state = 'kept' AND team AND created_at > ?", machine.started_at or 0)
    place = machine.labels[KEY_LABEL], machine.index
    return any((each.labels.get(KEY_LABEL), each.index) == place for each in newer)


def take_over(tx: Tx, hunt_id: int, machine_ids: Sequence[int]) -> Hunt:
    """Make as many of these machines the hunt's own as it lacks."""
    hunt = hunts.get(tx, hunt_id)
    found = [resources.get(tx, each) for each in machine_ids]
    found = [m for m in found if m.condition is None and m.hunt_id is None and not m.is_asked_to("delete")]
    if hunt.request.same_zone:  # a set is never topped up
        zones = [machine.offering.zone for machine in found]
        whole = next((zone for zone in zones if zones.count(zone) >= hunt.wanted), None)
        found = [machine for machine in found if machine.offering.zone == whole and not hunt.won]
    found.sort(key=lambda each: (each.status.down, each.index, -(each.started_at or 0)))  # a copy goes first
    found = found[: hunt.wanted - hunt.won]
    if not (found and hunt.state.active):
        return hunt
    for machine in found:  # two journals that hunted at once gave out the same indexes
        index = resources.unused_index(tx, hunt.id, machine.index)
        tx.update("resources", machine.id, hunt_id=hunt.id, team=False, index=index, hook_started=True)
        actions.add(tx, hunt.actor, "adopt", machine.name, f"found by the key of hunt {hunt.id}")
        asks.add(tx, machine, "keep")  # another journal may hold a delete that never reached the mark
        duties.add(tx, machine.id, "mark", hunt.process or "")
    return hunts.set_won(tx, hunt, hunt.won + len(found))


def _label(owner: str, key: str, request: Request) -> str:
    return f"{_whose(owner, key)}-{_hash(describe(replace(request.goal(), count=1)))[:6]}"


def _whose(owner: str, key: str) -> str:
    return _hash(f"{owner}\n{key}")[:16]


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
