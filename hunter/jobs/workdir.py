"""`--workdir`: choosing what is sent.

A name is a path relative to the folder, as plain text: `Path` is too slow for a folder that is scanned after
every edit.
"""

import hashlib
import os
import re
import stat
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from hunter.config import Config
from hunter.errors import UsageError
from hunter.jobs import credentials, git
from hunter.jobs.archive import PIECE, Entry, version_of
from hunter.support.units import format_bytes

MOST_BYTES = 10**9
_OVERLAP = 1 << 10  # so that a key which lies across two pieces is seen
_COARSEST_CLOCK_S = 2  # of a file system. A file that is newer could change again and keep its stamp
_DEFAULT_OUTPUT = re.compile("(^|/)hunter-[0-9]+(-[0-9]+)?/")


@dataclass(slots=True)
class Contents:
    root: Path
    entries: dict[str, Entry] = field(default_factory=dict)  # by name
    size: int = 0
    digest: str = ""  # of the names and contents
    # Worth saying:
    credentials: list[str] = field(default_factory=list)  # held back
    hidden: list[str] = field(default_factory=list)  # likewise
    links_out: list[str] = field(default_factory=list)  # sent, though what they lead to is not
    empty_submodules: list[str] = field(default_factory=list)


def scan(
    folder: Path,
    config: Config,
    outputs: Collection[Path],
    include: Sequence[str] = (),
    known: Mapping[str, Entry] | None = None,
) -> Contents:
    """`known` is an earlier manifest of the folder, which saves reading the files that have not changed."""
    folder = folder.expanduser()
    if not folder.is_dir():
        raise UsageError(f"--workdir {folder} is not a folder.")
    found = Contents(folder.resolve())
    named = {_included(found.root, text) for text in include}
    try:
        own = _inside(found.root, _own_files(config))
        chosen = _choose(found, own, _inside(found.root, (path.resolve() for path in outputs)), named)
        _check_size(folder, found, chosen)
        _read(found, chosen, named, known or {})
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename}: {error.strerror}. Name it in .gitignore.") from None
    return found


def source_name(folder: Path, owner: str) -> str:
    """What a machine calls its lasting copy of this folder."""
    root = Path(os.path.realpath(folder.expanduser()))
    digest = hashlib.sha256(os.fsencode(f"{owner}\0{root}")).hexdigest()
    return f"{re.sub('[^A-Za-z0-9_]', '_', root.name)[:32]}.{digest[:12]}"


def _included(root: Path, text: str) -> str:
    path = Path(os.path.normpath(root / Path(text).expanduser()))
    if not path.is_relative_to(root) or not os.path.lexists(path):
        raise UsageError(f"--include {text} is not in --workdir. Give a path inside {root}.")
    if path != root and path.parent.resolve() != path.parent:
        raise UsageError(
            f"--include {text} is behind a link. Copy it into --workdir, or download it in --setup."
        )
    return str(path.relative_to(root))


def _own_files(config: Config) -> set[Path]:
    journal = config.database.resolve()
    own = {Path(f"{journal}{end}") for end in ("", "-wal", "-shm", ".locks", ".jobs")}
    return own | {config.path.resolve()} if config.path else own


def _inside(root: Path, places: Iterable[Path]) -> tuple[str, ...]:
    """For `_is_in`. A place that holds the whole folder, as with `--output .`, rules nothing out."""
    return tuple(f"{place.relative_to(root)}/" for place in places if root in place.parents)


def _is_in(name: str, places: tuple[str, ...]) -> bool:
    return f"{name}/".startswith(places)


