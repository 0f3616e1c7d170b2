"""Application Default Credentials, loaded and refreshed off the event loop."""

import asyncio
from functools import partial
from typing import TYPE_CHECKING

from hunter.errors import CloudError, Kind, Scope

if TYPE_CHECKING:
    from google.auth.credentials import Credentials

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_TIMEOUT_S = 15  # the exit waits for a refresh, and google-auth would allow it two minutes
_FAILURE_S = 2.0
LOGIN_FIX = (
    "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS to a key file."
)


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
            return await asyncio.to_thread(self._refreshed)
        except CloudError as error:
            self._failure = (loop.time() + _FAILURE_S, error)
            raise

    def _refreshed(self) -> "Credentials":
        # Imported here: google-auth and requests take 0.4 s, which most commands need not pay.
        import google.auth
        from google.auth import exceptions
        from google.auth.transport.requests import Request

        try:
            credentials = self._credentials or google.auth.default(scopes=_SCOPES)[0]
            credentials.refresh(partial(Request(), timeout=_TIMEOUT_S))
        except exceptions.GoogleAuthError as error:
            if isinstance(error, exceptions.TransportError) or error.retryable:
                raise CloudError(Kind.BUSY, f"Cannot reach Google to renew the token: {error}") from error
            missing = isinstance(error, exceptions.DefaultCredentialsError)
            message = (
                f"Google credentials {'cannot be loaded' if missing else 'were refused'}: {error.args[0]}"
            )
            raise CloudError(Kind.REJECTED, message, scope=Scope.PROVIDER, fix=LOGIN_FIX) from error
        return credentials
