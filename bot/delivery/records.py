"""What Slack has been told of each hunt, in the journal's memos. What it is owed follows from the rest.

A hunt from Slack is new if its ID is above the mark, followed while it has a record, and done with after.
"""

from dataclasses import asdict, dataclass, field

from bot.views.text import is_user_id
from hunter.journal import Tx, actions, hunts, memos, resources
from hunter.model import Hunt, Origin

_RECORD, _MARK = "slack_card", "slack_mark"


@dataclass(slots=True)
class Record:
    channel: str  # where the hunt's messages go
    ts: str | None = None  # of its card
    moved: bool = False  # to a DM, as the channel refused
    announced: list[int] = field(default_factory=list)  # machines
    announcements: int = 0
    announced_at: float = 0.0
    end_told: bool = False


def load(tx: Tx) -> dict[int, Record]:
    return {int(key): Record(**value) for key, value in memos.of_kind(tx, _RECORD).items()}


def enrol(tx: Tx) -> tuple[int, dict[int, Record]]:
    """Give each new hunt a record. Returns the mark, and those records."""
    mark = memos.get(tx, _MARK, "hunt") or 0
    rows = tx.all("SELECT id, reply_to FROM hunts WHERE id > ? AND origin = ?", mark, Origin.SLACK)
    new = {row["id"]: Record(row["reply_to"] or reader(tx, hunts.get(tx, row["id"]))) for row in rows}
    for hunt_id, record in new.items():
        save(tx, hunt_id, record)
    memos.put(tx, _MARK, "hunt", mark := max(new, default=mark))
    return mark, new


def save(tx: Tx, hunt_id: int, record: Record) -> None:
    memos.put(tx, _RECORD, str(hunt_id), asdict(record))


def drop(tx: Tx, hunt_id: int) -> None:
    memos.drop(tx, _RECORD, str(hunt_id))


def reader(tx: Tx, hunt: Hunt) -> str:
    """Whom to tell: its owner, or whoever started a machine whose owner is not a Slack user."""
    if is_user_id(hunt.owner) or hunt.starts is None:
        return hunt.owner
    rows = tx.all(
        "SELECT actor FROM actions WHERE verb = 'start' AND subject = ? AND origin = ? "
        "ORDER BY abs(at - ?) LIMIT 1",
        resources.get(tx, hunt.starts).name,
        Origin.SLACK,
        hunt.created_at,
    )
    return str(rows[0]["actor"]) if rows else hunt.owner


def cancelled_by(tx: Tx, hunt: Hunt) -> str | None:
    wanted = "cancel", f"hunt {hunt.id}"
    return next((a.actor.name for a in actions.recent(tx, 200) if (a.verb, a.subject) == wanted), None)
