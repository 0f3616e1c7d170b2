"""The daily reminder and digest. Days are dates in `idle.timezone`, so 23 and 25 hours are one day too."""

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from hunter.config.idle import IdleConfig
from hunter.journal import Tx, memos
from hunter.machines.addressing import Addresser
from hunter.machines.findings import Review, needs_attention
from hunter.machines.notices import Digest, Notice, Reminder

_ROUND = ("notice", "round")  # the latest day whose round is done
_TOLD = "notice.told"  # by owner: the day of their latest reminder
_HELD = ("notice", "held")  # the day whose round a failed read keeps open, and since when
_LONGEST_HOLD_S = 1800
_DAY = timedelta(days=1)


def is_due(tx: Tx, config: IdleConfig) -> bool:
    return not _covers(_done(tx, config), _latest_round(tx.now, config))


def begin(tx: Tx, config: IdleConfig) -> None:
    """From the first start on, a round that does not take place has been missed."""
    memos.claim(tx, *_ROUND, _done(tx, config))


def make_due(tx: Tx, owner: str) -> None:
    """Have this owner reminded at once, whatever the time. For the demo."""
    memos.put(tx, *_ROUND, date.min.isoformat())
    memos.drop(tx, _TOLD, owner)


def issue(tx: Tx, review: Review, addresser: Addresser, config: IdleConfig) -> list[Notice]:
    if not is_due(tx, config):
        return []
    today, waiting = _today(tx.now, config), _waiting(tx, review, config)
    reachable = tuple(findings for findings in review.findings if addresser.reachable(findings.owner))
    notices: list[Notice] = [
        Reminder(*addresser.to(findings.owner), findings)
        for findings in reachable
        if findings.owner not in waiting and _claim(tx, findings.owner, today)
    ]
    if waiting:
        return notices
    memos.put(tx, *_ROUND, _latest_round(tx.now, config).isoformat())
    memos.drop(tx, *_HELD)
    rest = tuple(findings for findings in review.findings if not addresser.reachable(findings.owner))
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
    day, held = _latest_round(tx.now, config).isoformat(), memos.get(tx, *_HELD)
    if not held or held["day"] != day:
        memos.put(tx, *_HELD, held := {"day": day, "since": tx.now})
    return owners if abs(tx.now - held["since"]) < _LONGEST_HOLD_S else set()


def _claim(tx: Tx, owner: str, today: date) -> bool:
    """Whoever got yesterday's reminder late this morning does not get today's as well."""
    if _covers(memos.get(tx, _TOLD, owner), today):
        return False
    memos.put(tx, _TOLD, owner, today.isoformat())
    return True


def _done(tx: Tx, config: IdleConfig) -> str:
    return memos.get(tx, *_ROUND) or (_today(tx.now, config) - _DAY).isoformat()


def _covers(marked: str | None, day: date) -> bool:
    """A clock set back a little repeats nothing; a mark left by one that was far ahead silences nothing."""
    return marked is not None and day <= date.fromisoformat(marked) <= day + 2 * _DAY


def _today(now: float, config: IdleConfig) -> date:
    return datetime.fromtimestamp(now, ZoneInfo(config.timezone)).date()


def _latest_round(now: float, config: IdleConfig) -> date:
    """A time that a clock change skips falls an hour later; one that it repeats, the first time round."""
    today = _today(now, config)
    due = datetime.combine(today, config.remind_at, ZoneInfo(config.timezone))
    return today if now >= due.timestamp() else today - _DAY
