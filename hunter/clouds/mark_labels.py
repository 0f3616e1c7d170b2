"""The mark as labels, for clouds whose machines cannot act on it. This format is released: only add to it.

hunter-mark = INSTANCE_ID-INDEX    hunter-keep = UNIX_TIME    hunter-ask = ASK
"""

import re
from collections.abc import Mapping

from hunter.model import ASK_LABEL, KEEP_LABEL, MARK_LABEL, OWNER_LABEL, Ask, Mark, label_value


def read(labels: Mapping[str, str], instance_id: str) -> Mark | None:
    """None unless it names this very instance."""
    pattern = re.escape(label_value(instance_id)) + "-([0-9]{1,9})"
    found = re.fullmatch(pattern, labels.get(MARK_LABEL, ""))
    if not found:
        return None
    keep = labels.get(KEEP_LABEL, "")
    keep_until = int(keep) if re.fullmatch("[0-9]{1,12}", keep) else None
    return Mark(
        labels.get(OWNER_LABEL, ""),
        int(found[1]),
        keep_until=keep_until,
        ask=Ask.parse(labels.get(ASK_LABEL)),
    )


def written(labels: Mapping[str, str], instance_id: str, mark: Mark) -> dict[str, str]:
    """Of a mark that is there already, only `keep_until` and `ask` change."""
    marked = dict(labels)
    old = read(labels, instance_id)
    mark = mark.over(old)
    if old is None:
        marked[MARK_LABEL] = f"{label_value(instance_id)}-{mark.index}"
    if mark.keep_until:
        marked[KEEP_LABEL] = f"{mark.keep_until:.0f}"
    if mark.ask:
        marked[ASK_LABEL] = str(mark.ask)
    return marked
