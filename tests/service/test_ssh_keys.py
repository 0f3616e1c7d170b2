import base64

import pytest

from hunter.errors import UsageError
from hunter.service import ssh_keys as keys
from tests.world import ANN, BOB


def key(kind, *fields, inner=None):
    blob = b"".join(len(field).to_bytes(4) + field for field in ((inner or kind).encode(), *fields))
    return f"{kind} {base64.b64encode(blob).decode()}"


ED25519 = key("ssh-ed25519", bytes(range(32)))
RSA = key("ssh-rsa", b"\1\0\1", b"\0" + b"\xff" * 256)


@pytest.fixture
async def journal(world):
    return await world.disk.journal(world.clock)


async def test_keys_are_kept_per_person_without_comments_and_audited(journal, world):
    for text in (f"{ED25519} ann@laptop", RSA, ED25519):
        await journal.write(keys.add, ANN, text)
    assert await keys.SshKeys(journal).fingerprints(BOB) == []
    assert [line.split()[0] for line in await keys.SshKeys(journal).fingerprints(ANN)] == [
        "ssh-ed25519",
        "ssh-rsa",
    ]
    assert "laptop" not in "".join(world.disk.db.iterdump())
    await journal.write(keys.clear, ANN)
    assert await keys.SshKeys(journal).fingerprints(ANN) == []
    assert [row[0] for row in world.disk.db.execute("SELECT subject FROM actions")] == ["add", "add", "clear"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("-----BEGIN RSA PRIVATE KEY----- hush", "private key"),
        ("b3BlbnNzaC1rZXktdjEAAAAAhush", "private key"),
        ("PuTTY-User-Key-File-3: ssh-ed25519 hush", "private key"),
        (f'command="hush" {ED25519}', "not an Ed25519"),
        (f"{ED25519}\n{RSA}", "more than one"),
        ("ssh-ed25519", "garbled"),
        ("ssh-ed25519 hush\u00e9", "garbled"),
        (ED25519[:-8], "garbled"),
        (key("ssh-ed25519", bytes(32), inner="ssh-rsa"), "garbled"),
        (key("ssh-rsa", b"\1\0\1", b"\xff" * 128), "2048"),
    ],
)
async def test_what_is_not_one_good_public_key_is_refused_unquoted(journal, text, reason):
    with pytest.raises(UsageError, match=reason) as refusal:
        await journal.write(keys.add, ANN, text)
    assert "hush" not in str(refusal.value) and await keys.SshKeys(journal).fingerprints(ANN) == []


async def test_the_number_of_keys_is_bounded(journal):
    for number in range(keys.MOST_KEYS):
        await journal.write(keys.add, ANN, key("ssh-ed25519", bytes([number]) * 32))
    with pytest.raises(UsageError, match="key clear"):
        await journal.write(keys.add, ANN, ED25519)
