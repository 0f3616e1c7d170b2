"""Polls until the process has ended and enough GPUs have stayed free, then locks them."""

import math
import os
import random
import select
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from hunter.errors import ExitCode, HunterError, UsageError
from hunter.local.gpus import VARIABLE, Gpu, MinFree, Obstacle, ruled_out, visible_gpus, why_not_free
from hunter.local.locks import Locks
from hunter.local.smi import ReadError
from hunter.support.units import format_duration, plural

_PROC = Path("/proc")
# Shortest and longest. Without persistence mode a healthy nvidia-smi can take many seconds.
_READ_TIMEOUT_S = (2.0, 30.0)
_POLL_S = (0.25, 2.0)


class Process:
    """The process that has this PID now. As a zombie it has ended, and a later owner of the PID is not it."""

    def __init__(self, pid: int) -> None:
        if pid == os.getpid():
            raise UsageError(f"Process {pid} is this waiter itself. Give the PID of the job to wait for.")
        self.pid = pid
        self._pidfd = _open_pidfd(pid)
        self._started = _state_and_start(pid)[1]
        if self._pidfd is None and not self._started:
            raise UsageError(f"There is no process {pid} to wait for. Look its PID up with `ps -e`.")

    def running(self) -> bool:
        if self._pidfd is not None:
            return not select.select([self._pidfd], [], [], 0)[0]
        state, started = _state_and_start(self.pid)
        return started == self._started and state not in ("Z", "X")

    def close(self) -> None:
        if self._pidfd is not None:
            os.close(self._pidfd)


def _open_pidfd(pid: int) -> int | None:
    """Works where /proc hides other users' processes, but old kernels and some sandboxes lack it."""
    try:
        return os.pidfd_open(pid)
    except (AttributeError, OSError, OverflowError):
        return None


def _state_and_start(pid: int) -> tuple[str, str]:
    """Both empty if there is no such process."""
    try:
        line = (_PROC / str(pid) / "stat").read_bytes()
    except OSError:
        return "", ""
    fields = line.rpartition(b")")[2].decode().split()  # the name before it may hold anything
    return fields[0], fields[19]


class TimedOutError(HunterError):
    exit_code = ExitCode.NO_CAPACITY


@dataclass(frozen=True)
class Need:
    count: int
    pid: int | None = None
    min_free: MinFree | None = None
    settle_s: float = 30
    timeout_s: float = math.inf


@dataclass(frozen=True)
class Row:
    gpu: Gpu
    obstacle: Obstacle | None
    settles_in_s: float = 0


@dataclass(frozen=True)
class Progress:
    """What one poll found."""

    waiting_for: str
    rows: list[Row] = field(default_factory=list)
    problem: str = ""


@dataclass(frozen=True)
class Claim:
    """Locked GPUs, freest first."""

    gpus: list[Gpu]
    descriptors: list[int]


