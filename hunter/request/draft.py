"""A request as one source gives it (typed words, a preset, a config row), before sources are merged."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hunter.catalog import accelerators
from hunter.errors import UsageError
from hunter.request import guesses
from hunter.request.options import OPTIONS, Option, find_option
from hunter.request.targets import read_targets
from hunter.request.text import INVISIBLE, is_several, plain_dashes, split
from hunter.request.values import MAX_REQUEST_CHARS
from hunter.support.text import nearest, quote

Draft = dict[str, Any]  # by field of `Request`, and "preset"
_TIER = next(option for option in OPTIONS if option.name == "--tier")
_TIER_WORDS = {"on-demand": "on-demand", "ondemand": "on-demand", "flex-start": "flex"}
_QUERY_CLAUSE = re.compile(
    r"(gpu-name|gpu-ram|num-gpus|dph|reliability|geolocation|cuda-vers|verified)$|.*[<>]"
)
_QUOTE_THE_QUERY = "Put the whole query in quotes after --query: any vast --query 'dph < 0.5 num_gpus=1'."


class UnknownOptionError(UsageError):
    def __init__(self, name: str, advice: str) -> None:
        super().__init__(f"Unknown option {quote(name)}. {advice}", typed=name)
        self.name = name


def check_length(chars: int) -> None:
    if chars > MAX_REQUEST_CHARS:
        raise UsageError(f"The request has {chars} characters, and the limit is {MAX_REQUEST_CHARS}.")


def from_text(text: str) -> Draft:
    check_length(len(text))
    return from_words(split(text))


def from_words(words: Sequence[str]) -> Draft:
    check_length(sum(map(len, words)))
    draft: Draft = {}
    targets: list[str] = []
    rest = iter(_with_values_joined(words))
    while (word := next(rest, None)) is not None:
        if is_several(word):  # as in: hunter run "l4 us --spot"
            rest = iter([*_with_values_joined(split(word)), *rest])
            continue
        head, equals, value = word.partition("=")
        head = plain_dashes(head.translate(INVISIBLE))
        option = find_option(head)
        if accelerator := _gclouds_accelerator(word):
            targets.insert(0, accelerator)
        elif option and equals:
            _put(draft, option, value)
        elif option and option.metavar is None:
            _put(draft, option, "true")
        elif option and head.startswith("-"):
            _put(draft, option, _value_after(option, rest))
        elif tier := _TIER_WORDS.get(head.lower().lstrip("-")):
            _put(draft, _TIER, tier)
        elif equals or head.startswith("-"):
            raise _unknown_option(head, draft)
        else:
            targets.append(head)
    if re.search("[<>] ?[0-9.]", " ".join(targets)):
        raise UsageError(_QUOTE_THE_QUERY)
    try:
        choices, places = read_targets(" ".join(targets))
    except UsageError as error:
        if error.field == "places" and not guesses.corrected(targets, error):
            error.args = (f"{error} A command to run there goes after --.",)
        raise
    return draft | {field: value for field, value in (("choices", choices), ("places", places)) if value}


def _with_values_joined(words: Sequence[str]) -> list[str]:
    """`for 4h` as `for=4h`, and `on demand` as `on-demand`. A value after `--option` is left alone."""
    joined: list[str] = []
    for word in words:
        last = joined[-1] if joined else ""
        option = None if len(joined) > 1 and takes_value(joined[-2]) else find_option(last)
        if option and option.metavar and last[0].isalpha() and re.match(r"[$0-9]", word):
            joined[-1] += f"={word}"
        elif (last.lower(), word.lower()) == ("on", "demand"):
            joined[-1] = "on-demand"
        else:
            joined.append(word)
    return joined


def takes_value(word: str) -> bool:
    """Whether the next word belongs to this one."""
    option = find_option(word)
    return bool(option and option.metavar and word.startswith("-"))


def from_table(table: Mapping[str, object]) -> Draft:
    """Options by name, over whatever the text under `request` says."""
    base: Draft = {}
    draft: Draft = {}
    for key, value in table.items():
        if key.strip().lower() == "request":
            base = from_text(_scalar(key, value))
        elif not (option := find_option(key)):
            raise _unknown_option(key, {})
        elif option.field == "tiers" and value is False:
            continue  # `spot = false` may stand beside `flex = true`
        else:
            for text in _texts(option, value):
                _put(draft, option, text)
    return merge(base, draft)


def merge(under: Draft, over: Draft) -> Draft:
    metadata = dict(under.get("metadata", ())) | dict(over.get("metadata", ()))
    return under | over | ({"metadata": tuple(sorted(metadata.items()))} if metadata else {})


def _texts(option: Option, value: object) -> list[str]:
    """A TOML value, as it would have been typed."""
    if option.field == "metadata" and isinstance(value, Mapping):
        return [option.write((key, _scalar(key, item))) for key, item in value.items()]
    if option.field in ("metadata", "tiers") and isinstance(value, list | tuple):
        texts = [_scalar(option.name, item) for item in value]
        return texts if option.field == "metadata" else [",".join(texts)]
    return [_scalar(option.name, value)]


def _scalar(key: str, value: object) -> str:
    if not isinstance(value, str | int | float):
        raise UsageError(f"{quote(key)} takes one value: text, a number, true or false.")
    return str(value).lower() if isinstance(value, bool) else str(value)


def _value_after(option: Option, rest: Iterator[str]) -> str:
    value = next(rest, None)
    if value is None or value.startswith("--"):
        raise UsageError(f"{option.name} needs a value: {option.name} {option.metavar}.")
    return value


def _put(draft: Draft, option: Option, text: str) -> None:
    if re.search("[\ud800-\udfff]", text):
        raise UsageError(f"The value of {option.name} is not valid UTF-8.")
    try:
        value = option.read(text)
    except ValueError as wanted:
        given = "" if option.secret else f", not {quote(text)}"
        raise UsageError(f"{option.name} takes {wanted}{given}.") from None
    if option.field == "metadata":
        draft.update(merge(draft, {"metadata": value}))
    elif draft.setdefault(option.field, value) != value:
        if option.field == "tiers":
            raise UsageError("Name one tier, or list several, best first: --tier flex,spot.")
        raise UsageError(f"{option.name} is given twice, with different values. Keep one.")


def _unknown_option(name: str, draft: Draft) -> UsageError:
    bare = name.lstrip("-").lower()  # or the dashes alone would make any two options alike
    if "query" in draft and not name.startswith("-"):
        return UnknownOptionError(name, "If it is part of the query, put the whole query in quotes.")
    if advice := _advice_for(name):  # known, so no caller should guess at a misspelling
        return UsageError(f"Unknown option {quote(name)}. {advice}", typed=name)
    meant = nearest(bare, (option.name.lstrip("-") for option in OPTIONS))
    return UnknownOptionError(name, f"Did you mean --{meant}?" if meant else "The help lists them all.")


def _advice_for(typed: str) -> str | None:
    """What to write here for an option of gcloud, SkyPilot or Vast.ai, as typed but without its value."""
    name = typed.lstrip("-").lower().replace("_", "-")
    if not typed.startswith("-") and _QUERY_CLAUSE.match(name):
        return _QUOTE_THE_QUERY
    habits = accelerators.table("habits.toml")["habits"]
    return next((habit["advice"] for habit in habits if name in habit["options"]), None)


def _gclouds_accelerator(word: str) -> str | None:
    """`type=nvidia-l4,count=2` as `nvidia-l4:2`."""
    parts = [part.partition("=") for part in word.split(",")]
    fields = {key.lower(): value for key, _, value in parts}
    if len(fields) != len(parts) or fields.keys() - {"count"} != {"type"}:
        return None
    return f"{fields['type']}:{fields.get('count', 1)}"
