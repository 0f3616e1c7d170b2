"""Credentials that get their token from a stand-in on loopback."""

import functools
import json

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa


@functools.cache
def _private_key():
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return rsa.generate_private_key(65537, 2048).private_bytes(*form).decode()


def write_key(path, endpoint):
    key = {"type": "service_account", "project_id": "acme-ml", "client_email": "hunter@example.com"}
    path.write_text(json.dumps(key | {"private_key": _private_key(), "token_uri": f"{endpoint}/token"}))
