"""Writing what a machine sends back. The machine may be a stranger's, so nothing that it names is trusted."""

import os
import tarfile
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import IO

from hunter.errors import HunterError
from hunter.support.units import plural

_BLOCK = tarfile.BLOCKSIZE
_PIECE = 1 << 18
_LONGEST_NAME = 1 << 13
_PARTIAL = ".hunter-partial"
_RENAMED_LOG = "log.fetched"  # for a result whose name is taken by the command's output
_Parser = Generator[int, bytes, None]  # yields how many bytes it needs next


class Unpacker:
    """Unpacks GNU tar archives as they arrive: only what `wanted` matches, and only inside `folder`.

    It follows no link, and deletes nothing but a file that it replaces.
    """

    def __init__(self, folder: Path, wanted: Sequence[str]) -> None:
        self.size = 0
        self._written: dict[Path, None] = {}
        self._folder = folder
        self._wanted = wanted
        self._has_renamed = False
        self._skipped, self._first_skipped = 0, ""
        self._held = bytearray()
        self._between = True  # two members
        self._parser = self._parse()
        self._needed = next(self._parser)

    def write(self, data: bytes) -> None:
        self._held += data
        with _writing(self._folder):
            while len(self._held) >= self._needed:
                piece = bytes(self._held[: self._needed])
                del self._held[: self._needed]
                self._needed = self._parser.send(piece)

    def finish(self) -> list[str]:
        """Returns once the results and the log are on disk, with any warnings. Raises if some are not."""
        if self._held or not self._between:
            raise HunterError("What it sent was cut short.")
        if self._skipped:
            more = f" and {plural(self._skipped - 1, 'other')}" if self._skipped > 1 else ""
            why = "not asked for, not a file, or leads outside the output folder"
            raise HunterError(f"Left out {self._first_skipped[:200]!r}{more}: {why}.")
        _flush([*self._written, self._folder / "log", self._folder, self._folder.parent])
        if self._has_renamed:
            return [f"The result named log is saved as {_RENAMED_LOG}, since log has the command's output."]
        return []

    def close(self) -> None:
        self._parser.close()

    def _parse(self) -> _Parser:
        long: dict[bytes, str] = {}
        while True:
            self._between = not long
            if not any(header := (yield _BLOCK)):
                continue
            self._between = False
            try:
                member = tarfile.TarInfo.frombuf(header, "utf-8", "surrogateescape")
            except tarfile.HeaderError:
                raise HunterError("What it sent is not a tar archive.") from None
            is_name = member.type in (tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK)
            if member.size < 0 or (is_name and member.size > _LONGEST_NAME):
                raise HunterError("What it sent is not a tar archive.")
            if is_name:
                text = yield member.size + -member.size % _BLOCK
                long[member.type] = os.fsdecode(text.partition(b"\0")[0])
                continue
            member.name = long.pop(tarfile.GNUTYPE_LONGNAME, member.name)
            member.linkname = long.pop(tarfile.GNUTYPE_LONGLINK, member.linkname)
            yield from self._place(member)

    def _place(self, member: tarfile.TarInfo) -> _Parser:
        name, asked_for = local_name(member.name), is_asked_for(member.name, self._wanted)
        if name != PurePosixPath(member.name):
            self._has_renamed = True
        if asked_for and member.isreg():
            with _replacing(self._made(name.parent) / name.name) as partial:
                with partial.open("xb") as file:
                    yield from self._copy(member.size, file)
                partial.chmod(member.mode & 0o755 | 0o600)
                with suppress(OverflowError):
                    os.utime(partial, (member.mtime, member.mtime))
            self._written[self._folder / name] = None
            return
        if asked_for and member.isdir():
            self._made(name)
        elif asked_for and member.issym() and _stays_inside(name, member.linkname):
            with _replacing(self._made(name.parent) / name.name) as partial:
                partial.symlink_to(member.linkname)
        else:
            self._skipped += 1
            self._first_skipped = self._first_skipped or member.name
        yield from self._copy(member.size, None)

    def _copy(self, size: int, file: IO[bytes] | None) -> _Parser:
        for left in range(size, 0, -_PIECE):
            piece = yield min(left, _PIECE)
            self.size += len(piece)
            if file:
                file.write(piece)
        if padding := -size % _BLOCK:
            yield padding

    def _made(self, name: PurePosixPath) -> Path:
        """A real folder, reached through real folders."""
        path = self._folder
        path.mkdir(parents=True, exist_ok=True)
        for part in name.parts:
            path /= part
            if path.is_symlink():
                raise HunterError(f"{path} is a link, and nothing is written through one. Remove it.")
            path.mkdir(exist_ok=True)
            self._written[path] = None
        return path


def is_asked_for(path: str, patterns: Sequence[str]) -> bool:
    """Whether a path stays inside the folder, and a pattern could match it or a folder above it."""
    name = PurePosixPath(path)
    if name.is_absolute() or ".." in name.parts or not name.parts:
        return False
    return any(
        name.is_relative_to(pattern) or _matches(name.parts, PurePosixPath(pattern).parts)
        for pattern in patterns
    )


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_matches(parts[at:], pattern[1:]) for at in range(len(parts) + 1))
    glob = pattern[0].replace("[^", "[!")
    return bool(parts) and fnmatchcase(parts[0], glob) and _matches(parts[1:], pattern[1:])


def local_name(path: str) -> PurePosixPath:
    name = PurePosixPath(path)
    if name.parts and name.parts[0].lower() == "log":
        return PurePosixPath(_RENAMED_LOG, *name.parts[1:])
    return name


def move_aside(paths: Iterable[Path], output: Path, earlier: Path) -> list[str]:
    """Move what is at these paths, or is in the way of a folder above one. Returns their names."""
    moved = []
    for path in paths:
        name = _obstacle(path.relative_to(output), output)
        if name is None:
            continue
        target = earlier / name
        while os.path.lexists(target):
            target = target.with_name(f"{target.name}~")
        with _writing(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            (output / name).rename(target)
        moved.append(str(name))
    return moved


def _obstacle(name: Path, output: Path) -> Path | None:
    for above in reversed(name.parents[:-1]):
        if (output / above).is_symlink() or (output / above).is_file():
            return above
    path = output / name
    is_empty_folder = path.is_dir() and not path.is_symlink() and not any(path.iterdir())
    return name if os.path.lexists(path) and not is_empty_folder else None


def _stays_inside(name: PurePosixPath, target: str) -> bool:
    """A `..` after a name is refused: that name may be another link, and so not where it seems."""
    parts = PurePosixPath(target).parts
    ups = parts.count("..")
    return bool(target) and not target.startswith("/") and ups < len(name.parts) and ".." not in parts[ups:]


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """So that a fetch that is cut short leaves no half of a file under its real name."""
    partial = path.with_name(f"{_PARTIAL}~" if path.name == _PARTIAL else _PARTIAL)
    partial.unlink(missing_ok=True)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def append(log: Path, offset: int, data: bytes) -> None:
    """Make `data` the end of the file, from `offset` on."""
    with _writing(log.parent):
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") as file:
            file.truncate(offset)
            file.write(data)


def _flush(paths: Iterable[Path]) -> None:
    """The machine's copy may be deleted next."""
    for path in paths:
        with _writing(path), suppress(FileNotFoundError, PermissionError):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


@contextmanager
def _writing(place: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = error.filename2 or error.filename or place
        raise HunterError(f"Cannot write {where}: {error.strerror}.") from None
