"""Notices that are issued and not yet delivered. Each is stored in the transaction that issues it."""

from datetime import datetime, time, timedelta
from functools import cache
from zoneinfo import ZoneInfo

from pydantic import TypeAdapter

from hunter.config.schema import IdleConfig
from hunter.journal import Tx
from hunter.watch.notices import auto_stop
from hunter.watch.notices.kinds import Digest, Expiring, Notice, Reminder, Rendered, StopWarning


@cache
def _codec(kind: str) -> TypeAdapter[Notice]:
    return TypeAdapter(next(each for each in Notice.__subclasses__() if each.__name__ == kind))


def add(tx: Tx, notice: Notice) -> None:
    kind = type(notice).__name__
    text = _codec(kind).dump_json(notice, exclude_defaults=True).decode()
    tx.insert("outbox", key=notice.key, kind=kind, notice=text, issued_at=tx.now)


def waiting(tx: Tx) -> list[Notice]:
    """Oldest first."""
    rows = tx.all("SELECT kind, notice FROM outbox ORDER BY rowid")
    return [_codec(row["kind"]).validate_json(row["notice"]) for row in rows]


def warns_of_stop(notice: Notice) -> bool:
    return isinstance(notice, StopWarning) or (isinstance(notice, Rendered) and notice.warns_of_stop)


def is_current(tx: Tx, notice: Notice, config: IdleConfig) -> bool:
    """The next day's reminder takes the place of this one, and a warning is no use after the event."""
    issued_at = tx.value("SELECT issued_at FROM outbox WHERE key = ?", notice.key)
    if issued_at is None:  # it has left the outbox
        return False
    if warns_of_stop(notice):
        return auto_stop.stands(tx, notice.key)
    if isinstance(notice, Rendered):
        return notice.stale_at is None or tx.now < notice.stale_at
    if isinstance(notice, Expiring):
        return any(tx.now < (machine.expires_at or 0) for machine in notice.machines)
    if isinstance(notice, Reminder | Digest):
        zone = ZoneInfo(config.timezone)
        next_day = datetime.fromtimestamp(issued_at, zone) + timedelta(days=1)
        return tx.now < datetime.combine(next_day, time(), zone).timestamp()
    return True


def remove(tx: Tx, key: str, *, delivered: bool) -> None:
    tx.run("DELETE FROM outbox WHERE key = ?", key)
    if delivered:
        auto_stop.delivered(tx, key)
