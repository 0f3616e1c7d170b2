"""The words of a request that are not options: accelerators, then places."""

import re
from collections.abc import Iterator

from hunter import catalog
from hunter.errors import UsageError
from hunter.model import Choice
from hunter.request.options import find_option
from hunter.request.values import MAX_GPUS
from hunter.support.text import quote
from hunter.support.units import find_duration

PLAN_WORDS = ("plan", "dry-run", "dryrun")
_LONGEST_PLACE = 3  # words, as in Salt Lake City


def read_targets(text: str) -> tuple[tuple[Choice, ...], tuple[str, ...]]:
    text = re.sub(r"(?i)(?<![^\s,])([0-9]+) ?[x\u00d7] ?(?=[a-z])", r"\1x", text)
    text = re.sub(r" ?: ?(?=[0-9])", ":", text)
    if duration := find_duration(text):
        short = re.sub(r"(?i) ?([a-z])[a-z]* ?", r"\1", duration).lower()
        raise UsageError(
            f"What is {quote(duration)}? Write --for {short} to have the machine for that long, "
            f"or --timeout {short} to hunt for that long."
        )
    text = re.sub(r"(?i)(rtx|gtx|tesla) (?=[a-z]?[0-9])", r"\1_", text)
    text = _with_sizes_joined(text)
    choices: list[Choice] = []
    places: list[str] = []
    for word, after_comma in _words(text):
        if catalog.find_shape(word.lower()) or catalog.n1_size(word.lower()):
            raise UsageError(f"{quote(word)} is a machine type. Write --machine-type {word.lower()}.")
        is_place = catalog.find_place(word) and not word.lower().startswith("nvidia")
        if not is_place and not places and (after_comma or not choices):
            choices.append(_choice(word))
        else:
            places.append(_place(word))
    return tuple(dict.fromkeys(choices)), tuple(dict.fromkeys(places))


def _with_sizes_joined(text: str) -> str:
    """`a100 80gb` as `a100-80gb`, and `8 h100` or `h100 x8` as `h100:8`."""

    def memory(found: re.Match[str]) -> str:
        gpu = catalog.find_gpu(found["gpu"])
        if gpu is None:
            return found[0]
        size = "" if str(gpu.memory_gb) == found["gb"] else f"-{found['gb']}gb"
        return f"{found['gpu']}{size}{found['count'] or ''}"

    def count(found: re.Match[str]) -> str:
        return f"{found['gpu']}:{found['count']}" if catalog.find_gpu(found["gpu"]) else found[0]

    text = re.sub(r"(?i)(?P<gpu>[a-wyz][\w-]*)(?P<count>:[0-9]+)? (?P<gb>[0-9]+) ?gb?\b", memory, text)
    text = re.sub(r"(?i)(?<![^\s,])(?P<gpu>[\w-]+) [x\u00d7] ?(?P<count>[0-9]+)(?![^\s,])", count, text)
    return re.sub(r"(?<![^\s,])(?P<count>[0-9]+) (?P<gpu>[\w-]+)(?![^\s,])", count, text)


def _words(text: str) -> Iterator[tuple[str, bool]]:
    """Each word, or place of several words, and whether a comma comes just before it."""
    for part in text.split(","):
        words, at = part.split(), 0
        while at < len(words):
            runs = (words[at : at + size] for size in range(_LONGEST_PLACE, 1, -1))
            run = next((run for run in runs if _is_one_place(run)), words[at : at + 1])
            yield " ".join(run), at == 0
            at += len(run)


def _is_one_place(words: list[str]) -> bool:
    # `us west1` would be shaped like a region, and `europe us-*` like a pattern.
    return all(word.rstrip(".").isalpha() for word in words) and bool(catalog.find_place(" ".join(words)))


def _choice(word: str) -> Choice:
    name, colon, count = word.partition(":")
    if not colon and (match := re.fullmatch("([0-9]+)x(.+)", word)):
        count, name = match.groups()
    elif not colon and (match := re.fullmatch("(?i)(.+)x([0-9]+)", word)) and catalog.find_gpu(match[1]):
        name, count = match.groups()
    elif not colon:
        count = "1"
    if not re.fullmatch("[0-9]{1,4}", count) or not 1 <= int(count) <= MAX_GPUS:
        raise UsageError(
            f"In {quote(word)}, the number is GPUs per machine, from 1 to {MAX_GPUS}, as in l4:2. "
            "For several machines, use --count."
        )
    name = catalog.ANY if name.lower() == catalog.ANY else catalog.accelerator_name(name, int(count))
    return Choice(name, int(count))


def _place(word: str) -> str:
    name = re.sub("^[0-9]+x", "", word.partition(":")[0])
    if catalog.find_gpu(name) or catalog.find_tpu(name):
        raise UsageError(f"{quote(word)} is an accelerator. Those come first, joined by commas: l4,t4 us.")
    if option := find_option(word):
        raise UsageError(f"{quote(word)} is not a place. Did you mean {option.name}?", typed=word)
    if word.lower() in PLAN_WORDS:
        raise UsageError(
            f"{quote(word)} is not a place. To see the plan and create nothing, write --dry-run."
        )
    if re.match("(?i)(gcp|gce|google)(/|$)", word):
        raise UsageError(
            f"Google is the default. For {quote(word)}, write only a region or zone, or nothing."
        )
    if word.isdigit():
        raise UsageError(
            f"What is {quote(word)}? Write l4:2 for GPUs per machine, or --count 2 for machines."
        )
    return catalog.canonical_place(word)
