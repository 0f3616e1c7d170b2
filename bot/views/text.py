"""Slack's markup. Whatever a person or a cloud wrote goes through `escape` or `code`, or into plain text."""

from datetime import UTC, datetime

from hunter.config.slack import is_user_id
from hunter.support.units import format_duration


def clip(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def code(text: str, most: int = 300) -> str:
    """Inline code, in which Slack formats nothing."""
    return f"`{escape(clip(' '.join(text.replace('`', ' ').split()), most)) or ' '}`"


def code_block(text: str) -> str:
    return f"```{escape(text.replace('`', ''))}```"


def who(owner: str) -> str:
    """A mention, or the login name of someone on the command line."""
    return f"<@{owner}>" if is_user_id(owner) else code(owner or "nobody", 64)


def when(at: float, style: str = "{date_short_pretty} at {time}") -> str:
    """A time in each reader's own zone."""
    return f"<!date^{int(at)}^{style}|{datetime.fromtimestamp(at, UTC):%b %d, %H:%M} UTC>"


def roughly(seconds: float) -> str:
    """Whole minutes after the first, so that time alone seldom changes a message."""
    return format_duration(seconds if seconds < 60 else seconds // 60 * 60)


def dotted(*parts: str | None) -> str:
    return " · ".join(filter(None, parts))


def lines(*parts: str | None) -> str:
    return "\n".join(filter(None, parts))
