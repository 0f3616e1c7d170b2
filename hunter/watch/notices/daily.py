"""The daily reminder and digest. Days are dates in `idle.timezone`, so 23 and 25 hours are one day too."""

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from hunter.config.schema import IdleConfig
from hunter.config.slack import is_user_id
from hunter.journal import Tx, meta
from hunter.watch.idle.findings import Review, needs_attention
from hunter.watch.notices.kinds import Addresser, Digest, Notice, Reminder

_LONGEST_HOLD_S = 1800
_DAY = timedelta(days=1)


def is_due(tx: Tx, config: IdleConfig) -> bool:
    return not _covers(_done(tx, config), _latest_round(tx.now, config))


def begin(tx: Tx, config: IdleConfig) -> None:
    """From the first start on, a round that does not take place has been missed."""
    meta.put_if_absent(tx, "round", _done(tx, config))


def make_due(tx: Tx, owner: str) -> None:
    """Have this owner reminded at once, whatever the time. For the demo."""
    meta.put(tx, "round", date.min.isoformat())
    tx.run("DELETE FROM reminders WHERE owner = ?", owner)


def issue(tx: Tx, review: Review, addresser: Addresser, config: IdleConfig) -> list[Notice]:
    if not is_due(tx, config):
        return []
    today, waiting = _today(tx.now, config), _waiting(tx, review, config)
    reachable = tuple(findings for findings in review.findings if is_user_id(findings.owner))
    notices: list[Notice] = [
        Reminder(*addresser.to(findings.owner), findings)
        for findings in reachable
        if findings.owner not in waiting and _claim(tx, findings.owner, today)
    ]
    if waiting:
        return notices
    meta.put(tx, "round", _latest_round(tx.now, config).isoformat())
    meta.drop(tx, "round_held")
    rest = tuple(findings for findings in review.findings if not is_user_id(findings.owner))
    has_news = rest or (reachable and config.channel) or needs_attention(review.others, config)
    if has_news and _claim(tx, "", today):
        notices.append(Digest(*addresser.to(""), rest, reachable, review.others))
    return notices


def _waiting(tx: Tx, review: Review, config: IdleConfig) -> set[str]:
    """Whose notices wait, for a while, for a failed read to work. The digest waits for every read."""
    owners = {each.machine.owner for each in review.assessments if each.verdict.unread and not each.kept}
    if review.problems or any(each.verdict.unread for each in review.others.unmanaged):
        owners.add("")
    if not owners:
        return owners
    day = _latest_round(tx.now, config).isoformat()
    held_day, _, since = (meta.get(tx, "round_held") or "").partition(" ")
    if held_day != day:
        since = str(tx.now)
        meta.put(tx, "round_held", f"{day} {since}")
    return owners if abs(tx.now - float(since)) < _LONGEST_HOLD_S else set()


def _claim(tx: Tx, owner: str, today: date) -> bool:
    """Whoever got yesterday's reminder late this morning does not get today's as well."""
    if _covers(tx.value("SELECT day FROM reminders WHERE owner = ?", owner), today):
        return False
    tx.run("INSERT OR REPLACE INTO reminders VALUES (?, ?)", owner, today.isoformat())
    return True


def _done(tx: Tx, config: IdleConfig) -> str:
    return meta.get(tx, "round") or (_today(tx.now, config) - _DAY).isoformat()


def _covers(marked: str | None, day: date) -> bool:
    """A mark up to two days ahead counts, as clocks get set back. A later mark came from a wrong clock."""
    return marked is not None and day <= date.fromisoformat(marked) <= day + 2 * _DAY


def _today(now: float, config: IdleConfig) -> date:
    return datetime.fromtimestamp(now, ZoneInfo(config.timezone)).date()


def _latest_round(now: float, config: IdleConfig) -> date:
    """A time that a clock change skips falls an hour later; one that it repeats, the first time round."""
    today = _today(now, config)
    due = datetime.combine(today, config.remind_at, ZoneInfo(config.timezone))
    return today if now >= due.timestamp() else today - _DAY
