"""Application Default Credentials, loaded and refreshed off the event loop."""

import asyncio
import os
from functools import partial
from typing import TYPE_CHECKING

from hunter.clouds import refusals
from hunter.clouds.transport import in_thread
from hunter.errors import CloudError, Kind, Scope

if TYPE_CHECKING:
    from google.auth.credentials import Credentials
    from requests import Response

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_TIMEOUT_S = 15  # every call waits for a refresh, and google-auth would allow it two minutes
_KEY_FILE = "GOOGLE_APPLICATION_CREDENTIALS"
_LONGEST_PATH = 200
_FAILURE_S = 2.0
LOGIN_FIX = refusals.fix("google_login")


class GoogleAuth:
    """Shared by Google's providers. Given a `token`, it uses that alone and looks for nothing."""

    def __init__(self, token: str | None = None) -> None:
        self._fixed = token
        self._credentials: Credentials | None = None
        self._failure: tuple[float, CloudError] | None = None  # until when it stands, and what it was
        self._lock = asyncio.Lock()

    async def token(self, *, fresh: bool = False) -> str:
        if self._fixed:
            return self._fixed
        refused = self._credentials.token if fresh and self._credentials else None
        async with self._lock:
            held = self._credentials
            if held is None or not held.valid or held.token == refused:
                held = self._credentials = await self._renew()
            return str(held.token)

    async def _renew(self) -> "Credentials":
        """Finding no credentials can take ten seconds, so calls that queued behind a failure share it."""
        loop = asyncio.get_running_loop()
        if self._failure and loop.time() < self._failure[0]:
            raise self._failure[1].with_traceback(None)
        try:
            return await in_thread(self._refreshed)
        except CloudError as error:
            self._failure = (loop.time() + _FAILURE_S, error)
            if error.kind is Kind.REJECTED:
                self._credentials = None  # so that a new login is picked up without a restart
            raise

    def _refreshed(self) -> "Credentials":
        # Imported here: google-auth and requests take 0.4 s, which most commands need not pay.
        import google.auth
        import requests
        from google.auth.transport.requests import Request

        path = os.environ.get(_KEY_FILE, "")
        if ("{" in path or len(path) > _LONGEST_PATH) and not os.path.exists(path):  # noqa: PTH110
            # google-auth would quote it, and it may be the key itself.
            raise _refusal(f"cannot be loaded: {_KEY_FILE} holds something other than a file's path.")
        answers: list[Response] = []
        session = requests.Session()
        session.hooks["response"].append(lambda answer, **_: answers.append(answer))
        try:
            credentials = self._credentials or google.auth.default(scopes=_SCOPES)[0]
            credentials.refresh(partial(Request(session), timeout=_TIMEOUT_S))
        except Exception as error:
            raise _failure(error, answers[-1] if answers else None) from None
        return credentials


def _failure(error: Exception, answer: "Response | None") -> CloudError:
    """Goes by the last HTTP answer, since google-auth calls a 502, or any failed impersonation, final."""
    from google.auth import exceptions

    status = 0 if answer is None else answer.status_code
    is_page = answer is not None and status == 200 and "html" in answer.headers.get("content-type", "")
    if status >= 500 or status in (408, 429) or is_page:
        return CloudError(Kind.BUSY, f"Google's token service gave no token (HTTP {status}).")
    if isinstance(error, exceptions.GoogleAuthError):
        unanswered = isinstance(error.__cause__, exceptions.TransportError) and status < 400
        if isinstance(error, exceptions.TransportError) or error.retryable or unanswered:
            return CloudError(Kind.BUSY, f"Cannot reach Google to renew the token: {error}")
        missing = isinstance(error, exceptions.DefaultCredentialsError)
        said = error.args[0] if error.args else type(error).__name__
        return _refusal(f"{'cannot be loaded' if missing else 'were refused'}: {said}")
    if isinstance(error, OSError):
        return _refusal(f"cannot be loaded: {error}")
    # A file of the wrong shape surfaces as almost anything, and may be quoted.
    return _refusal(f"cannot be loaded ({type(error).__name__}).")


def _refusal(why: str) -> CloudError:
    return CloudError(Kind.REJECTED, f"Google credentials {why}", scope=Scope.PROVIDER, fix=LOGIN_FIX)
