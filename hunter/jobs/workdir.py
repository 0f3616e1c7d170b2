"""`--workdir`: choosing what is sent, and packing it."""

import hashlib
import os
import re
import secrets
import stat
import tarfile
import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from hunter.config import Config
from hunter.errors import UsageError
from hunter.jobs import credentials, git
from hunter.support.units import format_bytes

MOST_BYTES = 10**9
_PIECE = 1 << 20
_OVERLAP = 1 << 10  # so that a key which lies across two pieces is seen
_UNCLAIMED_S = 86400


@dataclass(slots=True)
class Contents:
    root: Path
    paths: list[Path] = field(default_factory=list)
    size: int = 0
    digest: str = ""  # of the names and contents
    # Worth saying:
    credentials: list[str] = field(default_factory=list)  # held back
    hidden: list[str] = field(default_factory=list)  # likewise
    links_out: list[str] = field(default_factory=list)  # sent, though what they lead to is not
    empty_submodules: list[str] = field(default_factory=list)


def archives(config: Config) -> Path:
    """Beside the journal, so that `attach` sends the same copy to a replacement."""
    journal = config.database.resolve()
    return journal.with_name(f"{journal.name}.jobs")


def scan(folder: Path, config: Config, outputs: Collection[Path], include: Sequence[str] = ()) -> Contents:
    folder = folder.expanduser()
    if not folder.is_dir():
        raise UsageError(f"--workdir {folder} is not a folder.")
    found = Contents(folder.resolve())
    named = {_included(found.root, text) for text in include}
    try:
        chosen = _choose(found, _own_files(config), {path.resolve() for path in outputs}, named)
        _check_size(folder, found, chosen)
        _read(found, chosen, named)
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename}: {error.strerror}. Name it in .gitignore.") from None
    return found


def _included(root: Path, text: str) -> Path:
    path = Path(os.path.normpath(root / Path(text).expanduser()))
    if not path.is_relative_to(root) or not os.path.lexists(path):
        raise UsageError(f"--include {text} is not in --workdir. Give a path inside {root}.")
    if path != root and path.parent.resolve() != path.parent:
        raise UsageError(
            f"--include {text} is behind a link. Copy it into --workdir, or download it in --setup."
        )
    return path


def _own_files(config: Config) -> set[Path]:
    journal = config.database.resolve()
    own = {Path(f"{journal}{end}") for end in ("", "-wal", "-shm", ".locks", ".jobs")}
    return own | {config.path.resolve()} if config.path else own


