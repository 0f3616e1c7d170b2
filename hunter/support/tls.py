"""Whose certificates to trust, for the clouds and Slack alike."""

import os
import ssl
from functools import cache

import certifi

from hunter.errors import UsageError

CERTIFICATE_FIX = "behind a proxy that inspects TLS, set REQUESTS_CA_BUNDLE to a file with its certificate."


@cache
def trusted() -> ssl.SSLContext:
    """The same authorities as Google's libraries trust."""
    bundle = os.environ.get("REQUESTS_CA_BUNDLE") or certifi.where()
    try:
        return ssl.create_default_context(cafile=bundle)
    except OSError:
        raise UsageError(f"REQUESTS_CA_BUNDLE is {bundle}, which is not a file of certificates.") from None
