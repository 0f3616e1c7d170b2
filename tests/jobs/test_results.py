"""What a stranger's machine sends lands inside the output folder, or nowhere."""

import io
import tarfile
import tracemalloc

import pytest

from hunter.errors import HunterError
from hunter.jobs.results import Unpacker


def archive(*members):
    """Each is (name, content), or (name, kind, target)."""
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w", format=tarfile.GNU_FORMAT) as tar:
        for name, *rest in members:
            info = tarfile.TarInfo(name)
            info.mode = 0o6777
            if len(rest) == 2:
                info.type, info.linkname = rest
            else:
                info.size = len(rest[0])
            tar.addfile(info, io.BytesIO(rest[0]) if info.isreg() else None)
    return data.getvalue()


def unpack(folder, data):
    unpacker = Unpacker(folder, ["out"])
    try:
        for at in range(0, len(data), 700):
            unpacker.write(data[at : at + 700])
        return unpacker.finish()
    finally:
        unpacker.close()


def files(folder):
    return sorted(
        str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_symlink() or path.is_file()
    )


def test_files_long_names_and_inner_links_arrive_beside_what_was_there(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/mine").write_text("kept")
    long = f"out/{'é' * 100}/model.pt"
    link = ("out/a/best", tarfile.SYMTYPE, f"../../{long}")
    assert unpack(tmp_path, archive((f"./{long}", b"weights")) + archive(link)) == []
    assert (tmp_path / "out/a/best").read_bytes() == b"weights" and (tmp_path / "out/mine").exists()
    assert (tmp_path / long).stat().st_mode & 0o7777 == 0o755


@pytest.mark.parametrize(
    "member",
    [
        ("../evil", b"x"),
        ("out/../../evil", b"x"),
        ("{outside}/evil", b"x"),
        (".bashrc", b"x"),
        ("log", b"x"),
        ("output", b"x"),
        ("out/up", tarfile.SYMTYPE, "../.."),
        ("out/root", tarfile.SYMTYPE, "/etc"),
        ("out/round", tarfile.SYMTYPE, "top/.."),  # where `top` may be a link to the output folder
        ("out/hard", tarfile.LNKTYPE, "../secret"),
        ("out/pipe", tarfile.FIFOTYPE, ""),
    ],
    ids=lambda member: member[0],
)
def test_what_leads_outside_or_was_not_asked_for_is_left_out_and_counts_as_not_fetched(tmp_path, member):
    member = (member[0].format(outside=tmp_path), *member[1:])
    with pytest.raises(HunterError) as error:
        unpack(tmp_path / "got", archive(member, ("out/fine", b"x")))
    assert member[0] in str(error.value) and files(tmp_path) == ["got/out/fine"]


def test_nothing_is_written_through_a_link(tmp_path):
    (tmp_path / "got/out").mkdir(parents=True)
    (tmp_path / "secret").write_text("safe")
    (tmp_path / "got/out/file").symlink_to(tmp_path / "secret")
    (tmp_path / "got/out/folder").symlink_to(tmp_path)
    with pytest.raises(HunterError, match="is a link"):
        unpack(tmp_path / "got", archive(("out/file", b"x"), ("out/folder/secret", b"x")))
    assert (tmp_path / "secret").read_text() == "safe"


def test_a_file_that_is_cut_short_does_not_replace_the_last_one(tmp_path):
    unpack(tmp_path, archive(("out/model", b"old")))
    with pytest.raises(HunterError, match="cut short"):
        unpack(tmp_path, archive(("out/model", b"x" * 5000))[:2048])
    assert files(tmp_path) == ["out/model"] and (tmp_path / "out/model").read_text() == "old"


def test_memory_does_not_grow_with_a_file(tmp_path):
    info, unpacker, chunk = tarfile.TarInfo("out"), Unpacker(tmp_path, ["out"]), b"x" * (1 << 20)
    info.size = 64 << 20
    tracemalloc.start()
    for data in [info.tobuf(), *[chunk] * 64]:
        unpacker.write(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 << 20 and (tmp_path / "out").stat().st_size == info.size
