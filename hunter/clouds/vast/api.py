"""Vast.ai's REST calls: each endpoint's pace, and what its refusals mean."""

import re
from typing import Literal

from hunter.clouds import refusals
from hunter.clouds.transport import Call, Reply, Transport
from hunter.clouds.vast import offer
from hunter.errors import CloudError, Kind, Scope
from hunter.support.clock import Bucket, Clock

Endpoint = Literal["search", "create", "destroy", "change", "list", "get", "account", "key"]

KEY_FIX = refusals.fix("vast_key")
CREDIT_FIX = refusals.fix("vast_credit")
# Vast.ai enforces a least gap between two calls to one endpoint.
_GAPS_S: dict[Endpoint, float] = {
    "search": 6.0,
    "create": 4.5,
    "destroy": 3.0,
    "change": 1.0,
    "list": 1.0,
    "get": 2.0,
    "account": 2.0,
    "key": 1.0,
}
_MARGIN = 1.08  # calls bunch up on their way there
_CREATE_PENALTY_S = 12.0
_DAY_S = 86400
_SECRET = re.compile(r"api_key\W*[\w-]+|[0-9a-f]{32,}", re.IGNORECASE)
_SCOPE_FIX = "give VAST_API_KEY the permissions misc, instance_read and instance_write."


def pace(endpoint: Endpoint) -> Bucket:
    return Bucket(1 / (_GAPS_S[endpoint] * _MARGIN), burst=1)


class Api:
    def __init__(self, transport: Transport, api_key: str | None, clock: Clock) -> None:
        self._transport = transport
        self._key = api_key
        self._clock = clock
        self.paces = {endpoint: pace(endpoint) for endpoint in _GAPS_S}
        self._no_search_until = 0.0

    @property
    def key_problem(self) -> str | None:
        if not self._key:
            return "Vast.ai needs a key, and VAST_API_KEY is not set."
        if not re.fullmatch("[!-~]+", self._key):
            return "VAST_API_KEY holds a space or a character that no key has."
        return None

    async def call(self, endpoint: Endpoint, call: Call) -> offer.Row:
        """Wait for the endpoint's turn, send, and return the body of a good reply."""
        if endpoint == "search" and (left_s := self._no_search_until - self._clock.now()) > 0:
            raise _out_of_searches(left_s)
        await self.paces[endpoint].take()
        return self.checked(endpoint, await self.send(call))

    async def send(self, call: Call) -> Reply:
        """For a caller that has taken its turn."""
        if problem := self.key_problem:
            raise CloudError(Kind.REJECTED, problem, scope=Scope.PROVIDER, fix=KEY_FIX)
        return await self._transport.send(call)

    def checked(self, endpoint: Endpoint, reply: Reply) -> offer.Row:
        body = reply.body
        if reply.status == 200 and body.get("success", True) and not body.get("error") and "text" not in body:
            return body
        raise self.refusal(endpoint, reply)

    def refusal(self, endpoint: Endpoint, reply: Reply) -> CloudError:
        said = self._words(reply)
        message = f"Vast.ai answered HTTP {reply.status}: {said or 'no reason given.'}"
        if reply.status == 429 and "spend_rate_limit" not in said:
            return self._throttled(endpoint, reply, message)
        if reply.status < 500 or endpoint != "create":  # after a 5xx, something may have been rented
            rule = refusals.rule_for("vast", said, flags=0)
            # A create has no instance yet to be missing.
            if rule and (rule.kind, endpoint) != (Kind.NOT_FOUND, "create"):
                return rule.error(message)
        if reply.status in (401, 403):
            fix = KEY_FIX if reply.status == 401 else _SCOPE_FIX
            return CloudError(Kind.REJECTED, message, scope=Scope.PROVIDER, fix=fix)
        if reply.status == 400:
            return CloudError(Kind.REJECTED, message, scope=Scope.PROVIDER)
        refused = 400 < reply.status < 500 and reply.status != 408
        declined = reply.status == 200 and reply.body.get("success") is False
        return CloudError(Kind.FAILED if refused or declined else Kind.UNKNOWN, message)

    def scrub(self, text: str, *secrets: object) -> str:
        for secret in (self._key, *secrets):
            if secret and isinstance(secret, str):
                text = text.replace(secret, "[key]")
        return _SECRET.sub("[key]", text)

    def _words(self, reply: Reply) -> str:
        if reply.status == 200 and "text" in reply.body:
            return "a reply that is not JSON."  # perhaps a success cut short, with a key in it
        parts = (reply.body.get(field) for field in ("error", "msg", "detail", "text"))
        said = ": ".join(part for part in parts if isinstance(part, str) and part)
        return offer.text({"said": self.scrub(said, reply.body.get("instance_api_key"))}, "said")

    def _throttled(self, endpoint: Endpoint, reply: Reply, message: str) -> CloudError:
        if reply.body.get("error") == "search_quota_exceeded":
            now = self._clock.now()
            left_s = _header(reply, "x-ratelimit-reset") - now
            if not 0 < left_s <= _DAY_S:
                left_s = _DAY_S - now % _DAY_S
            self._no_search_until = now + left_s
            return _out_of_searches(left_s)
        usual_s = _CREATE_PENALTY_S if endpoint == "create" else _GAPS_S[endpoint] * _MARGIN
        wait_s = max(usual_s, min(60.0, _header(reply, "retry-after")))
        self.paces[endpoint].pause(wait_s)
        return CloudError(Kind.THROTTLED, message, scope=Scope.PROVIDER, retry_after_s=wait_s)


def _header(reply: Reply, name: str) -> float:
    value = reply.headers.get(name, "")
    return float(value) if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value) else 0.0


def _out_of_searches(left_s: float) -> CloudError:
    message = "This key has used up Vast.ai's searches for the day. They come back at midnight UTC."
    return CloudError(Kind.THROTTLED, message, scope=Scope.PROVIDER, retry_after_s=left_s)
