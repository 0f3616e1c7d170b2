"""Application Default Credentials, loaded and refreshed off the event loop."""

import asyncio
from typing import TYPE_CHECKING

from hunter.errors import CloudError, Kind, Scope

if TYPE_CHECKING:
    from google.auth.credentials import Credentials

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
LOGIN_FIX = (
    "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS to a key file."
)


class GoogleAuth:
    """Shared by Google's providers. Given a `token`, it uses that alone and looks for nothing."""

    def __init__(self, token: str | None = None) -> None:
        self._fixed = token
        self._credentials: Credentials | None = None
        self._lock = asyncio.Lock()

    async def credentials(self, *, fresh: bool = False) -> "Credentials":
        """Credentials that hold a valid token."""
        refused = self._credentials.token if fresh and self._credentials else None
        async with self._lock:
            held = self._credentials
            if held is None or not held.valid or held.token == refused:
                held = self._credentials = await asyncio.to_thread(self._refreshed)
            return held

    async def token(self, *, fresh: bool = False) -> str:
        return self._fixed or str((await self.credentials(fresh=fresh)).token)

    def _refreshed(self) -> "Credentials":
        # Imported here: google-auth and requests take 0.4 s, which most commands need not pay.
        import google.auth
        from google.auth import exceptions
        from google.auth.transport.requests import Request
        from google.oauth2.credentials import Credentials as TokenCredentials

        if self._fixed:
            return TokenCredentials(self._fixed)
        try:
            credentials = self._credentials or google.auth.default(scopes=_SCOPES)[0]
            credentials.refresh(Request())
        except exceptions.GoogleAuthError as error:
            if isinstance(error, exceptions.TransportError) or error.retryable:
                raise CloudError(Kind.BUSY, f"Cannot reach Google to renew the token: {error}") from error
            missing = isinstance(error, exceptions.DefaultCredentialsError)
            message = (
                f"Google credentials {'cannot be loaded' if missing else 'were refused'}: {error.args[0]}"
            )
            raise CloudError(Kind.REJECTED, message, scope=Scope.PROVIDER, fix=LOGIN_FIX) from error
        return credentials
