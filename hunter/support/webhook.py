"""Posts text to a Slack incoming webhook. Its URL is a secret, so no error repeats any part of it."""

import asyncio
import html
import os
import re
from urllib.parse import urlsplit

from hunter.errors import HunterError, UsageError

_VARIABLE = "SLACK_WEBHOOK_URL"
_TIMEOUT_S = 10
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class WebhookError(HunterError):
    """Slack did not confirm the message."""


def url_from_environment() -> str:
    url = os.environ.get(_VARIABLE, "").strip()
    if not url:
        raise UsageError(f"{_VARIABLE} is not set. Set it to the URL of a Slack incoming webhook.")
    if not _is_private(url):
        raise UsageError(
            f"{_VARIABLE} is not an https:// URL. Copy it from the Slack app's Incoming Webhooks."
        )
    return url


def optional_url() -> str | None:
    return url_from_environment() if os.environ.get(_VARIABLE, "").strip() else None


async def post(url: str, text: str) -> None:
    """Sends `text` as plain text, which pings nobody. It is sent once: a repeat could show twice."""
    import aiohttp  # slow to import, and most commands never post

    from hunter.support import tls

    message = {"text": html.escape(text, quote=False), "mrkdwn": False, "unfurl_links": False}
    timeout = aiohttp.ClientTimeout(_TIMEOUT_S)
    trusted = await asyncio.to_thread(tls.trusted)
    try:
        async with (
            aiohttp.ClientSession(timeout=timeout, trust_env=url.startswith("https:")) as session,
            session.post(url, json=message, allow_redirects=False, ssl=trusted) as response,
        ):
            answer = await response.content.read(100)
    except aiohttp.ClientConnectorCertificateError:
        raise WebhookError(f"Slack's certificate is not trusted. Fix: {tls.CERTIFICATE_FIX}") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        # aiohttp's own messages quote the URL.
        raise WebhookError(
            f"Slack could not be reached ({type(error).__name__}). Check the network and {_VARIABLE}."
        ) from None
    if response.status != 200:
        # Slack answers with a word such as no_service; anyone else's page might echo the URL.
        word = f" {answer.decode()}" if re.fullmatch(rb"[a-z_]+", answer) else ""
        raise WebhookError(f"Slack refused the message (HTTP {response.status}{word}). Check {_VARIABLE}.")


def _is_private(url: str) -> bool:
    """Whether the URL can be used without crossing a network in the clear."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    if parts.scheme == "https":
        return bool(parts.hostname)
    return parts.scheme == "http" and parts.hostname in _LOOPBACK
