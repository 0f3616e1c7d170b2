"""What the bot must remember across restarts: what it said of each hunt, and what its buttons mean."""

import json
import secrets
from dataclasses import asdict, dataclass, field
from typing import Any

from hunter.config.slack import is_user_id
from hunter.errors import UsageError
from hunter.journal import Journal, Tx, actions, resources
from hunter.model import Action, Actor, Hunt, Origin, Resource

_QUESTION_S = 3600  # an answer days later would be to a question about how things stood then


@dataclass(slots=True)
class CardState:
    """Stored for each hunt with a `reply_to`, from the hunt's start until the front end forgets it."""

    channel: str  # where the hunt's messages go
    ts: str | None = None  # of its card
    moved: bool = False  # to a DM, as the channel refused
    announced: list[int] = field(default_factory=list)  # machines
    announcements: int = 0
    announced_at: float = 0.0
    end_told: bool = False


class Messages:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    async def cards(self, after_hunt: int = 0) -> dict[int, CardState]:
        """By hunt."""
        sql = "SELECT * FROM cards WHERE hunt_id > ?"
        rows = await self._journal.read(lambda tx: tx.all(sql, after_hunt))
        return {
            hunt_id: CardState(channel, ts, bool(moved), json.loads(announced), count, at, bool(end_told))
            for hunt_id, channel, ts, moved, announced, count, at, end_told in rows
        }

    async def save_card(self, hunt_id: int, state: CardState) -> None:
        values = asdict(state) | {"announced": json.dumps(state.announced)}
        sql = f"UPDATE cards SET {', '.join(f'{name} = ?' for name in values)} WHERE hunt_id = ?"
        await self._journal.write(lambda tx: tx.run(sql, *values.values(), hunt_id))

    async def forget_card(self, hunt_id: int) -> None:
        await self._journal.write(lambda tx: tx.run("DELETE FROM cards WHERE hunt_id = ?", hunt_id))

    async def reader(self, hunt: Hunt) -> str:
        """Whom to tell: its owner, or whoever started a machine whose owner is not a Slack user."""
        if is_user_id(hunt.owner) or (starts := hunt.starts) is None:
            return hunt.owner
        sql = """SELECT actor FROM actions WHERE verb = 'start' AND subject = ? AND origin = ?
                 ORDER BY abs(at - ?) LIMIT 1"""
        actor = await self._journal.read(
            lambda tx: tx.value(sql, resources.get(tx, starts).name, Origin.SLACK, hunt.created_at)
        )
        return str(actor or hunt.owner)

    async def cancelled_by(self, hunt: Hunt) -> str | None:
        recent = await self._journal.read(actions.recent, 200)
        return next((a.who for a in recent if (a.verb, a.subject) == ("cancel", f"hunt {hunt.id}")), None)

    async def asked_of(self, machine: Resource, since: float) -> list[Action]:
        """The last few things that people asked of it, oldest first."""
        return await self._journal.read(actions.about, machine.name, since, 3)

    async def ask(self, actor: Actor, about: dict[str, Any]) -> str:
        """A token for a button, by which this person alone can `recall` what it is about."""
        token = secrets.token_hex(12)

        def write(tx: Tx) -> None:
            expired = "FROM questions WHERE at < ?"
            oldest = tx.now - _QUESTION_S
            tx.run(f"DELETE FROM used_confirmations WHERE token IN (SELECT token {expired})", oldest)
            tx.run(f"DELETE {expired}", oldest)
            tx.insert("questions", token=token, asked_of=actor.name, at=tx.now, about=json.dumps(about))

        await self._journal.write(write)
        return token

    async def recall(self, actor: Actor, token: str) -> dict[str, Any]:
        sql = "SELECT about FROM questions WHERE token = ? AND asked_of = ? AND at >= ?"
        about = await self._journal.read(lambda tx: tx.value(sql, token, actor.name, tx.now - _QUESTION_S))
        if about is None:
            raise UsageError("That button has expired. Run the command again.")
        return dict(json.loads(about))