def _choose(
    found: Contents, own: tuple[str, ...], outputs: tuple[str, ...], named: set[str]
) -> dict[str, os.stat_result]:
    """All that would be sent, but for what only its contents can rule out."""
    root, hidden, tracked, left_out = found.root, set(), set(), own + outputs
    walked = {str(path.relative_to(root)) for top in named for path in _walk(root / top)}
    included = {name for name in walked if name in named or not _is_in(name, own)}
    wanted = set(included)
    for listed, is_tracked in git.names_in(root):
        name = listed.removesuffix("/")
        is_default_output = not is_tracked and _DEFAULT_OUTPUT.search(listed)
        if name in wanted or is_default_output or _is_in(name, left_out):
            continue
        if is_tracked:
            tracked.add(name)
        elif part := credentials.hidden_part(name):
            hidden.add(part)
            continue
        wanted.add(name)
    found.hidden = sorted(hidden - included)
    chosen = {}
    for name in sorted(wanted - {"."}):
        with suppress(FileNotFoundError, NotADirectoryError):  # tracked, and deleted
            info = os.lstat(f"{root}/{name}")
            if stat.S_IFMT(info.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
                chosen[name] = info
            if stat.S_ISDIR(info.st_mode) and name in tracked and not any((root / name).iterdir()):
                found.empty_submodules.append(name)
    return chosen


def _walk(top: Path) -> Iterator[Path]:
    yield top
    if top.is_dir() and not top.is_symlink():
        for path in top.iterdir():
            yield from _walk(path)


def _check_size(folder: Path, found: Contents, chosen: dict[str, os.stat_result]) -> None:
    sizes: Counter[str] = Counter()
    for name, info in chosen.items():
        if stat.S_ISREG(info.st_mode):
            sizes[name.partition("/")[0]] += info.st_size
    found.size = sizes.total()
    if found.size > MOST_BYTES:
        largest = ", ".join(f"{name} ({format_bytes(size)})" for name, size in sizes.most_common(3) if size)
        raise UsageError(
            f"--workdir {folder} holds {format_bytes(found.size)}, and the limit is 1 GB. "
            f"The largest parts are {largest}. Name them in .gitignore, and download data in --setup."
        )


def _read(
    found: Contents, chosen: dict[str, os.stat_result], named: set[str], known: Mapping[str, Entry]
) -> None:
    """Hold back the credentials, and take the digest of the rest."""
    secret_places = _inside(found.root, credentials.named_in_environment())
    settled_before = time.time() - _COARSEST_CLOCK_S
    for name, info in chosen.items():
        stamp = f"{info.st_ino}:{info.st_size}:{info.st_mtime_ns}:{info.st_ctime_ns}"
        is_file, entry, is_secret = stat.S_ISREG(info.st_mode), known.get(name), False
        if entry is None or entry.stamp != stamp:
            version, is_secret = _look_into(found, name, info)
            entry = entry if entry and entry.version == version else Entry(version)
            may_skip_next_time = is_file and not is_secret and info.st_ctime < settled_before
            entry = entry._replace(stamp=stamp if may_skip_next_time else "")
        if (is_secret or (is_file and _is_in(name, secret_places))) and name not in named:
            found.credentials.append(name)
        else:
            found.entries[name] = entry
    files = (name for name in found.entries if not stat.S_ISDIR(chosen[name].st_mode))
    listing = "".join(f"{name}\0{found.entries[name].version}\0" for name in files)
    found.digest = hashlib.sha256(os.fsencode(listing)).hexdigest()


def _look_into(found: Contents, name: str, info: os.stat_result) -> tuple[str, bool]:
    """Its version, and whether it is secret."""
    path, digest, before, is_secret = found.root / name, hashlib.sha256(), b"", False
    if stat.S_ISLNK(info.st_mode):
        digest.update(os.fsencode(path.readlink()))
        if _leads_out(path, found.root):
            found.links_out.append(name)
    elif stat.S_ISREG(info.st_mode):
        is_secret = credentials.has_secret_name(name)
        with path.open("rb") as file:
            while piece := file.read(PIECE):
                digest.update(piece)
                is_secret = is_secret or credentials.holds_secret(name, before + piece)
                before = piece[-_OVERLAP:]
    return version_of(info.st_mode, digest.hexdigest()), is_secret


def _leads_out(link: Path, root: Path) -> bool:
    """A broken link does not count, as its target may exist on the machine."""
    if not os.path.exists(link):  # noqa: PTH110 (Path's raises on a loop)
        return False
    return link.readlink().is_absolute() or not link.resolve().is_relative_to(root)
