"""Reading a stopped Vast.ai instance, with the real rsync as both client and daemon."""

import shutil
from types import SimpleNamespace

import pytest

from hunter.errors import HunterError
from hunter.jobs.link import Phase, Report
from hunter.jobs.stopped import StoppedLink
from hunter.model import Job
from tests.cli.project import script

pytestmark = pytest.mark.skipif(not shutil.which("rsync"), reason="needs rsync")


def serve(folder, files):
    """The ssh command and the root that lead to a disk with these files in the job's folder."""
    for name, text in files.items():
        path = folder / "disk/root/gpu-hunter/box" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    ids = f"uid = {folder.stat().st_uid}\ngid = {folder.stat().st_gid}"
    (folder / "rsyncd.conf").write_text(f"use chroot = no\n[7]\npath = {folder}/disk\n{ids}\n")
    script(folder / "ssh", f"exec rsync --server --daemon --config {folder}/rsyncd.conf .")
    return [str(folder / "ssh")], "user@localhost::7"


def link_to(folder, files, *fetch):
    job = Job(("train",), str(folder / "got"), has_workdir=True, fetch=fetch)
    return StoppedLink(job, SimpleNamespace(name="box"), *serve(folder, files))


async def ignore(data):
    pass


async def test_the_log_the_exit_code_and_the_results_come(tmp_path):
    files = {"1.1/log": "trained\n", "1.1/exit.0": "", "work/out/a.pt": "a", "work/out/b.txt": "b"}
    link, got = (
        link_to(tmp_path, files | {"work/my runs/c": "c"}, "out/*.pt", "my runs", "typo"),
        tmp_path / "got",
    )
    assert await link.follow("1.1", got / "log", ignore) == Report(Phase.EXITED, 0)
    assert (await link.results("1.1")).missing == ["typo"]
    await link.fetch("1.1", got, 0, None)
    await link.close()
    came = {str(path.relative_to(got)): path.read_text() for path in got.rglob("*") if path.is_file()}
    assert came == {"log": "trained\n", "out/a.pt": "a", "my runs/c": "c"}


async def test_no_exit_code_is_no_success_and_another_items_files_are_not_taken(tmp_path):
    files = {"1.1/log": "", "2.1/log": "", "aside-2.1/out": "2", "last": "3 3.1", "work/out": "3"}
    link = link_to(tmp_path, files, "out")
    assert (await link.follow("1.1", None, ignore)).phase is Phase.REBOOTED
    with pytest.raises(HunterError, match="another item"):
        await link.results("1.1")
    await link.follow("2.1", tmp_path / "got/log", ignore)
    await link.results("2.1")
    await link.fetch("2.1", tmp_path / "got", 0, None)
    await link.close()
    assert (tmp_path / "got/out").read_text() == "2"


async def test_a_copy_that_fails_is_an_error(tmp_path):
    link = link_to(tmp_path, {"1.1/log": ""}, "out")
    script(tmp_path / "ssh", "echo Permission denied >&2; exit 255")
    with pytest.raises(HunterError, match="Permission denied"):
        await link.results("1.1")
    await link.close()
