"""Logging in with plain `ssh`, which needs neither `gcloud` nor a Google role."""

import re
from collections.abc import Mapping

SSH_USER = "hunter-ssh-user"  # in the metadata of a machine whose plain SSH keys work

_USER = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,31}")


def plain_ssh(metadata: Mapping[str, str], external_ip: str | None) -> tuple[str, ...]:
    """Empty if it would not work."""
    user = metadata.get(SSH_USER, "")
    if external_ip and _USER.fullmatch(user) and not is_true(metadata.get("enable-oslogin")):
        return ("ssh", f"{user}@{external_ip}")
    return ()


def is_true(value: str | None) -> bool:
    """As Google reads a metadata value."""
    return (value or "").lower() in ("true", "yes", "y", "1")
