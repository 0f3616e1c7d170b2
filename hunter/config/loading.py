"""Finding `config.toml` and reading it."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from hunter.config.base import Section, path_from
from hunter.config.keys import TOP_KEYS, Where, all_keys, plain_key, unknown_key, validate
from hunter.config.schema import Config
from hunter.config.syntax import parse_toml
from hunter.errors import UsageError
from hunter.request.files import read_text
from hunter.request.options import find_option
from hunter.request.parsing import read_preset
from hunter.support.text import nearest

MAX_CONFIG_BYTES = 512 * 1024


def find(schema: type[Config], path: Path | None = None) -> Path | None:
    """The file that `read` would read. One that was named is returned even if it is missing."""
    if named := path or os.environ.get("HUNTER_CONFIG"):
        return path_from(Path(), named)
    here = Path("config.toml")
    if os.access(here, os.F_OK) and not _is_another_programs(schema, here):
        return here.absolute()
    home = _xdg("XDG_CONFIG_HOME", ".config") / "config.toml"
    return home if os.access(home, os.F_OK) else None


def read(schema: type[Config], path: Path | None, check: Callable[[Config], None], *, demo: bool) -> Config:
    if (found := find(schema, path)) is None:
        return schema(demo=demo, database=state_folder() / "hunter.db")
    text = read_text(found, MAX_CONFIG_BYTES)
    try:
        config = from_text(schema, text)
        check(config)
        presets = {name: _anchored(name, table, found.parent) for name, table in config.presets.items()}
    except UsageError as error:
        raise UsageError(f"{found}: {error}") from None
    database = path_from(found.parent, config.database)
    update = {"demo": demo or config.demo, "database": database, "presets": presets}
    return config.model_copy(update=update).read_from(found)


def from_text(schema: type[Config], text: str) -> Config:
    return validate(schema, parse_toml(text), partial(refuse_key, schema))


def refuse_key(schema: type[Config], where: Where, section: type[Section]) -> None:
    raise unknown_key(where, section, schema)


def state_folder() -> Path:
    return _xdg("XDG_STATE_HOME", ".local/state")


def _xdg(variable: str, default: str) -> Path:
    base = Path(os.environ.get(variable, ""))
    return (base if base.is_absolute() else Path.home() / default) / "gpu-hunter"


def _anchored(name: str, table: dict[str, object], folder: Path) -> dict[str, object]:
    """A checked preset, whose script and folder are found from any working directory."""
    script, anchored = read_preset(name, table).get("startup_script"), {}
    for key, value in table.items():
        if key.lower() == "workdir" and value:
            anchored[key] = str(path_from(folder, str(value)))
    if script:
        table = {
            key: value for key, value in table.items() if find_option(key) != find_option("startup-script")
        }
        anchored["startup_script"] = str(path_from(folder, script))
    return table | anchored


def _is_another_programs(schema: type[Config], path: Path) -> bool:
    """In doubt it is ours: an error is better than quietly hunting in another file's project."""
    try:
        data = parse_toml(read_text(path, MAX_CONFIG_BYTES))
    except UsageError:
        return False
    # Other programs have a `database` or a `[slack]` too.
    cloud_sections = schema.model_fields.keys() - Config.model_fields.keys()
    if {"hunt", *cloud_sections} & {plain_key(key) for key in data}:
        return False
    ours = sum(_could_be_ours(schema, plain_key(key), value) for key, value in data.items())
    return ours * 2 < len(data)


def _could_be_ours(schema: type[Config], key: str, value: Any) -> bool:
    """Whether a top-level key is ours, perhaps misspelt or under the wrong heading."""
    known = dict(all_keys(schema))
    if not isinstance(value, dict):
        return key in known and key not in ("name", "host", "port")
    section = nearest(key, schema.model_fields.keys() - TOP_KEYS)
    return section is not None and (section == key or any(plain_key(inner) in known for inner in value))
