import subprocess

import pytest

from hunter.errors import UsageError
from hunter.request import read_script
from hunter.request.values import MAX_SCRIPT_BYTES


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_script_runs_however_it_was_saved(tmp_path, encoding, newline):
    path = tmp_path / "boot.sh"
    path.write_bytes(f"#!/bin/sh{newline}printf café{newline}".encode(encoding))
    assert (
        subprocess.run(["sh"], input=read_script(path).encode(), capture_output=True).stdout
        == "café".encode()
    )


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"#" * (MAX_SCRIPT_BYTES + 1), "256 KiB"),
        (("\u4e2d" * (MAX_SCRIPT_BYTES // 3 + 1)).encode("utf-16"), "256 KiB"),
        (b"#\ncaf\xe9", "line 2"),
        (b"\x7fELF\0\0", "not a text file"),
        (b" \n", "empty"),
        (None, "No such file"),
    ],
    ids=["large", "large as UTF-8", "Latin-1", "binary", "empty", "missing"],
)
def test_a_bad_script_is_refused(tmp_path, data, cause):
    path = tmp_path / "boot.sh"
    if data:
        path.write_bytes(data)
    with pytest.raises(UsageError, match=rf"boot\.sh.*{cause}"):
        read_script(path)
