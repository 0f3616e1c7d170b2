import os
import shutil
import subprocess
from contextlib import closing

import pytest

from hunter.errors import UsageError
from hunter.local import waiter
from hunter.local.waiter import Process


@pytest.mark.parametrize("has_pidfd", [True, False])
def test_a_zombie_has_ended(tmp_path, monkeypatch, has_pidfd):
    if not has_pidfd:
        monkeypatch.delattr(os, "pidfd_open", raising=False)
    (program := tmp_path / "a) Z (b").symlink_to(shutil.which("sh"))
    with (
        subprocess.Popen([program, "-c", "read line"], stdin=subprocess.PIPE) as child,
        closing(Process(child.pid)) as watched,
    ):
        assert watched.running()
        child.kill()
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        assert not watched.running()
        child.wait()
        assert not watched.running()


def test_a_later_owner_of_the_pid_is_another_process(tmp_path, monkeypatch):
    def start(tick):
        (tmp_path / "7/stat").write_text(f"7 (train) S {'0 ' * 18}{tick} 0")

    monkeypatch.delattr(os, "pidfd_open", raising=False)
    monkeypatch.setattr(waiter, "_PROC", tmp_path)
    (tmp_path / "7").mkdir()
    start(100)
    watched = Process(7)
    assert watched.running()
    start(200)
    assert not watched.running()


def test_impossible_pids_are_refused():
    for pid in (2**22 + 1, 10**30, os.getpid()):
        with pytest.raises(UsageError, match=str(pid)):
            Process(pid)
