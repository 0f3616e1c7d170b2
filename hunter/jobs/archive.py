"""The packed copy of a `--workdir`, from which any of its files can be sent without the rest.

Each file is a gzip member that holds one tar member, so any choice of them, with `END`, is a .tar.gz.
After them comes a manifest. A later job of the same folder appends only its changes, and its own manifest.
"""

import fcntl
import gzip
import hashlib
import json
import os
import secrets
import stat
import tarfile
import time
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from hunter.config import Config
from hunter.errors import HunterError, UsageError
from hunter.model import Job

PIECE = 1 << 20
END = gzip.compress(bytes(2 * tarfile.BLOCKSIZE), mtime=0)
_MOST_WASTE = 8 << 20  # bytes of old versions, beyond as many as are in use
_UNCLAIMED_S = 86400
_LENGTH_BYTES = 8


class Entry(NamedTuple):
    version: str  # changes with a file's contents or mode
    stamp: str = ""  # while the file's own is the same, it need not be read again
    at: int = 0  # in the archive
    size: int = 0  # there; 0 until it is packed


def version_of(mode: int, digest: str) -> str:
    return f"{mode:o}:{digest[:32]}"


def folder_for(config: Config) -> Path:
    """Beside the journal, so that `attach` sends the same copy to a replacement."""
    journal = config.database.resolve()
    return journal.with_name(f"{journal.name}.jobs")


def pack(root: Path, entries: Mapping[str, Entry], into: Path, earlier: str | None = None) -> tuple[str, int]:
    """Returns the archive, and where its manifest is. Entries that are packed already are in `earlier`."""
    path, packed = into / f"{secrets.token_hex(8)}.tar.gz", dict(entries)
    try:
        into.mkdir(mode=0o700, exist_ok=True)
        in_use = sum(entry.size for entry in entries.values())
        appends = False
        if earlier and Path(earlier).stat().st_size < 2 * in_use + _MOST_WASTE:
            appends, path = True, Path(earlier)
        with path.open("r+b" if appends else "xb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0, os.SEEK_END)
            for name, entry in entries.items():
                if not (appends and entry.size):
                    packed[name] = _add(file, root / name, name, entry)
            file.write(END)
            manifest_at, manifest = file.tell(), zlib.compress(json.dumps(packed).encode(), 1)
            file.write(len(manifest).to_bytes(_LENGTH_BYTES) + manifest)
    except OSError as error:
        why = f"{error.filename or path}: {error.strerror or error}"
        raise UsageError(f"Cannot pack --workdir {root}. {why}.") from None
    return str(path), manifest_at


def _add(file: BinaryIO, path: Path, name: str, entry: Entry) -> Entry:
    """The version is taken afresh, as the file may have changed since it was chosen."""
    info, member, digest, at = path.lstat(), tarfile.TarInfo(name), hashlib.sha256(), file.tell()
    member.mode, member.mtime = stat.S_IMODE(info.st_mode), int(info.st_mtime)
    if stat.S_ISLNK(info.st_mode):
        member.type, member.linkname = tarfile.SYMTYPE, str(path.readlink())
        digest.update(os.fsencode(member.linkname))
    elif stat.S_ISDIR(info.st_mode):
        member.type = tarfile.DIRTYPE
    else:
        member.size = info.st_size
    with gzip.GzipFile("", "wb", 1, file) as packed:
        packed.write(member.tobuf(tarfile.GNU_FORMAT))
        for piece in pieces(path, [(0, member.size)]) if member.size else ():
            digest.update(piece)
            packed.write(piece)
        packed.write(bytes(-member.size % tarfile.BLOCKSIZE))
    version = version_of(info.st_mode, digest.hexdigest())
    return Entry(version, entry.stamp if version == entry.version else "", at, file.tell() - at)


def manifest(job: Job) -> dict[str, Entry]:
    """By name. Empty for a job from journal format 2, whose archive is a plain one."""
    if job.archive is None or job.manifest_at is None:
        return {}
    try:
        with open(job.archive, "rb") as file:  # noqa: PTH123
            file.seek(job.manifest_at)
            text = zlib.decompress(file.read(int.from_bytes(file.read(_LENGTH_BYTES))))
    except (OSError, zlib.error) as error:
        raise HunterError(f"Cannot read the packed --workdir, {job.archive}: {error}.") from None
    return {name: Entry(*entry) for name, entry in json.loads(text).items()}


def read(job: Job, entries: Iterable[Entry]) -> tuple[int, Iterator[bytes]]:
    """A .tar.gz of these entries: its size, and its pieces. Raises `OSError`."""
    assert job.archive
    path = Path(job.archive)
    if job.manifest_at is None:
        spans = [(0, path.stat().st_size)]
    else:
        spans = [*sorted((entry.at, entry.size) for entry in entries), (job.manifest_at - len(END), len(END))]
    joined = spans[:1]
    for at, size in spans[1:]:
        last_at, last_size = joined[-1]
        if last_at + last_size == at:
            joined[-1] = last_at, last_size + size
        else:
            joined.append((at, size))
    return sum(size for _, size in joined), pieces(path, joined)


def pieces(path: Path, spans: Iterable[tuple[int, int]]) -> Iterator[bytes]:
    with path.open("rb") as file:
        for at, size in spans:
            file.seek(at)
            for left in range(size, 0, -PIECE):
                if len(piece := file.read(min(left, PIECE))) < min(left, PIECE):
                    raise OSError(0, "it became shorter while it was read", str(path))
                yield piece


def discard(folder: Path, known: Collection[str | None], needed: Collection[str | None]) -> None:
    """Delete the archives that are not needed. A recent, unknown one may be another job's."""
    for archive in folder.glob("*.tar.gz"):
        with suppress(OSError):
            is_old = time.time() - archive.stat().st_mtime > _UNCLAIMED_S
            if str(archive) not in needed and (str(archive) in known or is_old):
                archive.unlink()
