"""Rows to and from the model's types."""

import json
import sqlite3
from dataclasses import fields
from functools import cache, lru_cache
from typing import Any, TypeVar

from pydantic import TypeAdapter

from hunter.model import (
    Ask,
    Attempt,
    Cause,
    Host,
    Hunt,
    HuntState,
    Offering,
    Origin,
    Outcome,
    Request,
    Resource,
    ResourceState,
    Status,
)

T = TypeVar("T")


@cache
def adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def dump(value: Request | Offering) -> str:
    kind: type = type(value)
    return adapter(kind).dump_json(value, exclude_defaults=True).decode()


@lru_cache(maxsize=4096)
def _load(kind: type, text: str) -> Any:
    return adapter(kind).validate_json(text)


def _build(kind: type[T], row: sqlite3.Row, **decoded: object) -> T:
    return kind(**{name: row[name] for name in _names(kind)} | decoded)  # type: ignore[arg-type]


@cache
def _names(kind: Any) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind))


def hunt(row: sqlite3.Row) -> Hunt:
    return _build(
        Hunt,
        row,
        request=_load(Request, row["request"]),
        origin=Origin(row["origin"]),
        state=HuntState(row["state"]),
        labels=tuple(map(tuple, json.loads(row["labels"]))),
        machine_types=tuple(json.loads(row["machine_types"])),
        **{
            flag: bool(row[flag])
            for flag in ("restricted", "resumable", "open_ended", "background", "has_secrets")
        },
        cause=row["cause"] and Cause(row["cause"]),
    )


def new_hunt(hunt: Hunt) -> dict[str, object]:
    """The columns of a hunt that has no ID yet. Its request is stored without the secrets."""
    columns = {name: getattr(hunt, name) for name in _names(Hunt) if name != "id"}
    return columns | {
        "request": dump(hunt.request.public()),
        "labels": json.dumps(hunt.labels),
        "machine_types": json.dumps(hunt.machine_types),
    }


def resource(row: sqlite3.Row) -> Resource:
    return _build(
        Resource,
        row,
        offering=_load(Offering, row["offering"]),
        labels=json.loads(row["labels"]),
        state=ResourceState(row["state"]),
        status=Status(row["status"]),
        asked=Ask.parse(row["asked"]),
        ssh=tuple(json.loads(row["ssh"])),
        hosts=tuple(Host(address, tuple(ssh)) for address, ssh in json.loads(row["hosts"])),
        **{flag: bool(row[flag]) for flag in ("create_over", "doubtful", "parked", "team")},
    )


def attempt(row: sqlite3.Row) -> Attempt:
    return _build(Attempt, row, outcome=Outcome(row["outcome"]))