def _choose(
    found: Contents, own: set[Path], outputs: set[Path], named: set[Path]
) -> dict[Path, os.stat_result]:
    """All that would be sent, but for what only its contents can rule out."""
    root, hidden = found.root, set()
    included = {path for top in named for path in _walk(top) if path in named or not _is_in(path, own, root)}
    wanted = set(included)
    for path, is_tracked in git.paths_in(root):
        is_default_output = not is_tracked and _is_in_default_output(path, root)
        if path in wanted or is_default_output or _is_in(path, own | outputs, root):
            continue
        if not is_tracked and (part := credentials.hidden_part(_name(path, root))):
            hidden.add(part)
            continue
        if is_tracked and not path.is_symlink() and path.is_dir() and not any(path.iterdir()):
            found.empty_submodules.append(str(_name(path, root)))
        wanted.add(path)
    found.hidden = sorted(str(part) for part in hidden if root / part not in included)
    chosen = {}
    for path in sorted(wanted - {root}):
        with suppress(FileNotFoundError, NotADirectoryError):  # tracked, and deleted
            info = path.lstat()
            if stat.S_IFMT(info.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
                chosen[path] = info
    return chosen


def _walk(top: Path) -> Iterator[Path]:
    yield top
    if top.is_dir() and not top.is_symlink():
        for path in top.iterdir():
            yield from _walk(path)


def _is_in(path: Path, places: set[Path], root: Path) -> bool:
    """A place that holds the whole folder, as with `--output .`, rules nothing out."""
    depth = len(path.parts) - len(root.parts)
    return depth > 0 and (path in places or not places.isdisjoint(path.parents[: depth - 1]))


def _is_in_default_output(path: Path, root: Path) -> bool:
    parts = _name(path, root).parts
    folders = parts if path.is_dir() else parts[:-1]
    return any(re.fullmatch("hunter-[0-9]+(-[0-9]+)?", part) for part in folders)


def _name(path: Path, root: Path) -> PurePosixPath:
    return PurePosixPath(*path.parts[len(root.parts) :])


def _check_size(folder: Path, found: Contents, chosen: dict[Path, os.stat_result]) -> None:
    sizes: Counter[str] = Counter()
    for path, info in chosen.items():
        if stat.S_ISREG(info.st_mode):
            sizes[_name(path, found.root).parts[0]] += info.st_size
    found.size = sizes.total()
    if found.size > MOST_BYTES:
        largest = ", ".join(f"{name} ({format_bytes(size)})" for name, size in sizes.most_common(3) if size)
        raise UsageError(
            f"--workdir {folder} holds {format_bytes(found.size)}, and the limit is 1 GB. "
            f"The largest parts are {largest}. Name them in .gitignore, and download data in --setup."
        )


def _read(found: Contents, chosen: dict[Path, os.stat_result], named: set[Path]) -> None:
    """Hold back the credentials, and take the digest of the rest."""
    whole, secret_places = hashlib.sha256(), credentials.named_in_environment()
    for path, info in chosen.items():
        name, content = _name(path, found.root), ""
        if stat.S_ISREG(info.st_mode):
            content, is_secret = _read_file(path, name)
            has_secret_path = credentials.has_secret_name(name) or _is_in(path, secret_places, found.root)
            if (is_secret or has_secret_path) and path not in named:
                found.credentials.append(str(name))
                continue
        elif stat.S_ISLNK(info.st_mode):
            content = str(path.readlink())
            if _leads_out(path, found.root):
                found.links_out.append(str(name))
        found.paths.append(path)
        if not stat.S_ISDIR(info.st_mode):
            whole.update(os.fsencode(f"{name}\0{info.st_mode & stat.S_IXUSR}\0{content}\0"))
    found.digest = whole.hexdigest()


def _read_file(path: Path, name: PurePosixPath) -> tuple[str, bool]:
    """Its digest, and whether it holds a secret."""
    digest, before, is_secret = hashlib.sha256(), b"", False
    with path.open("rb") as file:
        while piece := file.read(_PIECE):
            digest.update(piece)
            is_secret = is_secret or credentials.holds_secret(name, before + piece)
            before = piece[-_OVERLAP:]
    return digest.hexdigest(), is_secret


def _leads_out(link: Path, root: Path) -> bool:
    """A broken link does not count, as its target may exist on the machine."""
    if not os.path.exists(link):  # noqa: PTH110 (Path's raises on a loop)
        return False
    return link.readlink().is_absolute() or not link.resolve().is_relative_to(root)


def pack(contents: Contents, into: Path) -> Path:
    archive = into / f"{secrets.token_hex(8)}.tar.gz"
    try:
        into.mkdir(mode=0o700, exist_ok=True)
        with tarfile.open(archive, "x:gz", compresslevel=1) as tar:
            for path in contents.paths:
                tar.add(path, str(_name(path, contents.root)), recursive=False)
    except OSError as error:
        archive.unlink(missing_ok=True)
        why = f"{error.filename or archive}: {error.strerror or error}"
        raise UsageError(f"Cannot pack --workdir {contents.root}. {why}.") from None
    return archive


def discard(folder: Path, known: Collection[str], needed: Collection[str | None]) -> None:
    """Delete the archives that are not needed. A recent, unknown archive may be another process's."""
    for archive in folder.glob("*.tar.gz"):
        with suppress(OSError):
            is_old = time.time() - archive.stat().st_mtime > _UNCLAIMED_S
            if str(archive) not in needed and (str(archive) in known or is_old):
                archive.unlink()
