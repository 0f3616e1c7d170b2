"""What a button refers to, kept in the journal so that the button need hold only a token."""

import secrets
from typing import Any

from hunter.errors import UsageError
from hunter.journal import Tx, memos
from hunter.model import Actor

_KIND = "slack_question"
_LIFE_S = 3600  # an answer days later would be to a question about how things stood then


def ask(tx: Tx, actor: Actor, about: dict[str, Any]) -> str:
    for token, question in memos.of_kind(tx, _KIND).items():
        if tx.now - question["at"] > _LIFE_S:
            memos.drop(tx, _KIND, token)
            memos.drop(tx, "confirmation", token)  # left by the hunt that it confirmed, if any
    token = secrets.token_hex(12)
    memos.put(tx, _KIND, token, {"at": tx.now, "user": actor.name, "about": about})
    return token


def recall(tx: Tx, actor: Actor, token: str) -> dict[str, Any]:
    question = memos.get(tx, _KIND, token)
    if not question or question["user"] != actor.name or tx.now - question["at"] > _LIFE_S:
        raise UsageError("That button has expired. Run the command again.")
    return dict(question["about"])
