"""The promise, checked against the clouds' own state and the story's notes of what people asked and saw."""

import json
from collections import Counter

from hunter import catalog
from hunter.demo.compute import guest
from hunter.engine.scheduling.policy import DUPLICATE_S
from hunter.model import HUNT_LABEL, MARK_LABEL, HuntState, Status
from hunter.support.units import parse_duration
from tests.torture import weather
from tests.world import ANN

_HOUR_S = 3600


def _rows(story):
    return {row["name"]: row for row in story.world.disk.db.execute("SELECT * FROM resources")}


def _was_pruned(story, name):
    sql = "SELECT 1 FROM pruned_names WHERE instr(endings, ?)"
    return story.very_late and story.world.disk.db.execute(sql, (name.rpartition("-")[2],)).fetchone()


def _ours(story):
    return [machine for machine in story.world.alive() if machine.name not in story.foreign]


def _statuses(story):
    return ((machine.name, machine.status) for machine in story.world.alive())


def running(story):
    return {machine.name for machine in _ours(story) if machine.status is Status.RUNNING}


def _marked(story):
    world = story.world
    on_gce = (world.gce.machine(each.name, world.now) for each in world.gce.alive(world.now))
    return {each.name for each in on_gce if guest.fields(each, "hunter-mark")} | {
        each.name for each in world.alive() if MARK_LABEL in each.labels
    }


def nothing_left_out(story, before, shown):
    """Of what ran all through a `list`, it may omit only a create that another process is following."""
    rows, locks = _rows(story), story.world.disk.locks()
    for name in (before & running(story)) - {each.name for each in shown}:
        row = rows.get(name)
        followed = row and row["process"] and locks.is_held(row["process"]) and row["cloud_id"] is None
        if not (followed or story.very_late or story.jumps):
            story.violations.append(f"`list` left out {name}")


def run_left_nothing(story, hunt):
    """A command that ends well has only its machines left running."""
    rows = _rows(story)
    if story.world.disk.db.execute("SELECT ended_at FROM hunts WHERE id = ?", (hunt.id,)).fetchone()[0]:
        for machine in _ours(story):
            mine = machine.labels.get(HUNT_LABEL) == str(hunt.id) and not story.very_late
            if mine and rows[machine.name]["kept_at"] is None:
                story.violations.append(f"hunt {hunt.id} ended well, and left {machine.name}")


def call(story, process, cloud, kind, call):
    """What must hold as a create, delete, stop or start leaves. Vast.ai's calls carry no name."""
    if cloud == "vast":
        return
    name = call.path.removesuffix("/stop").removesuffix(":stop").rpartition("/")[2]
    if kind == "create":
        name = call.query.get("nodeId") or call.body["name"]
    row = story.world.disk.db.execute("SELECT * FROM resources WHERE name = ?", (name,)).fetchone()
    if kind == "create" and row is None:
        story.violations.append(f"{name} was created before it was recorded")
    if kind == "create" and cloud == "gce" and row and name not in story.sent and not story.restored:
        # A create that a dead process recorded is sent again to learn its fate, and takes no slot.
        runner = story.world.disk.db.execute("SELECT process FROM hunts WHERE id = ?", (row["hunt_id"],))
        resent = runner.fetchone()[0] != row["process"] or name in process.older_rows
        story.sent[name] = None if resent else process, row["hunt_id"]
        _check_width(story, process, name, row)
    if kind == "delete" and (row is None or row["surplus_at"] is None):
        story.violations.append(f"{name} was deleted before it was surplus")
    if kind == "delete" and (name, Status.PREEMPTED) in _statuses(story):
        story.taken_away.add(name)  # the cloud may do that of itself
    if kind == "delete" and cloud == "gce" and (name, Status.STOPPED) in _statuses(story):
        record = story.world.gce.machine(name, story.world.now).off_record or ""
        story.unclaimed |= {name} if "unclaimed" in record else set()
    asked = name in story.asked_to_delete or name in story.taken_away
    if kind == "delete" and not asked and name in _marked(story):
        story.violations.append(f"{name} is marked, and was deleted with nobody asking")
    if kind == "stop" and name not in story.asked_to_stop:
        story.violations.append(f"{name} was stopped with nobody asking")


