import os
import subprocess
import sys

import pytest

from hunter.errors import UsageError
from hunter.local.locks import Locks


def test_all_or_none(tmp_path):
    locks = Locks(tmp_path)
    [held] = locks.take(["GPU-b"])
    assert locks.take(["GPU-a", "GPU-b"]) is None
    assert locks.why_not_free("GPU-a") is None
    assert locks.why_not_free("GPU-b").reason == "locked"
    os.close(held)
    assert locks.why_not_free("GPU-b") is None


@pytest.mark.parametrize("plant", [os.mkfifo, os.mkdir, lambda path: path.symlink_to("target")])
def test_anything_but_a_file_is_reported_and_left_alone(tmp_path, plant):
    plant(path := tmp_path / "gpu-hunter-GPU-a.lock")
    assert Locks(tmp_path).take(["GPU-a"]) is None
    assert str(path) in Locks(tmp_path).why_not_free("GPU-a").detail
    assert list(tmp_path.iterdir()) == [path]


def test_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(UsageError, match="HUNTER_LOCK_DIR"):
        Locks(tmp_path / "missing")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be two users")
def test_users_share_locks_whatever_their_umask(tmp_path):
    def takes(uid):
        code = (
            "import os, pathlib; from hunter.local.locks import Locks; "
            f"os.setgroups([]); os.setgid({uid}); os.setuid({uid}); os.umask(0o077); "
            "print(bool(Locks(pathlib.Path()).take(['GPU-a'])))"
        )
        return subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path) == b"True\n"

    tmp_path.chmod(0o1777)
    assert takes(60001)
    [held] = Locks(tmp_path).take(["GPU-a"])
    assert not takes(60002)
    os.close(held)
    assert takes(60002)
