"""What Compute Engine and Cloud TPU share: one login, `gcloud`, and how Google writes names and times."""

import re
import shlex
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from hunter.clouds import KEEP_ALIVE, Cloud, Credentials, as_options, host_key_settings, session_settings
from hunter.model import Resource

if TYPE_CHECKING:
    from hunter.clouds.google.auth import GoogleAuth

# gcloud exits with 1 for passing and lasting failures alike. These words mark the passing ones.
_TRY_LATER = (
    "Could not SSH into the instance",
    "has not been allocated an external IP address yet",
    "is not ready",
    "fingerprint does not match",  # it wrote its key to the metadata just as we wrote the mark
)
GUEST_ATTRIBUTES = "compute.instances.getGuestAttributes"
_LOGIN_FIXES = {
    GUEST_ATTRIBUTES: "gcloud needs that permission, which no OS Login role holds. Add roles/compute.viewer.",
    "Permission denied": "If gcloud's key has a passphrase, run `ssh-add ~/.ssh/google_compute_engine`.",
}
SSH_USER = "hunter-ssh-user"  # in the metadata of a machine whose plain SSH keys work

_USER = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,31}")


class GoogleCloud(Cloud):
    has_network = True

    def auth(self, credentials: Credentials) -> "GoogleAuth":
        from hunter.clouds.google.auth import GoogleAuth

        auth: GoogleAuth = credentials.shared.setdefault("google", GoogleAuth(credentials.demo_token))
        return auth

    def login(
        self, machine: Resource, remote: str | None, *, prompts: bool, options: Sequence[str] = ()
    ) -> list[str]:
        if machine.ssh[0] != "gcloud":
            return super().login(machine, remote, prompts=prompts, options=options)
        command = [*machine.ssh] if prompts else [*machine.ssh, "--quiet"]
        command += ["--", *options, *as_options(session_settings(remote))]
        return command if remote is None else [*command, "-T", remote]

    def asks_to_try_later(self, said: str) -> bool:
        return any(words in said for words in _TRY_LATER)

    def login_fix(self, machine: Resource, said: str) -> str | None:
        fixes = _LOGIN_FIXES if machine.ssh[0] == "gcloud" else {}
        return next((fix for words, fix in fixes.items() if words in said), None)

    def ssh_settings(self, machine: Resource) -> dict[str, str]:
        if machine.ssh[0] != "gcloud":
            return super().ssh_settings(machine)
        route = {"HostName": machine.ip or ""}
        if "--tunnel-through-iap" in machine.ssh:
            route = {"HostName": machine.name, "ProxyCommand": shlex.join(self.tunnel(machine))}
        key = {"IdentityFile": "~/.ssh/google_compute_engine", "IdentitiesOnly": "yes"}
        return route | key | host_key_settings(machine) | KEEP_ALIVE

    def tunnel(self, machine: Resource) -> list[str]:
        """A command that joins its input and output to the sshd of a machine with no external address."""
        return [*machine.ssh, "--quiet", "--", "-W", "localhost:22"]

    def how_to_install(self, program: str) -> str:
        return "Install the Google Cloud CLI." if program == "gcloud" else super().how_to_install(program)


def plain_ssh(metadata: Mapping[str, str], external_ip: str | None) -> tuple[str, ...]:
    """Empty if it would not work."""
    user = metadata.get(SSH_USER, "")
    if external_ip and _USER.fullmatch(user) and not is_true(metadata.get("enable-oslogin")):
        return ("ssh", f"{user}@{external_ip}")
    return ()


def leaf(link: str) -> str:
    return link.rpartition("/")[2]


def seconds(stamp: str | None) -> float | None:
    return datetime.fromisoformat(stamp).timestamp() if stamp else None


def is_true(value: str | None) -> bool:
    """As Google reads a metadata value."""
    return (value or "").lower() in ("true", "yes", "y", "1")