def _check_width(story, process, name, row):
    """Of the creates that one process has going, by the cloud's own account, as it sends one more."""
    world = story.world
    going = {each.name for each in world.gce.alive(world.now) if each.status is Status.STARTING} | {name}
    going -= {each.name for each in world.gce.history(world.now) if each.up_at} | story.taken_away  # restarts
    own = [story.sent[each] for each in going if story.sent[each][0] is process]
    limits, hunt = (
        world.config["limits"],
        world.disk.db.execute("SELECT * FROM hunts WHERE id = ?", (row["hunt_id"],)).fetchone(),
    )
    if len(own) > limits["max_in_flight"] and not story.very_late:
        story.violations.append(f"{process.name} has {len(own)} creates in flight")
    racing = world.disk.db.execute(
        "SELECT name FROM resources WHERE hunt_id = ? AND state = 'pending'", (hunt["id"],)
    )
    spares = sum(each in going and story.sent[each][0] is process for (each,) in racing) - hunt["wanted"]
    usd = spares * (hunt["usd_low"] or 0) * DUPLICATE_S / 3600
    if (
        usd > limits["max_surplus_usd"] and "--same-zone" not in hunt["text"]
    ):  # a failed set is replaced at once
        story.violations.append(f"hunt {hunt['id']} has spares in flight for ${usd:.2f}")


def _check_caps(story, hunts, kept):
    caps, own = story.world.config["caps"], [hunt for hunt in hunts.values() if hunt["owner"] == ANN.name]
    under_way = sum(hunt["ended_at"] is None and hunt["starts"] is None for hunt in own)
    assert under_way <= caps["hunts_per_person"], f"{under_way} hunts from Slack pass their cap"
    held = [row for row in kept if row["owner"] == ANN.name]
    assert len(held) <= caps["machines_per_person"], f"{len(held)} machines from Slack pass their cap"
    running = {machine.name for machine in story.world.alive() if machine.status is Status.RUNNING}
    # An operator may start a stopped machine whatever its owner's cap.
    counted = [row for row in held if row["name"] in running - story.asked_to_stop - story.taken_away]
    usd = sum(json.loads(row["offering"]).get("usd_per_hour", 0) for row in counted)
    assert usd <= caps["usd_per_hour_per_person"], f"${usd:.2f} an hour from Slack passes its cap"


def safety(story):
    """What must hold at every moment."""
    assert not story.violations, story.violations[0]
    rows, db = _rows(story), story.world.disk.db
    hunts = {row["id"]: row for row in db.execute("SELECT * FROM hunts")}
    kept = [rows[m.name] for m in _ours(story) if m.name in rows and rows[m.name]["state"] == "kept"]
    kept = [row for row in kept if row["name"] not in story.protected]
    for whose, count in Counter(hunts[row["hunt_id"]]["key"] or row["hunt_id"] for row in kept).items():
        wanted = max(hunt["wanted"] for hunt in hunts.values() if whose in (hunt["key"], hunt["id"]))
        assert count <= wanted, f"hunt or key {whose} has {count} machines"
    _check_caps(story, hunts, kept)
    for machine in _ours(story):
        if machine.name not in rows and story.jumps and _was_pruned(story, machine.name):
            continue  # a clock jump let it be pruned, between the end of its wait and a very late create
        assert machine.name in rows, f"{machine.name} exists, and the journal has never heard of it"
        if not story.very_late:
            assert rows[machine.name]["state"] != "gone", (
                f"{machine.name} exists, and the journal calls it gone"
            )
    foreign_untouched(story)
    for created in story.world.history():
        if created.delete_asked_at is not None and created.name not in story.asked_to_delete:
            _check_delete(story, created, rows[created.name])


def foreign_untouched(story):
    untouched = {machine.name for machine in story.world.alive() if machine.status is Status.RUNNING}
    assert story.foreign <= untouched, f"touched what is not ours: {story.foreign - untouched}"


def _check_delete(story, created, row):
    if created.name in story.handed_over or row["kept_at"] is not None:
        request = story.world.disk.db.execute(
            "SELECT text FROM hunts WHERE id = ?", (row["hunt_id"],)
        ).fetchone()
        consent = "--keep-alive" in request["text"] and created.name in story.taken_away
        assert consent, f"{created.name} was handed over, and deleted with nobody asking"
    elif created.up_at and not story.jumps and not story.very_late:
        ran_s = row["surplus_at"] - created.up_at
        in_use = ran_s > _HOUR_S + 60 and created.name not in story.taken_away | story.unclaimed
        assert not in_use, f"{created.name} had run for {ran_s:.0f} s, and was deleted with nobody asking"


