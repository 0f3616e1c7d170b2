"""A lasting folder that follows its source, through a real OpenSSH server on loopback."""

# ruff: noqa: F811

import gzip
import io
import os
import shutil
import tarfile
import time
from dataclasses import replace
from pathlib import Path

import pytest

from hunter.clouds.reading import load
from hunter.errors import HunterError
from hunter.jobs import archive, workdir
from hunter.model import Job
from tests.jobs.test_guest import WAIT, box, pytestmark  # noqa: F401
from tests.jobs.test_options import write

SOURCE = "src.0123"


class Lasting:
    """Each `send` is a new `exec` job of one folder."""

    def __init__(self, box):
        self.box, self.source, self.jobs = box, box.folder / "src", 0
        self.here = box.home / "gpu-hunter" / SOURCE
        self.work = self.here / "work"

    async def send(self, files, **options):
        self.jobs += 1
        return await self.box.job(files, machine="box", source=SOURCE, token=f"t{self.jobs}", **options)

    async def start(self, text):
        name = f"{self.box.options.try_prefix}1.1"
        await self.box.link.start(name, ["bash", "-c", text], {}, 1, ())
        return name

    def files(self, folder="work"):
        root = self.here / folder
        return {str(path.relative_to(root)): path.read_text() for path in root.rglob("*") if path.is_file()}


@pytest.fixture
def lasting(box):
    return Lasting(box)


async def test_only_changes_arrive_and_nothing_made_or_changed_there_is_lost(lasting):
    names = [
        "same",
        "edited",
        "dropped",
        "both",
        "dropped-both",
        "there",
        "gone",
        "odd\n name*",
        "a/b",
        "file",
    ]
    await lasting.send(dict.fromkeys(names, "1"))
    inode = (lasting.work / "same").stat().st_ino
    write(lasting.work, dict.fromkeys(["both", "dropped-both", "there", "made", "new", "a/made"], "theirs"))
    (lasting.work / "gone").unlink()
    for name in ("dropped", "dropped-both", "odd\n name*", "file"):
        (lasting.source / name).unlink()
    shutil.rmtree(lasting.source / "a")
    notes = await lasting.send(dict.fromkeys(["edited", "both", "new", "a", "file/b"], "2"))
    assert lasting.files() == {
        **dict.fromkeys(["same", "gone"], "1"),
        **dict.fromkeys(["edited", "both", "new", "a", "file/b"], "2"),
        **dict.fromkeys(["there", "made"], "theirs"),
    }
    assert lasting.files("removed") == dict.fromkeys(["both", "dropped-both", "new", "a/made"], "theirs")
    assert (lasting.work / "same").stat().st_ino == inode
    assert "set aside" in notes[1] and notes[0].endswith("left so: there.")
    (lasting.source / "there").unlink()
    await lasting.send({})
    assert lasting.files("removed")["there"] == "theirs" and not list(lasting.here.glob("sending.*"))


async def test_changes_are_refused_while_another_job_uses_the_folder(lasting):
    await lasting.send({"a": "1"})
    await lasting.start(WAIT)
    await lasting.send({})
    assert (await lasting.box.follow(await lasting.start("cat a"))).exit_code == 0
    with pytest.raises(HunterError, match="Another job is using this folder"):
        await lasting.send({"a": "2"})
    assert lasting.files() == {"a": "1"}


async def test_a_job_never_runs_on_the_files_of_a_later_one(lasting):
    await lasting.send({"a": "1"})
    first = lasting.box.options
    await lasting.send({"a": "2"})
    lasting.box.options = first
    await lasting.box.change()
    with pytest.raises(HunterError, match="has changed the folder"):
        await lasting.start("cat a")


async def test_exec_goes_on_in_the_folder_of_the_job_that_rented_the_machine(lasting):
    await lasting.box.job({"a": "1"}, source=SOURCE)
    await lasting.box.run("1.1", "echo ckpt > made")
    assert await lasting.send({"a": "2"}) == []
    await lasting.box.follow(await lasting.start("cat a made"))
    assert lasting.box.output == b"2ckpt\n"


async def test_a_set_up_runs_again_whenever_its_text_has_changed(lasting):
    for version in "aaba":
        await lasting.send({}, setup=f"echo {version} | tee -a ran")
        await lasting.box.set_up()
    await lasting.send({}, setup="echo a | tee -a ran")
    await lasting.box.set_up()
    assert lasting.files() == {"ran": "a\nb\na\n"} and lasting.box.output == b""


async def test_a_list_removes_nothing_from_the_home_of_a_machine_that_it_did_not_rent(lasting):
    box = lasting.box
    await box.job(machine="box", token="t", each=True)
    for number in (1, 2):
        await box.run(f"{number}.1", f"echo {number} > made-{number}")
    assert (await box.fetch("2.1"))[1].keys() - {"sshd.log"} == {"made-2"} and (box.home / "made-1").exists()


def test_a_later_job_packs_only_its_changes_and_leaves_the_earlier_as_it_was(tmp_path, monkeypatch):
    key = "-----BEGIN RSA PRIVATE KEY-----\n" + "A" * 64
    write(tmp_path, {"src/big": os.urandom(50_000).hex(), "src/a": "1", "src/key": key, "config.toml": ""})
    later = time.time() + 60
    monkeypatch.setattr(time, "time", lambda: later)  # so that every stamp is trusted

    def pack(earlier, include=()):
        config = load(tmp_path / "config.toml")
        found = workdir.scan(tmp_path / "src", config, (), include, archive.manifest(earlier))
        path, at = archive.pack(found.root, found.entries, tmp_path / "packed", earlier.archive)
        return replace(earlier, archive=path, manifest_at=at)

    def unpacked(job):
        size, pieces = archive.read(job, archive.manifest(job).values())
        data = b"".join(pieces)
        assert len(data) == size
        with tarfile.open(fileobj=io.BytesIO(gzip.decompress(data))) as tar:
            return {each.name: tar.extractfile(each).read()[:1] for each in tar if each.name != "big"}

    first = pack(Job((), ""), include=["key"])
    size = Path(first.archive).stat().st_size
    write(tmp_path, {"src/a": "2"})
    second = pack(first)
    assert second.archive == first.archive and Path(first.archive).stat().st_size < size + 1000
    assert (unpacked(first), unpacked(second)) == ({"a": b"1", "key": b"-"}, {"a": b"2"})


async def test_a_later_job_leaves_an_earlier_one_its_unfetched_results(lasting, box):
    earlier = []
    for word in ("first", "second", "third"):
        await lasting.send({"code": "1"}, fetch=("out",))
        await box.follow(name := await lasting.start(f"echo {word} > out"))
        earlier.append((box.options, name))
        if word != "first":
            await box.fetch(name)
    await lasting.send({"code": "1"}, fetch=("unmade",))
    await box.follow(name := await lasting.start("false"))
    await box.fetch(name)
    await lasting.send({"code": "1"})
    box.options, name = earlier[0]
    await box.change()
    assert (await box.fetch(name))[1] == {"out": "first"}
    assert [path.name for path in lasting.here.glob("aside-*")] == [f"aside-{name}"]
