"""What is checked, read and packed before anything is rented."""

import os
import shlex
import subprocess

import pytest

from hunter.clouds.reading import load, parse
from hunter.errors import UsageError
from hunter.jobs import lines, workdir
from hunter.jobs.options import JobOptions, check, with_preset


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(root, contents):
    for name, text in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def sent(folder, config_file, outputs=(), include=()):
    config_file.write_text('database = "hunter.db"')
    found = workdir.scan(folder, load(config_file), outputs, include)
    return sorted(name for name in found.entries if (folder / name).is_file()), found.credentials


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_lines_are_split_as_a_shell_would_and_keep_their_numbers(tmp_path, encoding):
    (tmp_path / "runs").write_text(
        "# seeds\r\n--a 'b c' $X * # why\r\n\r\n  # no\r\né#1 ' #' ''\r\n", encoding
    )
    job, found = check(JobOptions(["train"], each="runs"), parse("l4"))
    assert {n: line.words for n, line in found.items()} == {
        2: ("--a", "b c", "$X", "*"),
        5: ("é#1", " #", ""),
    }
    assert job.deletes and job.fetches_changes


@pytest.mark.parametrize(
    ("command", "line", "expected"),
    [
        ("train", "a 'b c'", "train a 'b c'"),
        ("train {} --x {}", "a b", "train a b --x a b"),
        ("train --seed={} runs/{}", "a b", "train '--seed=a b' 'runs/a b'"),
        ("python -c 'x = {}'", "a", "python -c 'x = {}' a"),
        ("python -c x={};y {}", "a", "python -c x={};y a"),
        ("bash -c {}", "a > 'b c' # why", "bash -c \"a > 'b c'\""),
        ("env X=1 /bin/sh -e -c", "a && b", "env X=1 /bin/sh -e -c 'a && b'"),
        ("bash -euo pipefail -lc 'go {} > out'", "a '$b c'", "bash -euo pipefail -lc \"go a '$b c' > out\""),
        ("bash train.sh -c 'x {}'", "a", "bash train.sh -c 'x {}' a"),
        ("train", "'a|b' \\> '“c”'", "train 'a|b' '>' “c”"),
    ],
)
def test_where_a_line_goes_in_the_command(tmp_path, command, line, expected):
    (tmp_path / "runs").write_text(line)
    job, found = check(JobOptions(shlex.split(command), each="runs"), parse("l4"))
    assert lines.command_for(job, found[1]) == shlex.split(expected)


@pytest.mark.parametrize("text", ['printf %s "runs/{}"', "printf %s 'runs/{}'"])
def test_a_line_stays_text_inside_a_shells_quotes(tmp_path, text):
    (tmp_path / "runs").write_text('"it\'s" \'"$HOME" `id`\'')
    job, found = check(JobOptions(["sh", "-c", text], each="runs"), parse("l4"))
    assert subprocess.check_output(lines.command_for(job, found[1]), text=True) == 'runs/it\'s "$HOME" `id`'


@pytest.mark.parametrize("command", [["train"], ["bash", "-c", "train {}"]])
@pytest.mark.parametrize(
    ("line", "said"),
    [
        *[(f"a {sign} b", "bash -c") for sign in ("|", ">", "<", ";", "&&")],
        ("“a b”", "straight"),
        (None, "100 kB"),
    ],
)
def test_a_line_that_would_be_misread_is_refused(tmp_path, command, line, said):
    (tmp_path / "runs").write_text(f"fine\n{line or 'x' * 10**6}")
    with pytest.raises(UsageError, match=f"line 2: .*{said}"):
        check(JobOptions(command, each="runs"), parse("l4"))


def test_a_preset_holds_a_jobs_options_and_typed_ones_win(tmp_path):
    preset = 'request = "l4"\nworkdir = "src"\nfetch = "out"\nenv = ["A"]\nretries = 2'
    write(tmp_path, {"deep/config.toml": f"[presets.tune]\n{preset}"})
    presets = load(tmp_path / "deep/config.toml").presets
    options = with_preset(JobOptions(["go"], retries=0), parse("--preset tune", presets), presets)
    assert options == JobOptions(["go"], str(tmp_path / "deep/src"), fetch=["out"], env=["A"], retries=0)
    with pytest.raises(UsageError, match="Slack cannot"):
        parse("preset=tune", presets, slack=True)
    for bad in ("retries = -1", "fetch = [1]", "setup = true"):
        write(tmp_path, {"config.toml": f"[presets.tune]\n{bad}"})
        with pytest.raises(UsageError, match=f"{bad.split()[0]} takes"):
            load(tmp_path / "config.toml")


@pytest.mark.parametrize(
    ("request_text", "options", "said"),
    [
        ("l4 --keep-alive", {}, "Drop --keep-alive"),
        ("l4", {"command": []}, "Give the command"),
        ("l4", {"command": "python x.py"}, "list of words"),
        ("l4", {"each": "quote"}, "quote, line 2: no closing quotation"),
        ("l4", {"each": "empty"}, "has no items"),
        ("l4", {"output": "empty/x"}, "cannot be written"),
        ("l4", {"include": [".git"]}, "Add `--workdir"),
        ("l4", {"workdir": ""}, "is empty"),
        ("l4", {"env": ["NOT_SET"]}, "not set here"),
        ("l4", {"env": ["TOKEN=hush"]}, "only a name"),
        ("l4", {"env": ["sk-hush"]}, "not its value"),
        *[
            ("l4", {"fetch": [path]}, "--fetch")
            for path in (".", "./", "log", "./log/x", "/x", "a/../..", "~/x")
        ],
    ],
)
def test_a_bad_job_is_refused_with_its_fix(tmp_path, request_text, options, said):
    write(tmp_path, {"quote": "a\n'b\n", "empty": "# nothing\n"})
    with pytest.raises(UsageError, match=said) as refusal:
        check(JobOptions(**{"command": ["true"]} | options), parse(request_text))
    assert "hush" not in str(refusal.value)