class Waiter:
    """`read` takes a timeout in seconds and returns every GPU of the machine."""

    def __init__(
        self,
        need: Need,
        read: Callable[[float], list[Gpu]],
        locks: Locks,
        *,
        environ: Mapping[str, str] = os.environ,
        now: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._need, self._read, self._locks = need, read, locks
        self._environ, self._now, self._sleep = environ, now, sleep
        self._deadline = now() + need.timeout_s
        self._allowed: set[str] = set()
        self._free_since: dict[str, float] = {}

    @contextmanager
    def claim(self, show: Callable[[Progress], None]) -> Iterator[Claim]:
        """Waits, then holds the GPUs for the block. What can never be met is refused before any waiting."""
        with ExitStack() as stack:
            pid = self._need.pid
            process = None if pid is None else stack.enter_context(closing(Process(pid)))
            if self._need.count:
                self._allowed = self._survey()
            while isinstance(found := self._poll(process, stack), Progress):
                show(found)
                self._pause(found.waiting_for)
            yield found

    def _survey(self) -> set[str]:
        """The UUIDs inside the inherited fence, if enough of them could ever serve."""
        try:
            gpus = self._read_in_time()
        except ReadError as error:
            self._check_deadline("nvidia-smi to answer")
            raise HunterError(f"{error} Check the driver: `nvidia-smi` must work by itself.") from None
        allowed = visible_gpus(gpus, self._environ)
        unfit = {gpu.index: why for gpu in allowed if (why := ruled_out(gpu, self._need.min_free))}
        usable = len(allowed) - len(unfit)
        if usable >= self._need.count:
            return {gpu.uuid for gpu in allowed}
        facts = [f"this machine has {len(gpus)}"]
        if len(allowed) < len(gpus):
            facts.append(f"{VARIABLE}={self._environ[VARIABLE][:200]!r} allows {len(allowed)}")
        facts += [f"GPU {index} is {why.reason} ({why.detail})" for index, why in unfit.items()]
        fix = f"Ask for at most {usable}." if usable else "Change that, or use another machine."
        raise UsageError(f"Cannot wait for {plural(self._need.count, 'GPU')}: {'; '.join(facts)}. {fix}")

    def _poll(self, process: Process | None, stack: ExitStack) -> Claim | Progress:
        pending = [f"process {process.pid} to end"] if process and process.running() else []
        count = self._need.count
        if not count:
            return Progress(pending[0]) if pending else Claim([], [])
        wanted = f"{plural(count, 'GPU')} to stay free for {format_duration(self._need.settle_s)}"
        waiting_for = " and ".join([*pending, wanted])
        try:
            rows = self._look()
            ready = [row.gpu for row in rows if not row.obstacle and row.settles_in_s <= 0]
            ready.sort(key=lambda gpu: (-gpu.free_mib, gpu.index))
            if not pending and len(ready) >= count and (claim := self._take(ready[:count], stack)):
                return claim
        except ReadError as error:
            self._free_since.clear()  # anything may have happened while we could not see
            return Progress(waiting_for, problem=str(error))
        return Progress(waiting_for, rows)

    def _look(self) -> list[Row]:
        gpus = [gpu for gpu in self._read_in_time() if gpu.uuid in self._allowed]
        now, rows, free_since = self._now(), [], {}
        for gpu in gpus:
            if obstacle := why_not_free(gpu, self._need.min_free) or self._locks.why_not_free(gpu.uuid):
                rows.append(Row(gpu, obstacle))
            else:
                since = free_since[gpu.uuid] = self._free_since.get(gpu.uuid, now)
                rows.append(Row(gpu, None, since + self._need.settle_s - now))
        self._free_since = free_since
        return rows

    def _take(self, gpus: list[Gpu], stack: ExitStack) -> Claim | None:
        """Locks, then looks again: a job that takes no locks may have started since the last look."""
        uuids = [gpu.uuid for gpu in gpus]
        if (descriptors := self._locks.take(uuids)) is None:
            return None
        with ExitStack() as held:
            for descriptor in descriptors:
                held.callback(os.close, descriptor)
            free = {g.uuid: g for g in self._read_in_time() if not why_not_free(g, self._need.min_free)}
            if lost := set(uuids) - set(free):
                for uuid in lost:
                    del self._free_since[uuid]
                return None
            stack.enter_context(held.pop_all())
        return Claim([free[uuid] for uuid in uuids], descriptors)

    def _read_in_time(self) -> list[Gpu]:
        return self._read(_clamp(self._left_s(), *_READ_TIMEOUT_S))

    def _pause(self, waiting_for: str) -> None:
        """Several looks fit in a settling time, and jitter keeps rivals out of step."""
        self._check_deadline(waiting_for)
        poll_s = _clamp(self._need.settle_s / 4, *_POLL_S) * random.uniform(0.8, 1.2)
        self._sleep(_clamp(self._left_s(), 0, poll_s))

    def _left_s(self) -> float:
        return self._deadline - self._now()

    def _check_deadline(self, waiting_for: str) -> None:
        if self._left_s() <= 0:
            raise TimedOutError(
                f"Gave up after {format_duration(self._need.timeout_s)} of waiting for {waiting_for}. "
                "The command was not run; give a longer --timeout, or none."
            )


def _clamp(value: float, low: float, high: float) -> float:
    return max(low, min(value, high))
