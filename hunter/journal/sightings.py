"""Keeping up with what the cloud says of a resource, and for how long it has run."""

import json
from dataclasses import replace
from typing import Any

from hunter.journal import asks, attempts, duties, hunts
from hunter.journal.database import Tx
from hunter.model import SEEN_FIELDS, Resource, ResourceState, Sighting, Status

_DOWN_OR_STARTING = (Status.STOPPED, Status.PREEMPTED, Status.STARTING)
_LATE_START_S = 900


def is_news(resource: Resource, sighting: Sighting) -> bool:
    changed = any(getattr(resource, name) != getattr(sighting, name) for name in SEEN_FIELDS)
    return changed or asks.has_news(resource, sighting)


def has_come_up(resource: Resource, sighting: Sighting) -> bool:
    was_stopped = resource.status in (Status.STOPPED, Status.STOPPING)
    runs_anew = sighting.status is Status.RUNNING and sighting.started_at != resource.started_at
    return was_stopped and (runs_anew or sighting.status is Status.STARTING)


def observe(tx: Tx, resource: Resource, sighting: Sighting) -> Resource:
    """Store a sighting of `resource`, which was read in this transaction."""
    if resource.state is ResourceState.GONE:
        return resource
    seen: dict[str, Any] = {name: getattr(sighting, name) for name in SEEN_FIELDS}
    was_down_as_asked = resource.is_asked_to("stop") and resource.status in _DOWN_OR_STARTING
    resource = asks.note(tx, resource, sighting)
    if _was_started_by_hand(tx, resource, sighting):
        asks.spare_old_disk(tx, resource)
    if sighting.status is Status.RUNNING:
        if _has_outlived_its_stop(tx, resource, sighting, was_down_as_asked):
            resource = asks.assume(tx, resource, "run")
        _note_running(tx, resource, sighting)
        seen["why_off"] = None
        if resource.status in _DOWN_OR_STARTING:
            seen["parked"] = False
            if resource.state is ResourceState.KEPT and not duties.get(tx, resource.id, "mark"):
                seen["problem"] = None  # which was about its being down
    elif sighting.status.down:
        end_run(tx, resource.id, sighting.stopped_at or likely_end(tx, resource))
        _note_unseen_run(tx, resource, sighting)
    elif sighting.status is Status.STOPPING and resource.state is not ResourceState.SURPLUS:
        _note_unseen_run(tx, resource, sighting)
    tx.update("resources", resource.id, **seen | {name: json.dumps(seen[name]) for name in ("ssh", "hosts")})
    if resource.state is ResourceState.KEPT and sighting.status is not resource.status:
        hunts.touch(tx, resource.hunt_id)
    return replace(resource, **seen)


def end_run(tx: Tx, resource_id: int, at: float) -> None:
    """Close the open run, if there is one."""
    run = tx.one("SELECT * FROM runs WHERE resource_id = ? AND ended_at IS NULL", resource_id)
    if run is None:
        return
    ended_at = at if run["started_at"] <= at <= tx.now else max(tx.now, run["started_at"])
    tx.update("runs", run["id"], ended_at=ended_at)


def likely_end(tx: Tx, resource: Resource) -> float:
    """When a run ended, where the cloud does not say: at the machine's limit, or else now."""
    ends = [tx.now, resource.expires_at or tx.now]
    is_unclaimed = resource.state in (ResourceState.PENDING, ResourceState.HELD) and not resource.doubtful
    if is_unclaimed and resource.started_at and resource.offering.unclaimed_s:
        ends.append(resource.started_at + resource.offering.unclaimed_s)
    return min(ends)


def add_run(tx: Tx, resource_id: int, started_at: float, ended_at: float) -> None:
    """Record a run that is over, unless it is known already."""
    sql = "SELECT 1 FROM runs WHERE resource_id = ? AND coalesce(ended_at, 9e99) > ?"
    if not tx.value(sql, resource_id, started_at):
        tx.insert("runs", resource_id=resource_id, started_at=started_at, ended_at=ended_at)


def _note_unseen_run(tx: Tx, resource: Resource, sighting: Sighting) -> None:
    """A machine may have come up and gone down again since the last look."""
    if (started_at := sighting.started_at) is None:
        return
    limit_s = resource.offering.unclaimed_s
    if sighting.stopped_at and sighting.stopped_at > started_at:
        add_run(tx, resource.id, started_at, sighting.stopped_at)
    elif limit_s and not sighting.mark and started_at + limit_s <= tx.now:
        add_run(tx, resource.id, started_at, started_at + limit_s)  # the cloud gives no time for the stop


def _was_started_by_hand(tx: Tx, resource: Resource, sighting: Sighting) -> bool:
    """If it has come up, and neither the cloud did that nor a start of ours, which may land late."""
    if sighting.restarted_by_cloud or not has_come_up(resource, sighting):
        return False
    started_at = sighting.started_at if sighting.status is Status.RUNNING else None
    return not attempts.has_started(tx, resource.id, (started_at or tx.now) - _LATE_START_S)


def _has_outlived_its_stop(tx: Tx, resource: Resource, running: Sighting, was_down: bool) -> bool:
    """Whether somebody has started it with no word in the mark, as in the cloud's console."""
    if resource.asked is None or resource.asked.verb != "stop":
        return False
    if duties.get(tx, resource.id, "stop") or attempts.is_open(tx, resource.id):
        return False  # the stop is yet to come, or it has met a start of ours
    return was_down or (running.started_at or 0) > resource.asked.at


def _note_running(tx: Tx, resource: Resource, sighting: Sighting) -> None:
    started_at = min(sighting.started_at or tx.now, tx.now)
    last = tx.one("SELECT * FROM runs WHERE resource_id = ? ORDER BY id DESC LIMIT 1", resource.id)
    if last and last["ended_at"] is None:
        if not (sighting.stopped_at and last["started_at"] < sighting.stopped_at <= started_at):
            return
        end_run(tx, resource.id, sighting.stopped_at)  # it was stopped and started between two looks
    elif last and started_at < last["ended_at"]:
        started_at = tx.now  # this cloud reports only the first start
    tx.insert("runs", resource_id=resource.id, started_at=started_at)
