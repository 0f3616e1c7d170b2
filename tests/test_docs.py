"""The manual says what the code does."""

import re
import shutil
import subprocess
import sys
import tomllib
import typing
from pathlib import Path

import pytest
import typer.main

from hunter.cli.app import build
from hunter.clouds.reading import config_class
from hunter.config.base import Section
from hunter.request.options import OPTIONS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
CHANGELOG = ROOT / "CHANGELOG.md"


def test_the_configuration_page_lists_exactly_the_keys_of_each_section():
    page = (ROOT / "docs/configuration.md").read_text()
    for name, field in config_class().model_fields.items():
        kinds = [field.annotation, *typing.get_args(field.annotation)]
        if section := next((kind for kind in kinds if Section in getattr(kind, "__mro__", ())), None):
            table = re.search(rf"## `\[+{name}\]+`\n(.*?)\n## ", page, re.S)[1]
            assert set(re.findall(r"^\| `(\w+)`", table, re.M)) == set(section.fields_by_key()), name
        else:
            assert f"`{name}`" in page


def test_the_requests_page_has_a_row_for_each_option():
    rows = re.findall(r"^\| (`--.*?) \| ", (ROOT / "docs/requests.md").read_text(), re.M)
    assert {option.name for option in OPTIONS} <= set(re.findall(r"--[\w-]+", " ".join(rows)))


def test_every_command_and_its_options_are_in_the_manual():
    words = set(re.findall(r"[\w-]+", " ".join(page.read_text() for page in PAGES)))
    commands = typer.main.get_command(build("")).commands
    options = {name for each in commands.values() for one in each.params for name in one.opts}
    assert {*commands, *(name for name in options if name.startswith("--"))} - words == set()


@pytest.mark.parametrize("page", [*PAGES, CHANGELOG], ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text()
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_the_readmes_figures_are_those_of_the_performance_page():
    figures = re.findall(r"\d\.\d\dx|\d+ s\b", PAGES[0].read_text())
    page = (ROOT / "docs/performance.md").read_text()
    assert figures and [figure for figure in figures if figure not in page] == []


def test_the_manual_is_short():
    assert sum(len(page.read_text().split()) for page in [*PAGES, CHANGELOG]) < 24_000


def test_the_changelog_begins_with_this_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert re.search("^## (.*)", CHANGELOG.read_text(), re.M)[1] == version


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_takes_the_unit(tmp_path):
    unit = re.search(r"```ini\n(.*?)```", (ROOT / "docs/slack.md").read_text(), re.S)[1]
    path = tmp_path / "gpu-hunter.service"
    path.write_text(unit.replace("/opt/hunter/bin/python", sys.executable))
    done = subprocess.run(["systemd-analyze", "verify", path], capture_output=True, text=True)
    assert done.returncode == 0 and path.name not in done.stderr, done.stderr


def test_the_python_example_runs(tmp_path):
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)[1]
    done = subprocess.run([sys.executable, "-c", example], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "is up in asia-southeast1-" in done.stdout
