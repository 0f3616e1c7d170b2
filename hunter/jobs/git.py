"""Asking git what is in a folder, as only git gets tracked files and private ignores right."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from hunter.errors import UsageError

# A git hook sets these, and they would point every call at the hook's repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
_SUBMODULE_MODE = "160000"


def names_in(folder: Path) -> Iterator[tuple[str, bool]]:
    """Each path that git tracks or does not ignore, and whether it is tracked.

    Some may have been deleted. The name of an untracked folder ends in a slash.
    """
    if not shutil.which("git"):
        raise UsageError("--workdir needs git to tell which files to send. Install git.")
    if _is_in_repository(folder):
        yield from _listed(folder)
        return
    with tempfile.TemporaryDirectory() as empty:  # with any repository, git reads the .gitignore files
        _git(Path(empty), "init", "--quiet", "--bare", "--template=")
        yield from _listed(folder, f"--git-dir={empty}", f"--work-tree={folder}")


def _is_in_repository(folder: Path) -> bool:
    """A folder that the repository around it ignores, as one of dotfiles may, stands by itself."""
    if (folder / ".git").exists():
        return True
    if not any((parent / ".git").exists() for parent in folder.parents):
        return False
    return not _git(folder, "check-ignore", ".", may_find_nothing=True)


def _listed(folder: Path, *options: str) -> Iterator[tuple[str, bool]]:
    def ask(*which: str) -> list[str]:
        return _git(folder, *options, "ls-files", "-z", *which).split("\0")[:-1]

    repositories = set()
    for record in ask("--cached", "--others", "--exclude-standard", "--stage", "-t"):
        is_tracked = not record.startswith("? ")
        name = record.partition("\t")[2] if is_tracked else record[2:]
        if name == "./":
            continue
        yield name, is_tracked
        if name.endswith("/") or (is_tracked and record[2:].startswith(_SUBMODULE_MODE)):
            repositories.add(name.removesuffix("/"))
    for path in (folder / name for name in sorted(repositories)):
        if not path.is_symlink() and os.path.lexists(path / ".git"):
            yield from ((f"{path.relative_to(folder)}/{name}", tracked) for name, tracked in _listed(path))
    # New folders, so that an empty one which a script writes to is sent.
    for name in ask("--others", "--exclude-standard", "--directory"):
        if name != "./":
            yield name, False


def _git(folder: Path, *words: str, may_find_nothing: bool = False) -> str:
    env = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
    done = subprocess.run(
        ["git", *words], cwd=folder, env=env | {"LC_ALL": "C"}, stdin=subprocess.DEVNULL, capture_output=True
    )
    said = " ".join(os.fsdecode(done.stderr).split())
    has_failed = done.returncode > 1 or (done.returncode == 1 and not may_find_nothing)
    if has_failed or "could not open directory" in said:  # which git treats as a mere warning
        raise UsageError(f"git cannot list the files of {folder}: {said}")
    return os.fsdecode(done.stdout)
