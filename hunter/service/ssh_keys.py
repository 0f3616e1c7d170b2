"""The SSH public keys that a Slack user's new machines accept. Errors never quote what was pasted."""

import base64
import hashlib
import re

from hunter.errors import UsageError
from hunter.journal import Journal, Tx, actions
from hunter.model import Actor

MOST_KEYS = 10
_LEAST_RSA_BITS, _MOST_RSA_BITS = 2048, 16384
# The sizes of the fields that follow the type's name; None for any.
_FIELDS: dict[str, tuple[int | None, ...]] = {
    "ssh-ed25519": (32,),
    "ssh-rsa": (None, None),
    "ecdsa-sha2-nistp256": (8, 65),
    "ecdsa-sha2-nistp384": (8, 97),
    "ecdsa-sha2-nistp521": (8, 133),
    "sk-ssh-ed25519@openssh.com": (32, None),
    "sk-ecdsa-sha2-nistp256@openssh.com": (8, 65, None),
}
# PEM's armour, PuTTY's, and the start of an OpenSSH private key's body.
_PRIVATE = re.compile(r"PRIVATE[\s-]+KEY|PuTTY-User-Key-File|b3BlbnNzaC1rZXktdjE", re.IGNORECASE)
_HOW = "Paste the one line of a .pub file, such as ~/.ssh/id_ed25519.pub."


class SshKeys:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    async def add(self, actor: Actor, text: str) -> None:
        await self._journal.write(add, actor, text)

    async def clear(self, actor: Actor) -> None:
        await self._journal.write(clear, actor)

    async def fingerprints(self, actor: Actor) -> list[str]:
        return [_fingerprint(line.partition(":")[2]) for line in await self._journal.read(lines, actor)]


def refuse_private(text: str) -> None:
    if _PRIVATE.search(text):
        raise UsageError(
            "That looks like a private key. It was not stored, but it has left your computer, "
            f"so make a new pair. {_HOW}"
        )


def add(tx: Tx, actor: Actor, text: str) -> None:
    """Safe to repeat. The key's comment is dropped, and its login name is the user's ID in lower case."""
    key = _read(text)
    line, known = f"{actor.name.lower()}:{key}", lines(tx, actor)
    if line in known:
        return
    if len(known) >= MOST_KEYS:
        raise UsageError(f"You have {MOST_KEYS} keys, which is the most. `key clear` removes them.")
    tx.insert("ssh_keys", owner=actor.name, line=line)
    actions.add(tx, actor, "key", "add", _fingerprint(key))


def clear(tx: Tx, actor: Actor) -> None:
    if lines(tx, actor):
        tx.run("DELETE FROM ssh_keys WHERE owner = ?", actor.name)
        actions.add(tx, actor, "key", "clear")


def lines(tx: Tx, actor: Actor) -> list[str]:
    rows = tx.all("SELECT line FROM ssh_keys WHERE owner = ? ORDER BY rowid", actor.name)
    return [row["line"] for row in rows]


def _fingerprint(key: str) -> str:
    """As `ssh-keygen -l` prints it."""
    kind, body = key.split()
    digest = base64.b64encode(hashlib.sha256(base64.b64decode(body)).digest())
    return f"{kind} SHA256:{digest.decode().rstrip('=')}"


def _read(text: str) -> str:
    refuse_private(text)
    words = text.split()
    kind, body = [*words, "", ""][:2]
    if (kind := kind.lower()) not in _FIELDS:
        raise UsageError(f"That is not an Ed25519, ECDSA or RSA public key. {_HOW}")
    if any(word in _FIELDS for word in words[2:]):
        raise UsageError("That is more than one key. Add them one at a time.")
    try:
        blob = base64.b64decode(body, validate=True)
        name, *fields = _split(blob)
        whole = all(size in (None, len(field)) for size, field in zip(_FIELDS[kind], fields, strict=True))
    except ValueError:
        whole = False
    if not whole or name != kind.encode():
        raise UsageError(f"That key is cut short or garbled. {_HOW}")
    if kind == "ssh-rsa" and not _LEAST_RSA_BITS <= int.from_bytes(fields[1]).bit_length() <= _MOST_RSA_BITS:
        raise UsageError(f"An RSA key needs {_LEAST_RSA_BITS} to {_MOST_RSA_BITS} bits. Use an Ed25519 key.")
    return f"{kind} {base64.b64encode(blob).decode()}"


def _split(blob: bytes) -> list[bytes]:
    """SSH's wire format: each field has its length in front."""
    fields = []
    while blob:
        end = 4 + int.from_bytes(blob[:4])
        if end > len(blob):
            raise ValueError("a field runs past the end")
        fields.append(blob[4:end])
        blob = blob[end:]
    return fields
