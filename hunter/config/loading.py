"""Finding `config.toml` and reading it."""

import os
import re
import tomllib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from hunter.config.base import path_from
from hunter.config.keys import TOP_KEYS, all_keys, plain_key, refuse_key, validate
from hunter.config.schema import Config
from hunter.errors import UsageError
from hunter.request.options import find_option
from hunter.request.parsing import read_preset
from hunter.request.text import INVISIBLE, STRAIGHT_QUOTES, read_text
from hunter.support.text import nearest

_MOST_REPAIRS = 100  # each costs another parse
_MOST_DOTS = 32  # in one key: tomllib's time and memory grow with the square of their number
# An unclosed string runs to the end, so that no text is searched twice.
_STRING_OR_COMMENT = re.compile(
    r'''"""(?:[^"\\]|\\.?|"(?!""))*+"{0,5}|"(?:[^"\\\n]|\\.?)*+"?'''
    r"|'''(?:[^']|'(?!''))*+'{0,5}|'[^'\n]*+'?|#[^\n]*+",
    re.DOTALL,
)
_HINTS = (
    (r"^\s*```", "Remove the Markdown fence."),
    (r"^\s*[{]", "This looks like JSON. `hunter import FILE` converts a gpu-finder config."),
    (r'"[^"]*\\', "Put text that holds backslashes in single quotes."),
    (r"^\s*[\w-]+\s*:", "Write key = value, with an equals sign."),
    (r"^\s*(//|;)", "A comment starts with #."),
    (r"=\s*[^\s\"'\[{][^\"']*$", 'Text and durations go in quotes, as in "30s"; numbers look like 1.5.'),
)
MAX_CONFIG_BYTES = 512 * 1024


def parse_toml(text: str) -> dict[str, Any]:
    """Only a line that TOML refuses is ever changed, so a valid file means what it says."""
    lines = text.split("\n")
    repairs = 0
    while True:
        text = "\n".join(lines)
        _check_keys(text)
        try:
            return tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            cause, _, place = str(error).rpartition(" (at ")
            number = int(match[1]) if (match := re.match(r"line (\d+)", place)) else len(lines)
        except (RecursionError, ValueError):
            raise UsageError("a value is too long or too deeply nested.") from None
        line = lines[number - 1]
        repairs += 1
        if repairs > _MOST_REPAIRS or _repair(line) == line:
            hint = next((f" {hint}" for pattern, hint in _HINTS if re.search(pattern, line[:200])), "")
            raise UsageError(f"line {number} is not valid TOML: {cause[:100]}.{hint}")
        lines[number - 1] = _repair(line)


def _check_keys(text: str) -> None:
    bare = _STRING_OR_COMMENT.sub(lambda found: "\n" * found[0].count("\n"), text)
    for number, line in enumerate(bare.split("\n"), 1):
        parts = re.split("[=,]", line) if "." in line else []
        if any(part.count(".") > _MOST_DOTS for part in parts):
            raise UsageError(f"line {number} has a key with over {_MOST_DOTS} dots. Put text in quotes.")


def _repair(line: str) -> str:
    line = re.sub(r"[^\S\t]", " ", line.translate(INVISIBLE)).translate(STRAIGHT_QUOTES)
    return re.sub(r"(?i)(?<==) {0,8}(true|false)\b", lambda match: match[0].lower(), line)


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


def state_folder() -> Path:
    return _xdg("XDG_STATE_HOME", ".local/state")


def _xdg(variable: str, default: str) -> Path:
    base = Path(os.environ.get(variable, ""))
    return (base if base.is_absolute() else Path.home() / default) / "gpu-hunter"


def _anchored(name: str, table: dict[str, object], folder: Path) -> dict[str, object]:
    """A checked preset, whose script and folder are found from any working directory."""
    script = read_preset(name, table).get("startup_script")
    anchored = dict(table)
    for key, value in table.items():
        if key.lower() == "workdir" and value:
            anchored[key] = str(path_from(folder, str(value)))
        elif script and find_option(key) == find_option("startup-script"):
            del anchored[key]
    if script:
        anchored["startup_script"] = str(path_from(folder, script))
    return anchored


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
    known = dict(all_keys(schema)).keys() - {"name", "host", "port"}  # which any program may have
    if not isinstance(value, dict):
        return key in known
    section = nearest(key, schema.model_fields.keys() - TOP_KEYS)
    return section is not None and (section == key or any(plain_key(inner) in known for inner in value))