def living_processes_delete(story, since):
    """A process that has lived through a calm has sent a delete for all the surplus that it had before."""
    world, rows = story.world, _rows(story)
    asked = {created.name for created in world.history() if created.delete_asked_at is not None}
    for machine in _ours(story):
        row = rows.get(machine.name)
        overdue = (
            row
            and row["state"] == "surplus"
            and row["surplus_at"] < since
            and machine.status is Status.RUNNING
        )
        if overdue and world.disk.locks().is_held(row["process"]) and not story.jumps:
            assert machine.name in asked, (
                f"{machine.name} is surplus, and its living process leaves it running"
            )


def longest_unclaimed_s(story):
    """From the last hunter's death: a late create, its boot, and then its limit or a lease."""
    lease_s = 7200 * story.jumps + 600
    return (
        weather.VERY_LATE_S + 120 + max(parse_duration(story.world.config["gce"]["unclaimed_after"]), lease_s)
    )


def nothing_unclaimed_runs(story):
    """With every hunter dead for good. What the cloud is to delete under --then delete has no such limit."""
    marked, rows = _marked(story), _rows(story)
    requests = dict(story.world.disk.db.execute("SELECT id, text FROM hunts").fetchall())
    ups = {created.name: created.up_at for created in story.world.history()}
    limit_s = parse_duration(story.world.config["gce"]["unclaimed_after"])
    for name in running(story) - marked:
        is_left_to_cloud = name in rows and "--then delete" in requests[rows[name]["hunt_id"]]
        is_young = story.world.now - ups[name] < limit_s  # it came out of a queue
        assert is_left_to_cloud or is_young, f"{name} was never claimed, and runs past its limit"
    story.tally["blackouts"] += 1


def doubtful(story, names):
    born = {created.name: created.at for created in story.world.history()}
    for name in () if story.jumps else names:
        assert story.world.now - born[name] > _HOUR_S, f"{name} is too young to need a person's word"


def converged(story, listed, snapshots):
    """What must hold once the faults have stopped and a cleanup has run."""
    safety(story)
    alive = _ours(story)
    assert sorted(m.name for m in alive) == sorted(m.name for m in listed), "the clouds and `list` differ"
    rows, marked, up = _rows(story), _marked(story), running(story)
    for name in up:
        assert name in marked or rows[name]["offering"].count('"vast"'), f"{name} was never marked"
        assert not rows[name]["parked"], f"{name} was to be stopped, and runs"
    hunts = {snapshot.hunt.id: snapshot.hunt for snapshot in snapshots}
    lasting = {name for name, hunt_id in story.handed_over.items() if hunts[hunt_id].request.then != "delete"}
    lost = lasting - {m.name for m in alive} - story.asked_to_delete - story.taken_away
    assert not lost, f"handed over, and gone: {lost}"
    for hunt in hunts.values():
        assert hunt.state.ended, f"hunt {hunt.id} is still {hunt.state}"
        assert "itself failed" not in (hunt.error or ""), hunt.error
        # A duplicate that somebody protected becomes a machine, wherever it is.
        zones = {m.offering.zone for m in listed if m.hunt_id == hunt.id and m.name not in story.protected}
        assert not hunt.request.same_zone or len(zones) <= 1, f"hunt {hunt.id} has machines in {zones}"
        runners = story.runners.get(hunt.id)
        if hunt.state is HuntState.CANCELLED and runners and hunt.id not in story.cancelled:
            died = "died" in (hunt.error or "")
            assert not died or any(p.killed or p.gave_up for p in runners), f"hunt {hunt.id} was reaped alive"


def afterwards(story):
    for created in story.world.history():
        places = story.places.get(int(created.name.split("-")[-2]))
        if places and created.zone.startswith("vast-"):
            assert "vast" in places, f"{created.name} left {places}"
        elif places:
            assert catalog.in_places(places, created.zone, catalog.region_of(created.zone)), f"left {places}"
    rate = story.world.config["limits"]["writes_per_second"]
    for process in (each for each in story.processes if not each.stalled):
        for first, last in zip(process.writes, process.writes[3 * rate + 1 :], strict=False):
            assert last - first > 2, (
                f"{process.name} passed the rate limit"
            )  # one second's burst, and two more
