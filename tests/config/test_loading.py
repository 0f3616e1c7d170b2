from datetime import time
from pathlib import Path

import pytest
import tomli_w
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hunter.clouds.gce.gpu_finder import starter
from hunter.clouds.reading import config_class, load, parse, row_request
from hunter.config import Config
from hunter.config.keys import all_keys
from hunter.config.loading import MAX_CONFIG_BYTES, find
from hunter.errors import UsageError
from hunter.request import describe

CLEAN = """\
demo = false
[gce]
project = "my-project"
places = ["europe", "hong-kong"]
external_ip = false
[limits]
max_in_flight = 8
[idle]
remind_at = "09:30"
[prices]
"nvidia-tesla-t4:spot@us-east4" = 0.1
[[hunt]]
request = "l4 eu"
"""
UNTIDY = """\
Demo = False
[GCE]
Project = \u201c My-Project \u201d
places = "EU, Hong Kong"
external-ip\u00a0= " False "
[Limits]
MAX_IN_FLIGHT = " 8"
[idle]
remind_at = "9:30"
[prices]
"T4:Spot@US-east4" = "0.1"
[hunt]
request = "l4 eu "
"""
PROPERTY = settings(max_examples=150, deadline=None, database=None, suppress_health_check=list(HealthCheck))


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")


@pytest.fixture
def loaded(tmp_path):
    def loaded(text, **options):
        path = tmp_path / "config.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(path, **options)

    return loaded


def test_the_shipped_config_is_a_demo():
    config = load(Path(__file__).parents[2] / "config.toml")
    assert config.demo and config.gce.project is None
    assert [describe(row_request(config, row)) for row in config.hunt] == ["l4:2 asia-southeast1"]


def test_without_a_file_the_journal_is_in_the_state_folder(monkeypatch, tmp_path):
    assert find(config_class()) is None and load(demo=True).demo
    assert load().database == Path.home() / ".local/state/gpu-hunter/hunter.db"
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert load().database == tmp_path / "gpu-hunter/hunter.db"


def test_the_search_order(monkeypatch, tmp_path):
    home = Path.home() / ".config/gpu-hunter/config.toml"
    home.parent.mkdir(parents=True)
    home.touch()
    assert find(config_class()) == home
    Path("config.toml").touch()
    assert find(config_class()) == Path.cwd() / "config.toml"
    monkeypatch.setenv("HUNTER_CONFIG", str(tmp_path / "missing.toml"))
    assert find(config_class(), home) == home
    with pytest.raises(UsageError, match=r"missing\.toml: No such file"):
        load()


@pytest.mark.parametrize(
    ("text", "ours"),
    [
        ('baseURL = "/"\ntitle = "Blog"', False),
        ('[database]\nurl = "x"\n[server]\nport = 1', False),
        ('[project]\nname = "x"', False),
        ('project = "misplaced"', True),
        ('[gcee]\nproject = "misspelt"', True),
        ("a = 1\nb = 2\n[gce]", True),
        ("[gce", True),
    ],
)
def test_another_programs_file_is_passed_over(text, ours):
    Path("config.toml").write_text(text)
    assert (find(config_class()) is not None) is ours


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_an_untidy_file_reads_like_a_clean_one(loaded, encoding):
    config = loaded(UNTIDY.replace("\n", "\r\n").encode(encoding))
    assert config == loaded(CLEAN)
    assert (config.gce.places, config.idle.remind_at) == (("europe", "hong-kong"), time(9, 30))


def test_the_demo_flag_overrides_a_project(loaded):
    assert loaded(CLEAN, demo=True).demo


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('demo = true\n[gce]\nproject = "p1"', "demo = true stands beside gce.project"),
        ("[limits]\nwrites_per_sec = 3", "Did you mean limits.writes_per_second"),
        ('[limits]\ntimeout = "1h"', "Did you mean defaults.timeout"),
        ('[[hunt]]\nrequest = "l4"\ncount = 2', "Write --count inside the row's request"),
        ("[gce]\ndemo = true", "Move demo to the top"),
        ('[slack]\nadmins = ["@bob"]', "such as U0123ABCD, not a name"),
        ('[slack]\nadmins = ["alice"]', "Copy member ID"),
        ('[slack]\nusers = ["ursula"]', "Copy member ID"),
        ('[slack]\nadmins = ["C0123ABCD"]', "Copy member ID"),
        ("[caps.people.will]", "Copy member ID"),
        ('[slack]\nchannels = ["gpus"]', "the channel's details"),
        ('[idle]\nchannel = "general"', "the channel's details"),
        ('[slack]\ncommand = "gpu"', "write a slash"),
        ('projcet = "p"', "Did you mean gce.project"),
        ('_path = "/"', "Unknown key _path"),
        ("[limits]\nmax_in_flight = 1\nMax-In-Flight = 2", "limits.max_in_flight is given twice"),
        ("[limits]\nmax_in_flight = true", "limits.max_in_flight: true or false"),
        ('[limits]\nwrites_per_second = "1,5"', "limits.writes_per_second: .*number"),
        ("[limits]\nretry_after = 30", "limits.retry_after: .*unit"),
        ("[limits]\nretry_after = 30s", "line 2 .*in quotes"),
        ("[idle]\nremind_at = 9", "idle.remind_at: .*09:00"),
        ('database = "C:\\Users\\a.db"', "line 1 .*single quotes"),
        ('database = ""', "database: name a file"),
        ('[gce]\nplaces = ["europa"]', "gce.places: .*Did you mean europe"),
        ('[gce]\nplaces = ["vast"]', "Google's places only"),
        ("[prices]\nl4 = 1", "prices: 'l4' is not"),
        ('[prices]\n"t4@us" = 1', "not a region"),
        ("[presets.a]\ncuont = 1", "preset 'a'.*Did you mean --count"),
        ('[[hunt]]\nname = "a"', r"hunt\[1\].request: this key is required"),
        ('[[hunt]]\nrequest = "l4"\nname = "a"\n' * 2, "two rows are both named 'a'"),
        ('{"project_id": "p"}', "hunter import"),
        pytest.param("a = " + "[" * 5000, "deeply nested", id="nested"),
        pytest.param("#" * (MAX_CONFIG_BYTES + 1), "limit", id="large"),
    ],
)
def test_errors_name_the_file_the_key_and_the_cause(loaded, text, message):
    with pytest.raises(UsageError, match=rf"config\.toml.*{message}"):
        loaded(text)


