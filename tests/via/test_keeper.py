"""The loop that keeps a supervisor on, with a stand-in for the hunter."""

import os
import subprocess
import sys

import pytest

from hunter import guest
from tests.cli.project import script

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a host runs Linux")


def test_it_lasts_until_every_run_is_over_and_stays_in_doubt(tmp_path):
    answers = {
        "over": """echo '{"is_over": true}'""",
        "slow": """[ $(grep -c slow ~/asked) -lt 3 ] || echo '{"is_over": true}'""",
        "broken": "[ $(grep -c broken ~/asked) -lt 2 ] && exit 1 || exit 2",
    }
    cases = " ".join(f"*{token}*) echo {token} >> ~/asked; {text};;" for token, text in answers.items())
    script(tmp_path / "hunter", f'[ "$1" = hosted ] || exec echo v1; case $(cat) in {cases} esac')
    runs = "".join(f"token={token}; record_run ''; : > open/{token}\n" for token in answers)
    text = f"{guest.script('host')}\nsleep() {{ :; }}; version=v1; enter\n{runs}keep; ls open"
    env = {"HOME": str(tmp_path), "PATH": f"{tmp_path}:/usr/bin:/bin"}
    done = subprocess.run(["bash", "-c", text], env=env, capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr) == ("", "")
    assert sorted((tmp_path / "asked").read_text().split()) == ["broken"] * 2 + ["over"] + ["slow"] * 3


def test_a_run_is_tended_though_its_hand_over_was_killed(tmp_path):
    os.mkfifo(tmp_path / "tended")
    tend = """echo yes > ~/tended; echo '{"is_over": true}'"""
    cases = f"*tend*) {tend};; *) kill -9 0;;"
    script(tmp_path / "hunter", f'[ "$1" = hosted ] || exec echo v1; case $(cat) in {cases} esac')
    # The keeper gets a session of its own before anything is killed.
    script(tmp_path / "head", 'until [ -e keeper.lock ]; do sleep 0.01; done; exec /usr/bin/head "$@"')
    text = f"{guest.script('host')}\ntoken=t version=v1 is_supervisor=true; prepare ''; ask_for_work 5"
    env = {"HOME": str(tmp_path), "PATH": f"{tmp_path}:/usr/bin:/bin"}
    done = subprocess.run(["setsid", "bash", "-c", text], env=env, input=b"start", timeout=60)
    assert done.returncode == -9
    assert subprocess.check_output(["cat", tmp_path / "tended"], timeout=60) == b"yes\n"
