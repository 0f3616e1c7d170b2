"""The promise, checked against the clouds' own state and the story's notes of what people asked and saw."""

from collections import Counter

from hunter import catalog
from hunter.model import HUNT_LABEL, HuntState, Status

_HOUR_S = 3600


def _rows(story):
    return {row["name"]: row for row in story.world.disk.db.execute("SELECT * FROM resources")}


def _ours(story):
    return [machine for machine in story.world.alive() if machine.name not in story.foreign]


def safety(story):
    """What must hold at every moment."""
    rows = _rows(story)
    for machine in _ours(story):
        assert machine.name in rows, f"{machine.name} exists, and the journal has never heard of it"
        if not story.very_late:
            assert rows[machine.name]["state"] != "gone", (
                f"{machine.name} exists, and the journal calls it gone"
            )
    untouched = {machine.name for machine in story.world.alive() if machine.status is Status.RUNNING}
    assert story.foreign <= untouched, f"touched what is not ours: {story.foreign - untouched}"
    for created in story.world.history():
        if created.delete_asked_at is not None and created.name not in story.asked_to_delete:
            _check_delete(story, created, rows[created.name])


def _check_delete(story, created, row):
    if created.name in story.handed_over or row["kept_at"] is not None:
        request = story.world.disk.db.execute(
            "SELECT text FROM hunts WHERE id = ?", (row["hunt_id"],)
        ).fetchone()
        consent = "--keep-alive" in request["text"] and created.name in story.taken_away
        assert consent, f"{created.name} was handed over, and deleted with nobody asking"
    elif created.up_at and not story.jumps and not story.very_late:
        ran_s = row["surplus_at"] - created.up_at
        in_use = ran_s > _HOUR_S + 60 and created.name not in story.taken_away
        assert not in_use, f"{created.name} had run for {ran_s:.0f} s, and was deleted with nobody asking"


def converged(story, listed, snapshots):
    """What must hold once the faults have stopped and a cleanup has run."""
    safety(story)
    alive = _ours(story)
    assert sorted(m.name for m in alive) == sorted(m.name for m in listed), "the clouds and `list` differ"
    lost = story.handed_over.keys() - {m.name for m in alive} - story.asked_to_delete - story.taken_away
    assert not lost, f"handed over, and gone: {lost}"
    hunts = {snapshot.hunt.id: snapshot.hunt for snapshot in snapshots}
    for hunt_id, count in Counter(int(machine.labels[HUNT_LABEL]) for machine in alive).items():
        assert count <= hunts[hunt_id].wanted, f"hunt {hunt_id} has {count} machines"
    for key, count in Counter(hunts[machine.hunt_id].key for machine in listed).items():
        assert key is None or count <= max(h.wanted for h in hunts.values() if h.key == key), (
            f"key {key}: {count}"
        )
    for hunt in hunts.values():
        assert hunt.state.ended, f"hunt {hunt.id} is still {hunt.state}"
        assert "itself failed" not in (hunt.error or ""), hunt.error
        machines = [machine for machine in listed if machine.hunt_id == hunt.id]
        assert not hunt.request.same_zone or len({m.offering.zone for m in machines}) <= 1
        runners = story.runners.get(hunt.id)
        if hunt.state is HuntState.CANCELLED and runners and hunt.id not in story.cancelled:
            died = "died" in (hunt.error or "")
            assert not died or any(p.killed or p.gave_up for p in runners), f"hunt {hunt.id} was reaped alive"


def afterwards(story):
    rows = _rows(story)
    for created in story.world.history():
        places = story.places.get(rows[created.name]["hunt_id"])
        if places and created.zone.startswith("vast-"):
            assert catalog.VAST in places, f"{created.name} left {places}"
        elif places:
            assert catalog.in_places(places, created.zone, catalog.region_of(created.zone)), f"left {places}"
    rate = story.world.config["limits"]["writes_per_second"]
    for process in story.processes:
        times = process.writes
        for first, last in zip(times, times[3 * rate + 1 :], strict=False):
            assert last - first > 2, f"{process.name} passed the rate limit"