@pytest.mark.parametrize("key", ["slack.bot_token", "vast.key", "VAST_API_KEY", "slack.signing-secret"])
def test_secrets_are_sent_to_the_environment_and_never_echoed(loaded, key):
    for line, message in ((f'{key} = "hunter2"', "environment"), (f"{key} = hunter2", "line 1")):
        with pytest.raises(UsageError, match=message) as refusal:
            loaded(line)
        assert "hunter2" not in str(refusal.value)


def test_paths_are_relative_to_the_file(loaded, tmp_path):
    config = loaded("""
        presets.a = {startup-script = "a.sh"}
        presets.b = {request = "l4 --startup-script b.sh"}
        hunt = [{request = "l4", startup_script = "c.sh"}, {request = "l4 --startup-script d.sh"}]
    """)
    requests = [parse(f"l4 --preset {name}", config.presets) for name in "ab"]
    requests += [row_request(config, row) for row in config.hunt]
    assert [request.startup_script for request in requests] == [str(tmp_path / f"{n}.sh") for n in "abcd"]
    assert (config.database, config.folder) == (tmp_path / "hunter.db", tmp_path)


def test_a_rows_name_is_its_key_and_prefix(loaded):
    config = loaded("""hunt = [
        {request = "l4 --metadata a=1", name = "Fleet-1", metadata = {B = " x\\n"}},
        {request = "l4", name = "my fleet"},
        {request = "l4 --name own", name = "other"},
        {request = "k80"},
    ]""")
    requests = [row_request(config, row) for row in config.hunt[:3]]
    assert [(r.key, r.name) for r in requests] == [
        ("Fleet-1", "fleet-1"),
        ("my fleet", None),
        ("other", "own"),
    ]
    assert requests[0].metadata == (("B", " x\n"), ("a", "1"))
    with pytest.raises(UsageError, match=r"config\.toml, \[\[hunt\]\] row 4: .*retired"):
        row_request(config, config.hunt[3])


def test_the_starter_loads(loaded):
    config = loaded(starter("My-Project", "EU", "a@b.iam.gserviceaccount.com"))
    assert (config.gce.project, config.gce.places, config.hunt) == ("my-project", ("europe",), ())
    assert config.gce.service_account == "a@b.iam.gserviceaccount.com"
    assert loaded(starter("p1")).gce.service_account is None
    with pytest.raises(UsageError, match="europe"):
        starter("p1", "europa")


def check(loaded, data):
    try:
        config = loaded(data)
        for row in config.hunt:
            row_request(config, row)
    except UsageError as error:
        assert "config.toml" in str(error) and str(error).isprintable()
    else:
        assert config.database.is_absolute()


@PROPERTY
@given(st.binary(), st.text(), st.integers(0, len(CLEAN)))
def test_any_bytes_give_a_config_or_a_clear_error(loaded, data, text, at):
    for content in (data, text, CLEAN[:at] + text + CLEAN[at:]):
        check(loaded, content)


scalars = st.text(max_size=8) | st.integers() | st.floats() | st.booleans() | st.dates()
toml_values = (
    scalars | st.lists(scalars, max_size=2) | st.dictionaries(st.text(max_size=4), scalars, max_size=2)
)


@PROPERTY
@given(st.sampled_from([path for _, path in all_keys(Config)] + ["presets.a.request"]), toml_values)
def test_any_value_of_any_key_gives_a_config_or_a_clear_error(loaded, path, value):
    for key in reversed(path.split(".")):
        value = {key: {"request": "l4"} | value if key == "hunt" and isinstance(value, dict) else value}
    check(loaded, tomli_w.dumps(value))
