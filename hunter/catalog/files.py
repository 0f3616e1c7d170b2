"""The data files, read on first use."""

import csv
import tomllib
from functools import cache
from importlib.resources import files
from typing import Any


def file_text(name: str) -> str:
    return (files("hunter.catalog") / "data" / name).read_text(encoding="utf-8")


@cache
def table(name: str) -> dict[str, Any]:
    return tomllib.loads(file_text(name))


def rows(name: str) -> list[dict[str, str]]:
    return list(csv.DictReader(file_text(name).splitlines()))
