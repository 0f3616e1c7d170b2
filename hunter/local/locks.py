"""One flock per GPU, shared by every user of the machine.

A lock lasts while any process has its descriptor, and the kernel drops it after the last. So we only ever
close: unlocking would take it from the job too, and deleting the file would let a second lock be made.
"""

import errno
import fcntl
import os
import stat
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from hunter.errors import UsageError
from hunter.local.gpus import Obstacle

# Not $TMPDIR, which differs between users; not a folder of our own, whose maker could empty it.
_SHARED_FOLDER = "/tmp"
# Reading is enough for flock. A planted link is not followed, and a planted pipe does not block.
_OPEN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
# Clear of the low descriptors that shell scripts reuse, as in `exec 3>log`.
_FIRST_DESCRIPTOR = 100


class Locks:
    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder or Path(os.environ.get("HUNTER_LOCK_DIR") or _SHARED_FOLDER)
        if not (self._folder.is_dir() and os.access(self._folder, os.W_OK | os.X_OK)):
            raise UsageError(
                f"Locks cannot be made in {str(self._folder)!r}. "
                "Set HUNTER_LOCK_DIR, for every user, to one local folder with mode 1777."
            )

    def why_not_free(self, uuid: str) -> Obstacle | None:
        try:
            os.close(self._lock(uuid, fcntl.LOCK_SH))  # shared, so waiters that only look miss each other
        except BlockingIOError:
            return Obstacle("locked", "by another waiter's job")
        except OSError as error:
            cause = "It is a link" if error.errno == errno.ELOOP else error.strerror
            return Obstacle("cannot be locked", f"{cause}; have its owner remove {self._path(uuid)}")
        return None

    def take(self, uuids: Iterable[str]) -> list[int] | None:
        """A descriptor for each GPU, or None and no lock at all."""
        descriptors = []
        with ExitStack() as undo:
            try:
                for uuid in sorted(uuids):  # in one order, so of two rivals one wins
                    descriptors.append(self._lock(uuid, fcntl.LOCK_EX))
                    undo.callback(os.close, descriptors[-1])
            except OSError:
                return None
            undo.pop_all()
        return descriptors

    def _path(self, uuid: str) -> Path:
        return self._folder / f"gpu-hunter-{uuid}.lock"

    def _lock(self, uuid: str, kind: int) -> int:
        path = self._path(uuid)
        _create(path)
        descriptor = os.open(path, _OPEN)
        try:
            opened = os.fstat(descriptor)
            if not stat.S_ISREG(opened.st_mode):
                raise OSError(errno.EINVAL, "It is not a regular file")
            fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
            if not os.path.samestat(opened, path.lstat()):
                raise OSError(errno.ESTALE, "It was replaced")
            return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _FIRST_DESCRIPTOR)
        finally:
            os.close(descriptor)


def _create(path: Path) -> None:
    """Apart from opening, since in a sticky folder plain O_CREAT is refused on another user's file."""
    with suppress(FileExistsError):
        descriptor = os.open(path, _OPEN | os.O_CREAT | os.O_EXCL, 0o644)
        try:
            os.fchmod(descriptor, 0o644)  # whatever the umask
        finally:
            os.close(descriptor)
