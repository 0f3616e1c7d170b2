"""What people have asked of a machine, through this journal or through another. The latest ask holds.

`resources.asked` is the latest that this journal knows of, and the machine's mark carries it to the others.
Every look passes through `note` before the hunter restarts, stops or deletes a machine.
"""

import json
import math
from dataclasses import replace

from hunter.journal import duties, hunts, meta
from hunter.journal.database import Tx
from hunter.model import JOURNAL_LABEL, Ask, Resource, Sighting, Verb, latest_ask


def add(tx: Tx, machine: Resource, verb: Verb) -> None:
    """A person asks. That comes after any ask that is known here, whatever the clocks say."""
    known_at = machine.asked.at if machine.asked else 0
    ask = Ask(verb, max(math.ceil(tx.now), known_at + 1))
    machine = _follow(tx, machine, latest_ask(ask, machine.asked) or ask)
    if verb == "keep":  # even if it has left a stop standing
        _call_off(tx, machine)


def assume(tx: Tx, machine: Resource, verb: Verb) -> Resource:
    """Nobody asks just now, so this gives way to any ask that is not yet known here."""
    ask = Ask(verb, machine.asked.at if machine.asked else 0)
    tx.update("resources", machine.id, asked=str(ask))
    return replace(machine, asked=ask)


def has_news(machine: Resource, sighting: Sighting) -> bool:
    """Whether the cloud shows something that was asked through another journal, and is not known here."""
    return any(news(machine, sighting) for news in (_other_ask, _other_keep, _other_journal))


def note(tx: Tx, machine: Resource, sighting: Sighting) -> Resource:
    """Follow what a look shows that people have asked. `machine` was read in this transaction."""
    if ask := _other_ask(machine, sighting):
        machine = _follow(tx, machine, ask)
        if ask.verb == "run":
            spare_old_disk(tx, machine)
    until = _other_keep(machine, sighting)
    if until and not duties.get(tx, machine.id, "mark"):  # or else a newer one is yet to be written
        tx.update("resources", machine.id, quiet_until=until)
        machine = _call_off(tx, replace(machine, quiet_until=until))
    if _other_journal(machine, sighting):
        machine = _call_off(tx, _change_hands(tx, machine, sighting))
    return machine


def spare_old_disk(tx: Tx, machine: Resource) -> None:
    """A job's old disk that somebody starts is theirs."""
    tx.run("UPDATE placements SET spared = true WHERE resource_id = ? AND state = 'replaced'", machine.id)


def _other_ask(machine: Resource, sighting: Sighting) -> Ask | None:
    ask = latest_ask(machine.asked, sighting.mark.ask if sighting.mark else None)
    return None if ask == machine.asked else ask


def _other_keep(machine: Resource, sighting: Sighting) -> float | None:
    until = sighting.mark.keep_until if sighting.mark else None
    return until if until and abs(until - (machine.quiet_until or 0)) >= 1 else None


def _other_journal(machine: Resource, sighting: Sighting) -> bool:
    """`adopt` rewrites the labels that name the journal and the owner."""
    journal = sighting.labels.get(JOURNAL_LABEL)
    return machine.kept_at is not None and journal not in (None, machine.labels.get(JOURNAL_LABEL))


def _follow(tx: Tx, machine: Resource, ask: Ask) -> Resource:
    machine = replace(machine, asked=ask)
    tx.update("resources", machine.id, asked=str(ask))
    if ask.verb == "keep":
        return _call_off(tx, machine)
    return _drop_stop(tx, machine) if ask.verb == "run" else machine


def _call_off(tx: Tx, machine: Resource) -> Resource:
    """Somebody wants it, so no job that is on it now deletes it, and only a person's stop goes on."""
    tx.run("UPDATE placements SET spared = true WHERE resource_id = ?", machine.id)
    return machine if machine.is_asked_to("stop") else _drop_stop(tx, machine)


def _drop_stop(tx: Tx, machine: Resource) -> Resource:
    if not duties.get(tx, machine.id, "stop"):
        return machine
    duties.drop(tx, machine.id, "stop")
    tx.update("resources", machine.id, parked=False, problem=None)
    return replace(machine, parked=False, problem=None)


def _change_hands(tx: Tx, machine: Resource, sighting: Sighting) -> Resource:
    is_theirs = sighting.labels[JOURNAL_LABEL] != meta.get(tx, "uuid")
    labels = json.dumps(dict(sighting.labels))
    tx.update("resources", machine.id, team=is_theirs, labels=labels, seen_at=tx.now)
    hunts.touch(tx, machine.hunt_id)
    return replace(machine, team=is_theirs, labels=sighting.labels)
