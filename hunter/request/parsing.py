"""From text to a checked `Request`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from hunter import catalog
from hunter.errors import UsageError
from hunter.model import Choice, Request, Tier
from hunter.request.draft import Draft, check_length, from_table, from_text, from_words, merge
from hunter.request.guesses import read_or_guess
from hunter.request.options import OPTIONS, describe
from hunter.request.text import without_curly_quotes
from hunter.request.values import MAX_FLEX_RUN_S, MAX_METADATA_BYTES, MIN_FLEX_RUN_S
from hunter.support.text import did_you_mean, quote

Presets = Mapping[str, Mapping[str, object]]
_NO_PRESETS: Presets = MappingProxyType({})
_LENT = {"startup_script", "metadata"}
_JOB_TEXTS = ("workdir", "setup")
_JOB_LISTS = ("include", "fetch", "env")
_JOB_KEYS = (*_JOB_TEXTS, *_JOB_LISTS, "retries", "nodes")


def parse_words(text: str | Sequence[str], presets: Presets, *, slack: bool) -> Request:
    typed = _typed(text)
    if not slack:
        return _build(_expand(typed, presets))
    _check_allowed(typed)
    preset = typed.get("preset")
    draft = _expand(typed, presets)
    if "job_preset" in draft:
        raise UsageError(
            f"The preset {quote(draft['job_preset'])} has a job's options, which Slack cannot carry out. "
            "Use it on the command line."
        )
    if "via" in draft:
        raise UsageError(f"The preset {quote(str(preset))} has `via`. Use it on the command line.")
    lent = lent_to_slack(preset, presets) if preset and draft.keys() & _LENT else {}
    _check_slack({field: value for field, value in draft.items() if field not in lent})
    # Neither is journalled, so each start of the hunt reads them from the config.
    return replace(_build(draft), startup_script=None, metadata=(), slack_preset=preset if lent else None)


def _typed(text: str | Sequence[str]) -> Draft:
    return from_text(text) if isinstance(text, str) else from_words(without_curly_quotes(text))


def lent_to_slack(wanted: str, presets: Presets) -> Draft:
    """The startup script and metadata of a preset that says `slack = true`."""
    name, table = _find_preset(wanted, presets)
    if not _is_for_slack(name, table):
        raise UsageError(
            f"The preset {quote(name)} has a startup script or metadata, which is not allowed from Slack. "
            "An admin can add `slack = true` to it."
        )
    return {field: value for field, value in read_preset(name, table).items() if field in _LENT}


def check_words(text: str) -> None:
    """Raise `UsageError` unless each word of part of a request makes sense by itself, from Slack."""
    read_or_guess(lambda words: _check_allowed(_typed(words)), text)


def parse_table(
    table: Mapping[str, object], presets: Presets = _NO_PRESETS, over: Draft | None = None
) -> Request:
    """Read options by name, laid over the text under `request`, as in a config row."""
    return _build(merge(_expand(from_table(table), presets), over or {}))


def parse_options(words: Sequence[str], presets: Presets) -> Draft:
    """Typed options to lay over config rows, each of which says for itself what it wants and where."""
    draft = _typed(words)
    if draft.keys() & {"choices", "places"}:
        raise UsageError(
            "--only picks among the config's [[hunt]] rows. Give it or a request, not both. "
            "Options such as --count may stand beside it."
        )
    if "key" in draft:
        raise UsageError("A row's name is its key. Leave out --key.")
    return _expand(draft, presets)


def read_preset(name: str, table: Mapping[str, object]) -> Draft:
    """The fields of `Request` that a preset sets. It need not be a whole request."""
    _is_for_slack(name, table)
    options = {key: value for key, value in table.items() if key.lower() not in ("slack", "via", *_JOB_KEYS)}
    try:
        draft = from_table(options)
        if _job_options(table):
            draft["job_preset"] = name
        for key, value in table.items():
            if key.lower() == "via":
                draft["via"] = str(value)
    except UsageError as error:
        raise UsageError(f"In the preset {quote(name)}: {error}") from None
    if "preset" in draft:
        raise UsageError(f"The preset {quote(name)} names another preset. Write the options out.")
    return draft


def job_options_of(wanted: str, presets: Presets) -> dict[str, Any]:
    _, table = _find_preset(wanted, presets)
    return _job_options(table)


def _job_options(table: Mapping[str, object]) -> dict[str, Any]:
    options: dict[str, Any] = {key.lower(): value for key, value in table.items() if key.lower() in _JOB_KEYS}
    for key, value in options.items():
        if key in _JOB_TEXTS and not isinstance(value, str):
            raise UsageError(f"{key} takes text, in quotes.")
        least = {"retries": 0, "nodes": 1}.get(key)
        if least is not None and (type(value) is not int or value < least):
            raise UsageError(f"{key} takes a number from {least}, without quotes.")
        if key in _JOB_LISTS:
            options[key] = [value] if isinstance(value, str) else value
            if not isinstance(options[key], list) or not all(isinstance(each, str) for each in options[key]):
                raise UsageError(f'{key} takes a list of texts, as in {key} = ["a", "b"].')
    return options


def _expand(draft: Draft, presets: Presets) -> Draft:
    if (wanted := draft.pop("preset", None)) is None:
        return draft
    return merge(read_preset(*_find_preset(wanted, presets)), draft)


def _is_for_slack(name: str, table: Mapping[str, object]) -> bool:
    value = next((value for key, value in table.items() if key.lower() == "slack"), False)
    if not isinstance(value, bool):
        raise UsageError(f"In the preset {quote(name)}: slack takes true or false, without quotes.")
    return value


def _find_preset(wanted: str, presets: Presets) -> tuple[str, Mapping[str, object]]:
    for name, table in presets.items():
        if name.lower() == wanted.lower():
            return name, table
    hint = did_you_mean(wanted, presets) or f" The config has {', '.join(list(presets)[:20]) or 'none'}."
    raise UsageError(f"There is no preset {quote(wanted)}.{hint}", typed=wanted)


def _check_allowed(draft: Draft) -> None:
    for option in OPTIONS:
        if option.field in draft and not option.slack:
            raise UsageError(
                f"{option.name} is not allowed from Slack, typed or in a preset. Use the command line."
            )


def _check_slack(draft: Draft) -> None:
    _check_allowed(draft)
    if draft.get("keep_alive") and "run_for_s" not in draft:
        raise UsageError(
            "From Slack, --keep-alive needs an end. Add --for, as in --for 2d.", field="run_for_s"
        )


def _build(draft: Draft) -> Request:
    if "then" in draft and "run_for_s" not in draft:
        raise UsageError(
            "--then says what happens when --for is up. Add --for, as in --for 4h.", field="run_for_s"
        )
    if "choices" not in draft:
        draft["choices"] = (_implied_choice(draft.get("machine_type")),)
    request = Request(**draft)
    _check_options(request)
    check_length(len(describe(request.public())))  # so that the journalled text always parses back
    return request


def _check_options(request: Request) -> None:
    if request.keep_alive and request.once:
        raise UsageError("--keep-alive goes on hunting and --once does not. Drop one of them.")
    if request.keep_alive and request.same_zone:
        raise UsageError("--keep-alive replaces machines singly, so it cannot keep to --same-zone. Drop one.")
    if sum(len(f"{key}{value}".encode()) for key, value in request.metadata) > MAX_METADATA_BYTES:
        raise UsageError(f"The metadata is over the limit of {MAX_METADATA_BYTES // 1024} KiB in all.")
    if Tier.FLEX in request.tiers and not MIN_FLEX_RUN_S <= (request.run_for_s or 0) <= MAX_FLEX_RUN_S:
        raise UsageError(
            "Flex-start needs --for, of at least 10m and at most 7d, as in --flex --for 8h.",
            field="run_for_s",
        )


def _implied_choice(machine_type: str | None) -> Choice:
    if machine_type is None:
        raise UsageError(
            "Start with an accelerator, as in l4:2 asia-southeast1. The gpus command lists them."
        )
    if shape := catalog.find_shape(machine_type):
        return shape.choice
    if catalog.n1_size(machine_type):
        raise UsageError(f"Name the GPU to attach, as in t4 --machine-type {machine_type}.")
    hint = did_you_mean(machine_type, (shape.machine_type for shape in catalog.shapes()))
    raise UsageError(
        f"{quote(machine_type)} is not a machine type with whole GPUs built in.{hint}", typed=machine_type
    )
