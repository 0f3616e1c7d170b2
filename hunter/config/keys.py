"""Matching a file's keys and values, as people write them, to a schema's."""

import re
from collections.abc import Callable, Iterator
from datetime import time
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NoReturn, TypeVar, Union, get_args, get_origin

from pydantic import ValidationError

from hunter.config.base import Section
from hunter.errors import UsageError
from hunter.request.options import find_option
from hunter.request.text import INVISIBLE
from hunter.support.text import either, nearest, quote

Where = tuple[str | int, ...]
OnUnknown = Callable[[Where, type[Section]], None]  # given the key's path, and the section that lacks it
S = TypeVar("S", bound=Section)

TOP_KEYS = {"demo", "database"}  # those under no heading
_SECRET = re.compile(r"token|secret|passw|credential|(api|private|access)_?key|^vast\.key$")
_PLAIN_WORDS = {
    "missing": "this key is required",
    "model_type": "write this as a table, under its own [heading]",
    "dict_type": "write this as a table of keys and values",
    "tuple_type": "write this as a list, in square brackets",
}


def dotted(where: Where) -> str:
    """As in `gce.places` or `hunt[2].request`; rows count from 1."""
    text = ""
    for step in where:
        if isinstance(step, int):
            text += f"[{step + 1}]"
        else:
            text += "." + (step if re.fullmatch(r"[\w-]{1,40}", step) else quote(step))
    return text.removeprefix(".")


def plain_key(key: str) -> str:
    return re.sub(r"[\s-]+", "_", key.translate(INVISIBLE).strip().lower())


def validate(schema: type[S], data: object, on_unknown: OnUnknown, where: Where = ()) -> S:
    """Raises `UsageError` with the key and the cause, but not pydantic's echo of the value."""
    try:
        return schema.model_validate(_tidy(schema, data, where, on_unknown))
    except ValidationError as error:
        problem = error.errors()[0]
        cause = _PLAIN_WORDS.get(problem["type"], problem["msg"].removeprefix("Value error, "))
        if not cause.endswith((".", "?")):
            cause += "."
        key = dotted((*where, *problem["loc"]))
        raise UsageError(f"{key}: {cause}" if key else cause) from None


def _bare(kind: Any) -> Any:
    """A type without its annotations and its `| None`."""
    if get_origin(kind) is Annotated:
        return _bare(get_args(kind)[0])
    if get_origin(kind) in (Union, UnionType):
        kinds = [arg for arg in get_args(kind) if arg is not NoneType]
        return _bare(kinds[0]) if len(kinds) == 1 else kind
    return kind


def _is_section(kind: Any) -> bool:
    return isinstance(kind, type) and get_origin(kind) is None and issubclass(kind, Section)


def _tidy(kind: Any, value: object, where: Where, on_unknown: OnUnknown) -> object:
    kind = _bare(kind)
    if _is_section(kind) and isinstance(value, dict):
        return _tidy_section(kind, value, where, on_unknown)
    if get_origin(kind) is tuple:
        if value == "":
            return []
        items = value if isinstance(value, list) else [value]
        return [_tidy(get_args(kind)[0], item, (*where, i), on_unknown) for i, item in enumerate(items)]
    if get_origin(kind) is dict and isinstance(value, dict):
        return {key: _tidy(get_args(kind)[1], item, (*where, key), on_unknown) for key, item in value.items()}
    return _tidy_scalar(kind, value, where)


def _tidy_scalar(kind: Any, value: object, where: Where) -> object:
    # Pydantic would read `true` as 1, and 9 as nine seconds past midnight.
    if kind in (int, float) and isinstance(value, bool):
        raise UsageError(f"{dotted(where)}: true or false does not fit here.")
    if kind is time and isinstance(value, int | float):
        raise UsageError(f'{dotted(where)}: write a time of day in quotes, such as "09:00".')
    if not isinstance(value, str) or kind is object:
        return value
    text = value.translate(INVISIBLE).strip()
    if kind is time and re.match("[0-9]:", text):
        return f"0{text}"
    return text.lower() if get_origin(kind) is Literal else text


def _tidy_section(
    section: type[Section], table: dict[str, object], where: Where, on_unknown: OnUnknown
) -> object:
    tidy: dict[str, object] = {}
    for written, value in table.items():
        key = plain_key(written)
        if key in tidy:
            raise UsageError(f"{dotted((*where, key))} is given twice, spelt in two ways. Keep one.")
        if key not in section.fields_by_key():
            on_unknown((*where, key), section)
        elif value is not None:
            tidy[key] = _tidy(section.fields_by_key()[key].annotation, value, (*where, key), on_unknown)
    return tidy


def all_keys(section: type[Section], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each key of a schema, alone and with its sections."""
    for key, field in section.fields_by_key().items():
        yield key, prefix + key
        for kind in (_bare(field.annotation), *get_args(field.annotation)[:1]):
            if _is_section(kind):
                yield from all_keys(kind, f"{prefix}{key}.")


def refuse_key(schema: type[Section], where: Where, section: type[Section]) -> NoReturn:
    key, name = str(where[-1]), dotted(where)
    if _SECRET.search(name):
        raise UsageError(
            f"Remove {name}: it looks like a secret, and secrets come from the environment only "
            "(SLACK_BOT_TOKEN, SLACK_APP_TOKEN, SLACK_SIGNING_SECRET, VAST_API_KEY)."
        )
    if "request" in section.fields_by_key() and (option := find_option(key)):
        raise UsageError(f"Unknown key {name}. Write {option.name} inside the row's request.")
    if key in TOP_KEYS:
        raise UsageError(f"Unknown key {name}. Move {key} to the top, above the first [heading].")
    everywhere = list(all_keys(schema))
    match = nearest(key, dict(everywhere))
    if match is None:
        raise UsageError(f"Unknown key {name}. The keys here are {', '.join(section.fields_by_key())}.")
    if match in section.fields_by_key():
        raise UsageError(f"Unknown key {name}. Did you mean {dotted((*where[:-1], match))}?")
    raise UsageError(f"Unknown key {name}. Did you mean {either(p for k, p in everywhere if k == match)}?")
