import re
import sys
from pathlib import Path

import pytest

from hunter.cli import usage
from hunter.cli.app import COMMANDS, GROUPS
from hunter.service.rules import local_actor


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run l4:3", "1, 2, 4, 8"),
        ("run l4 --cuont 2", "--count"),
        ("run", "[[hunt]]"),
        ("run l4 --only x", "not both"),
        ("status 99999999999999999999999", "ID"),
        ("attempts 7", "7"),
        ("delete", "--hunt"),
        ("lsit", "list"),
        ("stauts", "Did you mean 'status'?"),
        ("kill 3", "Did you mean 'cancel'? See `hunter --help`."),
        ("cost 30 days", "Write --since 30days."),
        ("cost last month", "Write --month last."),
        ("stats month", "Write --since 30d."),
        ("stats l4 last week", "Write --since 7d."),
        ("info", "Did you mean 'list'?"),
        ("keep box 2 days", "no machine named 'box'"),
        ("rm box", "Did you mean 'delete'?"),
        ("launch l4", "Did you mean 'run'?"),
        ("stop caf\udce9", "NAME is not valid UTF-8"),
        ("delete box caf\udce9", "not valid UTF-8"),
        ("adopt box --owner caf\udce9", "--owner is not valid UTF-8"),
        ("l4:2 us", "`hunter run l4:2`"),
        ("--demo run l4", "`hunter run --demo`"),
        ("delete box -y", "-y. Did you mean --yes? See `hunter delete --help`."),
        ("run l4 --dryrun", "Did you mean --dry-run?"),
        ("run l4 --dem", "Did you mean --demo?"),
        ("run l4 --confg x", "Did you mean --config?"),
        ("list --config missing.toml", "missing.toml"),
    ],
)
def test_a_usage_error_is_one_json_object(hunter, line, cause):
    result = hunter(f"{line} --json")
    assert result.code == 2 and cause in result.json["error"] and cause in result.err


def test_an_option_of_the_remote_command_needs_the_dashes(hunter):
    result = hunter("ssh box nvidia-smi -L")
    assert result.code == 2 and "Put -- before" in result.err


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("", "--help"),
        ("-h", "--help"),
        ("help run", "run --help"),
        ("run l4 -h", "run --help"),
        ("wait -h", "wait --help"),
        ("wait df -h", "wait df -h"),
        ("run any vast --order -dph", "run any vast --order -dph"),
    ],
)
def test_ways_to_ask_for_help(typed, meant):
    assert usage.spell_out_help(typed.split()) == meant.split()


def test_help_is_whole_and_shows_no_python_types(hunter, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    listed = "".join(hunter("help").out.partition("Hunts:")[1:])
    assert re.findall(r"^  ([a-z-]+)  +[A-Z].*[^.]\.$", listed, re.M) == [name for name, *_ in COMMANDS]
    assert re.findall(r"^(\S.*):$", listed, re.M) == list(GROUPS)
    page = hunter("ssh -h").out
    assert "NAME  The machine." in page and "str" not in page
    assert "[default: 0]" in page and "x>=" not in page + hunter("run -h").out
    assert "[default: 20]" in hunter("status -h").out


def test_the_help_of_run_leads_with_a_few_options_and_has_each_once(hunter):
    page = hunter("run --help").out
    first = re.findall(r"^  (--[a-z-]+)", page.partition("Other options:")[0], re.M)
    every = re.findall(r"^  (--[a-z-]+)", page, re.M)
    assert {"--spot", "--workdir", "--rm"} <= set(first) and len(first) < 10
    assert {"--each", "--count"} <= set(every) and len(every) == len(set(every))


@pytest.mark.parametrize("line", ["--help", "run --help", "--version"])
def test_a_full_disk_is_one_line(hunter, monkeypatch, line):
    with Path("/dev/full").open("w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        result = hunter(line)
    assert (result.code, result.err) == (
        1,
        "Error: the result could not be written: No space left on device.\n",
    )


def test_a_path_may_be_any_bytes(hunter, project):
    (project.folder / "caf\udce9.toml").write_bytes((project.folder / "config.toml").read_bytes())
    assert hunter("status --config caf\udce9.toml").code == 0


def test_a_login_name_may_be_any_bytes(monkeypatch):
    monkeypatch.setenv("LOGNAME", "ren\udce9")
    assert local_actor().name == "ren?"
