import json
import os
import sys
import tomllib
from importlib.metadata import version

import pytest

from hunter.cli import options
from hunter.config.loading import state_folder
from hunter.request import OPTIONS
from tests.cli.project import result_of
from tests.simulated.compute import ComputeCloud, Settings


def test_help_imports_nothing_heavy_and_lists_the_requests_options(project):
    result = result_of(project.spawn(sys.executable, "-X", "importtime", "-m", "hunter", "run", "--help"))
    imported = {line.rpartition("|")[2].strip() for line in result.err.splitlines()}
    assert "typer" in imported and not imported & {"google.auth", "google.cloud", "aiohttp", "hunter.config"}
    assert [option.name for option in OPTIONS if option.name not in result.out] == []


def test_a_closed_pipe_is_no_error(project):
    reader, writer = os.pipe()
    os.close(reader)
    child = project.spawn_hunter("status --json", stdout=writer)
    os.close(writer)
    result = result_of(child)
    assert (result.code, result.err) == (0, "")


def test_version(hunter):
    assert hunter("--version").out == f"gpu-hunter {version('gpu-hunter')}\n"


def test_the_demo_says_so_everywhere_and_never_logs_in(hunter, project, monkeypatch, capsys):
    monkeypatch.setenv("HOME", project.env["HOME"])
    cloud = ComputeCloud(0, Settings(scripted={"us-east4-a/l4": (True, 0.02)}))
    (state_folder() / "demo").mkdir(parents=True)
    (state_folder() / "demo" / "compute.json").write_text(cloud.dump())
    run = hunter("""run l4 us-east4-a --demo --on-ready 'echo "$HUNTER_DEMO $HUNTER_CONFIG"'""")
    listed = hunter("list --demo --json").json
    name = listed["machines"][0]["name"]
    assert listed["simulated"] is True and f"Won (simulated) {name}" in run.out and "Simulated" in run.err
    assert f"hunter delete {name} --demo" in run.out
    assert f"[{name}] 1 {project.folder / 'config.toml'}" in run.err
    assert hunter("list --json").json["machines"] == project.alive() == []
    monkeypatch.setenv("HUNTER_DEMO", "1")
    ssh = hunter(f"ssh {name} -- echo 'a b' --json")
    assert (ssh.code, ssh.out) == (0, "") and "would now run: echo 'a b' --json" in ssh.err
    for variable, value in (("_HUNTER_COMPLETE", "complete_bash"), ("COMP_CWORD", "3")):
        monkeypatch.setenv(variable, value)
    for words, offered in (("stop --demo l", name), ("run l4 --keep", "--keep-alive")):
        monkeypatch.setenv("COMP_WORDS", f"hunter {words}")
        with pytest.raises(SystemExit):
            hunter("")
        assert capsys.readouterr().out.split() == [offered]


def test_accelerators_and_places_complete():
    assert options.targets("a1") == ["a100", "a100-80gb"]
    assert options.targets("us-east4-") == ["us-east4-a", "us-east4-b", "us-east4-c"]


def test_init_writes_a_config_and_never_loses_the_old_one(hunter, project):
    path = project.folder / "config.toml"
    before = path.read_text()
    assert "--force" in hunter("init --project other").err
    assert "--project" in hunter("init --force").err
    assert hunter("init --force --project other-project --places atlantis").code == 2
    assert path.read_text() == before
    result = hunter("init --force --project other-project --places 'eu, Singapore'")
    assert result.code == 0 and "cannot read buckets" in result.err
    assert tomllib.loads(path.read_text())["gce"] == {
        "project": "other-project",
        "places": ["europe", "singapore"],
    }
    assert (project.folder / "config.toml.bak").read_text() == before
    assert "database" not in result.err
    project.set("database", "elsewhere.db")
    assert "It set `database`" in hunter("init --force --demo").err
    assert (project.folder / "config.toml.bak").read_text() == before
    assert "elsewhere.db" in (project.folder / "config.toml.bak2").read_text()
    assert "is a folder" in hunter("init --force --demo --config .").err


def test_init_advises_the_config_option_only_where_doctor_would_read_another_file(
    hunter, project, monkeypatch
):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(project.folder / "xdg"))
    path = project.folder / "xdg/gpu-hunter/config.toml"
    assert hunter(f"init --demo --config {path}").out.endswith(f"doctor --config {path}\n")
    (project.folder / "config.toml").unlink()
    assert hunter(f"init --demo --force --config {path}").out.endswith("doctor\n")


def test_doctor_gives_a_shared_fix_once(hunter, project):
    project.gce.settings.denied = ["cloudquotas.quotas.get"]
    [fix] = [line for line in hunter("doctor").out.splitlines() if "enable cloudquotas" in line]
    assert fix.startswith("Fix for quota for h100, ") and "b200" in fix


def test_init_asks_again_after_a_bad_answer(answered, project):
    answers = ["My Project", "my-project", "europa", "europe", "bob", ""]
    result = answered("init --config new.toml", "\n".join(answers))
    assert all(words in result.err for words in ("not its name", "Did you mean europe", "give an address"))
    gce = tomllib.loads((project.folder / "new.toml").read_text())["gce"]
    assert (result.code, gce) == (0, {"project": "my-project", "places": ["europe"]})


def test_doctor_exits_1_only_for_a_failure_and_gives_its_fix(hunter, project):
    assert hunter("doctor").code == 0
    project.gce.settings.global_quota = 0
    report = hunter("doctor")
    assert report.code == 1 and "FAILED" in report.out and "Fix for" in report.out
    project.set("database", "key.json")
    report = hunter("doctor --json")
    assert (report.code, report.json["checks"][0]["name"], report.json["checks"][0]["result"]) == (
        1,
        "journal",
        "failed",
    )


def test_import_prints_the_config_and_warns_beside_it(hunter, project):
    instance = {"machine_type": "n1-standard-8", "gpu_type": "nvidia-tesla-t4", "zone": ["us-east4-a"]}
    old = {"project_id": "acme-ml", "colour": "red", "instance_config": instance}
    (project.folder / "gpu-config.json").write_text(json.dumps(old))
    result = hunter("import gpu-config.json")
    assert tomllib.loads(result.out)["hunt"][0]["request"].startswith("t4 us-east4-a")
    assert "colour is ignored" in result.err


def test_gpus_and_offers(hunter, project):
    shown = hunter("gpus l4:2 singapore").out
    assert "$2.47" in shown and "Zones are live" in shown and "estimates" in shown
    assert "is not offered there. See: hunter gpus l4\n" in hunter("gpus l4 hong kong").out
    project.use_vast()
    line = "offers --query 'num_gpus=2 dph < 1' --order dph --limit 3"
    prices = [offer["usd_per_hour"] for offer in hunter(f"{line} --json").json["offers"]]
    assert len(prices) == 3 and prices == sorted(prices)
    assert f"${prices[0]:.3f}" in hunter(line).out
    project.set("gce", {})
    shown = hunter("gpus").out
    assert "a100-80gb" in shown and "built-in table" in shown