def git(folder, *words):
    who = ["-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "protocol.file.allow=always"]
    subprocess.run(["git", *who, "-C", folder, *words], check=True, capture_output=True)


def commit(folder, files):
    write(folder, files)
    for words in (["init"], ["add", "-f", *files], ["commit", "-m", "first"]):
        git(folder, *words)


def test_the_folder_is_what_git_sees(tmp_path, monkeypatch):
    commit(tmp_path / "lib", {"data/loader.py": "x"})
    tracked = {".gitignore": "data/\n*.json\n", "model.json": "", ".hydra/a": "", "gone": ""}
    commit(root := tmp_path / "repo", tracked)
    git(root, "submodule", "add", "../lib", "lib")
    commit(root / "nested", {".gitignore": "big", ".style": ""})
    (root / "gone").unlink()
    write(root, dict.fromkeys(["new.py", "big.json", "mine", "nested/big", "nested/new", ".cache/x"], ""))
    write(root, {".git/info/exclude": "mine"})
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "lib/.git"))
    expected = ".gitignore .gitmodules .hydra/a lib/data/loader.py model.json nested/.gitignore nested/.style"
    assert sent(root, tmp_path / "config.toml")[0] == [*expected.split(), "nested/new", "new.py"]


@pytest.mark.parametrize("around", [None, "*"])
def test_a_folder_outside_a_repository_still_has_its_gitignore(tmp_path, around):
    if around:
        commit(tmp_path, {".gitignore": around})
    write(root := tmp_path / "src", {".gitignore": "*.ckpt", "a.ckpt": "", "a.py": ""})
    (root / "out").mkdir()
    write(tmp_path, {"config.toml": ""})
    found = workdir.scan(root, load(tmp_path / "config.toml"), ())
    assert list(found.entries) == [".gitignore", "a.py", "out"]


def test_without_git_it_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    with pytest.raises(UsageError, match="Install git"):
        sent(tmp_path, tmp_path / "config.toml")


def test_credentials_go_only_if_named_themselves(tmp_path):
    key = "-----BEGIN RSA PRIVATE KEY-----\n" + "A" * 64
    secrets = {
        "a.txt": "x" * (2**20 - 20) + key,
        "deep/kaggle.json": "",
        "prod.env": "",
        ".npmrc": "_authToken=1",
    }
    commit(root := tmp_path / "repo", secrets | {"reader.py": 'HEAD = "-----BEGIN PRIVATE KEY-----"'})
    git(root, "remote", "add", "origin", "https://token@example.com/a")
    write(root, {".hydra/id_rsa": "", ".hydra/a": ""})
    assert sent(root, tmp_path / "config.toml") == (["reader.py"], sorted(secrets))
    files, held = sent(root, tmp_path / "config.toml", include=[".git", ".hydra", "deep", "prod.env"])
    assert {".git/HEAD", ".hydra/a", "prod.env"} < set(files)
    assert {".git/config", ".hydra/id_rsa", "deep/kaggle.json"} < set(held)
    with pytest.raises(UsageError, match="is not in --workdir"):
        sent(root, tmp_path / "config.toml", include=["../config.toml"])


def test_the_digest_follows_contents_and_not_times(tmp_path):
    write(tmp_path, {"src/a": "one", "config.toml": ""})
    digests = []
    for text in ("one", "one", "two"):
        write(tmp_path, {"src/a": text})
        digests.append(workdir.scan(tmp_path / "src", load(tmp_path / "config.toml"), ()).digest)
    assert digests[0] == digests[1] != digests[2]


def test_the_config_the_journal_outputs_and_credentials_stay_here(tmp_path, monkeypatch):
    secrets = {".env": "", "adc": "", "deep/.ssh/id": "", "key.json": '{"type": "service_account"}'}
    ours = ["hunter.db", "hunter.db-wal", "hunter.db.jobs/a", "hunter-12/log", "got/log"]
    write(tmp_path, secrets | dict.fromkeys([*ours, "train.py", "model.json"], ""))
    os.mkfifo(tmp_path / "pipe")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "adc")
    files, credentials = sent(tmp_path, tmp_path / "config.toml", [tmp_path / "got", tmp_path])
    assert (files, credentials) == (["model.json", "train.py"], ["adc", "key.json"])


def test_local_env_files_stay_here_and_links_that_would_dangle_are_named(tmp_path):
    write(tmp_path, dict.fromkeys(["data/x", "src/.env.local", "src/.env.example", "config.toml"], ""))
    for name, target in {
        "data": "../data",
        "same": ".env.example",
        "there": "/no/such",
        "loop": "loop",
    }.items():
        (tmp_path / "src" / name).symlink_to(target)
    found = workdir.scan(tmp_path / "src", load(tmp_path / "config.toml"), ())
    assert (found.hidden, found.links_out) == ([".env.local"], ["data"])


def test_a_large_folder_is_refused_with_its_largest_parts(tmp_path):
    write(tmp_path, {"data/a": "", "train.py": "x"})
    os.truncate(tmp_path / "data/a", 1_200_000_000)
    with pytest.raises(UsageError, match=r"largest parts are data \(1.2 GB\)"):
        sent(tmp_path, tmp_path / "config.toml")
