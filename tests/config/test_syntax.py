import tomllib

import pytest

from hunter.config.loading import parse_toml
from hunter.errors import UsageError

LONG = ".".join("a" * 200)


@pytest.mark.parametrize(
    "line",
    [
        f"{LONG} = 1",
        f"[{LONG}]",
        f"[[{LONG}]]",
        f"x = {{ y = 1, {LONG} = 1 }}",
        " . ".join(['"a=,#"', "'b'"] * 100) + " = 1",
        f"\u201c#\u201d.{LONG} = 1",  # a key only once its quotes are repaired
    ],
    ids=lambda line: line[:12],
)
def test_a_key_of_very_many_parts_is_refused_before_it_is_parsed(line):
    with pytest.raises(UsageError, match="line 3 has a key with over 32 dots"):
        parse_toml(f'text = """\n\\""" """"\n{line}')


def test_dots_outside_keys_are_not_counted():
    text = f"""a = "\\"{LONG}" # {LONG}\nb = '''\n{LONG} = 1'''\n"{LONG}" = [{"1.5, " * 100}]"""
    assert parse_toml(text) == tomllib.loads(text)
