"""The mark, the lease and the record of a switch-off, as the hunter and watcher.sh write them.

Each is one line of `name=value` words, with percent-encoded values. This format is released: only add to it.

    metadata hunter-mark             id=INSTANCE owner=WHO index=N [key=K] [idle=SECONDS] [keep=UNIX_TIME]
                                     [cancel=1] [ask=ASK]
    metadata hunter-lease            id=INSTANCE until=UNIX_TIME
    guest attribute gpu-hunter/off   id=INSTANCE why=unclaimed|idle at=UNIX_TIME
"""

import re
from collections.abc import Mapping
from urllib.parse import quote, unquote

from hunter.model import Ask, Mark, WhyOff

MARK, LEASE, OFF = "hunter-mark", "hunter-lease", "off"
UNCLAIMED_AFTER = "hunter-unclaimed-after"  # in seconds, or 0 for never
COMMAND = "hunter-command"  # see reporter.py
RESERVED = (MARK, LEASE, COMMAND, UNCLAIMED_AFTER)


def read(metadata: Mapping[str, str], instance_id: str) -> Mark | None:
    if not (fields := _fields(metadata.get(MARK, ""), instance_id)):
        return None
    index, idle_s, keep_until = (number(fields.get(name)) for name in ("index", "idle", "keep"))
    ask = Ask.parse(fields.get("ask"))
    return Mark(fields.get("owner", ""), index or 0, fields.get("key"), idle_s, keep_until, ask=ask)


def written(metadata: Mapping[str, str], instance_id: str, mark: Mark) -> dict[str, str]:
    """Of a mark that is there already, only `keep`, `cancel` and `ask` change. Unknown fields stay too."""
    mark = mark.over(read(metadata, instance_id))
    items = dict(metadata)
    fields: dict[str, object] = dict(_fields(metadata.get(MARK, ""), instance_id))
    if not fields:
        fields = {"id": instance_id, "owner": mark.owner, "index": mark.index}
        fields |= {"key": mark.key, "idle": mark.idle_stop_s}
        items.pop(COMMAND, None)  # any command on an unmarked machine was copied from another machine
        if mark.command:
            items[COMMAND] = mark.command
    if mark.keep_until:
        fields["keep"] = round(mark.keep_until)
    if mark.cancel:
        fields["cancel"] = 1
    if mark.ask:
        fields["ask"] = mark.ask
    return items | {MARK: _line(fields)}


def leased(metadata: Mapping[str, str], instance_id: str, until: float) -> dict[str, str]:
    return {**metadata, LEASE: _line({"id": instance_id, "until": round(until)})}


def why_off(record: str, instance_id: str, started_at: float | None) -> WhyOff | None:
    """None unless it is a record of this instance's latest run."""
    fields = _fields(record, instance_id)
    if (number(fields.get("at")) or 0) < (started_at or 0):
        return None
    reasons: tuple[WhyOff, ...] = ("unclaimed", "idle")
    return next((why for why in reasons if why == fields.get("why")), None)


def number(text: str | None) -> int | None:
    if text and re.fullmatch("[0-9]{1,12}", text):
        return int(text) or None
    return None


def _fields(line: str, instance_id: str) -> dict[str, str]:
    """Empty unless the line names this instance: metadata may be copied from another machine."""
    fields = {name: unquote(value) for name, _, value in (word.partition("=") for word in line.split())}
    return fields if fields.get("id") == instance_id else {}


def _line(fields: Mapping[str, object]) -> str:
    return " ".join(
        f"{name}={quote(str(value), safe='')}" for name, value in fields.items() if value is not None
    )
