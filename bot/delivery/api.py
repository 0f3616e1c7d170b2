"""Calls to Slack, with every failure sorted into two kinds: try later, or never."""

import asyncio
import urllib.request
from collections import Counter
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import structlog
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient

from bot.views.blocks import Message
from hunter.support import tls

log = structlog.get_logger()

BAD_TOKEN = {
    *("invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive"),
    *("missing_scope", "not_allowed_token_type"),
}
BAD_MESSAGE = {"invalid_blocks", "invalid_blocks_format", "msg_too_long", "msg_blocks_too_long"}
# Refusals that never change. Any other error may pass or be fixed, so the message is kept for a retry.
_PERMANENT = BAD_MESSAGE | {
    *("no_text", "invalid_arguments", "view_too_large", "not_enabled", "not_found"),
    *("expired_trigger_id", "exchanged_trigger_id", "invalid_trigger_id"),
    *("message_not_found", "cant_update_message", "edit_window_closed"),
    *("channel_not_found", "not_in_channel", "is_archived", "is_inactive", "ekm_access_denied"),
    *("restricted_action", "restricted_action_read_only_channel", "restricted_action_thread_only_channel"),
    *("no_permission", "team_access_not_granted", "messages_tab_disabled", "cannot_dm_bot"),
    "app_access_restricted",
    *("user_not_found", "user_not_visible", "user_not_in_channel", "user_disabled"),
}
_ABOUT_EVERY_CALL = BAD_TOKEN | {"ratelimited", "rate_limited"}
_SPENT_URL = (400, 403, 404, 410)
_ANSWER_TRIES = 3
_LONGEST_ANSWER_WAIT_S = 30.0


class SlackError(Exception):
    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.code = code


class RefusedError(SlackError):
    """The same call would be refused again."""


class UnavailableError(SlackError):
    """Worth another try. The call may have taken effect."""

    def __init__(self, code: str, retry_after_s: float | None = None, *, general: bool = False) -> None:
        super().__init__(code)
        self.retry_after_s = retry_after_s
        self.general = general or code in _ABOUT_EVERY_CALL  # other calls would fare no better


def proxy_for(url: str) -> str | None:
    """The SDK would send everything through HTTPS_PROXY, loopback and NO_PROXY's hosts included."""
    host = urlsplit(url).hostname or ""
    if host in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(host):
        return None
    proxies = urllib.request.getproxies()
    return proxies.get("https") or proxies.get("http")


async def open_session(timeout_s: float | None = None) -> aiohttp.ClientSession:
    """It logs an untrusted certificate itself, as the SDK's socket keeps its errors from us."""

    async def note(_: object, __: object, failed: aiohttp.TraceRequestExceptionParams) -> None:
        if isinstance(failed.exception, aiohttp.ClientConnectorCertificateError):
            log.warning("slack.untrusted_certificate", host=failed.url.host, fix=tls.CERTIFICATE_FIX)

    trace = aiohttp.TraceConfig()
    trace.on_request_exception.append(note)
    connector = aiohttp.TCPConnector(ssl=await asyncio.to_thread(tls.trusted))
    return aiohttp.ClientSession(
        connector=connector, timeout=aiohttp.ClientTimeout(timeout_s), trace_configs=[trace]
    )


def web_client(url: str, token: str | None, session: aiohttp.ClientSession) -> AsyncWebClient:
    """Without the SDK's retry, which would post twice after a lost reply."""
    client = AsyncWebClient(token, url, session=session, retry_handlers=[])
    client.proxy = proxy_for(url)
    return client


class SlackApi:
    def __init__(self, client: AsyncWebClient) -> None:
        self._client = client
        self.calls: Counter[tuple[str, str]] = Counter()  # by method and result
        self.token_refused = False

    async def call(self, method: str, **arguments: Any) -> dict[str, Any]:
        """One try. Raises `RefusedError` or `UnavailableError`."""
        try:
            answer = await self._send(method, arguments)
        except SlackError as error:
            self.calls[method, error.code] += 1
            self.token_refused |= error.code in BAD_TOKEN
            raise
        self.calls[method, "ok"] += 1
        if method != "response_url":  # which takes no token
            self.token_refused = False
        return answer

    async def post(self, channel: str, message: Message) -> tuple[str, str]:
        """Returns the channel and timestamp by which to edit it. A user's ID means their DM."""
        try:
            answer = await self.call(
                "chat.postMessage", channel=channel, unfurl_links=False, unfurl_media=False, **message.body()
            )
        except RefusedError as error:
            if error.code not in BAD_MESSAGE or not message.blocks:
                raise
            log.warning("slack.refused_blocks", channel=channel, error=error.code)
            return await self.post(channel, message.as_text())
        return answer["channel"], answer["ts"]

    async def answer(self, method: str, **arguments: Any) -> None:
        """A few tries, for someone who is waiting. `response_url` counts as a method, with a `url`."""
        for tries_left in reversed(range(_ANSWER_TRIES)):
            try:
                await self.call(method, **arguments)
                return
            except UnavailableError as error:
                wait_s = error.retry_after_s or 1.0
                if not tries_left or wait_s > _LONGEST_ANSWER_WAIT_S:
                    raise
                await asyncio.sleep(wait_s)

    async def _send(self, method: str, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            if method == "response_url":
                return await self._respond(**arguments)
            data = (await self._client.api_call(method, json=arguments)).data
        except SlackApiError as error:
            response = error.response  # aiohttp's own, if the body could not be read
            body = getattr(response, "data", None)
            status = getattr(response, "status_code", 502)
            code = body.get("error") if isinstance(body, dict) else None
            raise _error(code, status, response.headers) from None
        except (aiohttp.ClientError, OSError) as error:  # their texts may quote a response URL
            raise UnavailableError(type(error).__name__, general=True) from None
        if not isinstance(data, dict):
            raise UnavailableError("not_json")
        return data

    async def _respond(self, url: str, **body: Any) -> dict[str, Any]:
        assert self._client.session is not None
        async with self._client.session.post(url, json=body, proxy=proxy_for(url)) as response:
            if response.status != 200:
                error = _error(None, response.status, response.headers)
                raise RefusedError(error.code) if response.status in _SPENT_URL else error
        return {}


def _error(code: object, status: int, headers: Any) -> SlackError:
    """Slack itself refuses with HTTP 200 and one word. Anything else may be a gateway's doing."""
    if status == 429:
        told = next((value for name, value in headers.items() if name.lower() == "retry-after"), "")
        return UnavailableError("ratelimited", float(told) if str(told).isdecimal() else None)
    if status != 200 or not isinstance(code, str) or not code.isidentifier():
        return UnavailableError(f"http_{status}")
    return RefusedError(code) if code in _PERMANENT else UnavailableError(code)
