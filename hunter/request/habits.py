"""What people are used to typing for gcloud, SkyPilot and Vast.ai, and what to write here instead."""

import re

from hunter.catalog.accelerators import table

_QUERY_CLAUSE = re.compile(
    r"(gpu-name|gpu-ram|num-gpus|dph|reliability|geolocation|cuda-vers|verified)$|.*[<>]"
)
QUOTE_THE_QUERY = "Put the whole query in quotes after --query: any vast --query 'dph < 0.5 num_gpus=1'."


def advice_for(typed: str) -> str | None:
    """For an option that does not exist here, as it was typed but without its value."""
    name = typed.lstrip("-").lower().replace("_", "-")
    if not typed.startswith("-") and _QUERY_CLAUSE.match(name):
        return QUOTE_THE_QUERY
    return next(
        (habit["advice"] for habit in table("habits.toml")["habits"] if name in habit["options"]), None
    )


def gclouds_accelerator(word: str) -> str | None:
    """`type=nvidia-l4,count=2` as `nvidia-l4:2`."""
    parts = [part.partition("=") for part in word.split(",")]
    fields = {key.lower(): value for key, _, value in parts}
    if len(fields) != len(parts) or fields.keys() - {"count"} != {"type"}:
        return None
    return f"{fields['type']}:{fields.get('count', 1)}"
