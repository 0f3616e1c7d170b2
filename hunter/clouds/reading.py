"""Reading configs and requests, with each cloud's own section and rules. The layers below know no cloud."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import Field, create_model

from hunter import clouds
from hunter.config import Config, HuntRow, loading
from hunter.config.base import path_from
from hunter.errors import UsageError
from hunter.model import Choice, Request, Tier
from hunter.request import guesses, parsing
from hunter.request.draft import Draft
from hunter.request.values import NAME_PATTERN
from hunter.support.text import either


def config_class() -> type[Config]:
    """`Config`, with a section for each cloud."""
    return _with_sections(tuple(clouds.every()))


@cache
def _with_sections(every: tuple[clouds.Cloud, ...]) -> type[Config]:
    sections: dict[str, Any] = {
        cloud.name: (cloud.settings, Field(default_factory=cloud.settings)) for cloud in every
    }
    return create_model("Config", __base__=Config, **sections)


def load(path: Path | None = None, *, demo: bool = False) -> Config:
    """The config, or the defaults if there is no file. Raises `UsageError` with the file, key and cause.

    `[[hunt]]` requests are left to `row_request`, so that a stale row cannot stand in the way of a clean-up.
    """
    return loading.read(config_class(), path, check_config, demo=demo)


def check_config(config: Config) -> None:
    for cloud in clouds.every():
        cloud.check_config(config)


def parse(
    text: str | Sequence[str], presets: parsing.Presets | None = None, *, slack: bool = False
) -> Request:
    """Read text, or argv. Raises `UsageError`, naming what would work. Normalise Slack text first."""

    def read(text: str | Sequence[str]) -> Request:
        request = parsing.parse_words(text, presets or {}, slack=slack)
        check_request(request)
        return request

    return guesses.read_or_guess(read, text)


def row_request(config: Config, row: HuntRow, typed: Draft | None = None) -> Request:
    """What a `[[hunt]]` row asks for, under any `typed` options.

    Its name is its key and, if it can be, its machines' prefix.
    """
    table = row.model_dump(exclude={"name"}, exclude_none=True) | ({"key": row.name} if row.name else {})
    try:
        request = parsing.parse_table(table, config.presets, typed)
        check_request(request)
    except UsageError as error:
        number = f" {config.hunt.index(row) + 1}" if row in config.hunt else ""
        raise UsageError(f"{config.path or 'The config'}, [[hunt]] row{number}: {error}") from None
    request = replace(request, local_key=bool(row.name))
    if request.startup_script and "startup_script" not in (typed or {}):
        request = replace(request, startup_script=str(path_from(config.folder, request.startup_script)))
    if row.name and not request.name and re.fullmatch(NAME_PATTERN, row.name.lower()):
        request = replace(request, name=row.name.lower())
    return request


def check_request(request: Request) -> None:
    """Refuse what no cloud could fill, without calling one."""
    for cloud in clouds.every():
        cloud.check_request(request)
    serving = clouds.serving(request)
    for choice in request.choices:
        asked = [cloud for cloud in serving if cloud.is_asked_for(request, choice)]
        if not asked:
            raise UsageError(
                f"There is no {choice.accelerator} in {', '.join(request.places)}. Add another place.",
                field="places",
            )
        sold = [tier for cloud in asked for tier in cloud.tiers(request, choice)]
        if not set(sold) & set(request.tiers):
            raise _not_sold(request, choice, sold)
    if request.image and len(serving) > 1:
        raise UsageError(
            f"One --image cannot suit {' and '.join(sorted(cloud.title for cloud in serving))}. "
            "Leave it out, so that each cloud uses the default in its config section, or hunt on one cloud."
        )


def _not_sold(request: Request, choice: Choice, sold: list[Tier]) -> UsageError:
    ways = {Tier.ON_DEMAND: "on demand", Tier.SPOT: "as Spot", Tier.FLEX: "as Flex-start"}
    flex = "--flex" if request.run_for_s else "--flex --for 1h"
    typed = {Tier.ON_DEMAND: "--tier on-demand", Tier.SPOT: "--spot", Tier.FLEX: flex}
    return UsageError(
        f"{choice.accelerator}:{choice.count} is not sold {either(ways[t] for t in request.tiers)} here. "
        f"Ask for it {either(f'{ways[t]} ({typed[t]})' for t in ways if t in sold)}.",
        field="tiers",
    )
