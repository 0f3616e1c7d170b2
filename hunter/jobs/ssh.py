"""A job's link to a real machine: calls to the scripts in `guest/`, over the user's own ssh or gcloud."""

import gzip
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from hunter import guest
from hunter.errors import HunterError
from hunter.jobs import archive, login
from hunter.jobs.link import Phase, Progress, Report, Results, Sign, Sink, UnreachableError
from hunter.jobs.results import Unpacker, append, is_asked_for
from hunter.jobs.shell import REMOTE, Connection, Sent, long_call
from hunter.model import Job, Resource
from hunter.support.clock import Clock
from hunter.support.tasks import in_thread
from hunter.support.units import some_of

_LOGIN_S = 120.0
_FOLLOW_TURNS = 200  # ten seconds
_LONGEST_LISTING = 64 << 20
_REPORT = re.compile(rf"({'|'.join(Phase)})(?: ([0-9]{{1,3}}))?((?: (?:{'|'.join(Sign)}))*)")
_LEFT_OUT = {"nowhere": "nowhere", "shared": "into shared storage", "loop": "round in a circle"}


class SshLink(Connection):
    writes_files = True

    def __init__(self, job: Job, machine: Resource, clock: Clock) -> None:
        super().__init__("The machine said")
        self._job = job
        self.machine = machine
        self._clock = clock
        self._followed, self._offset = "", 0

    async def open(
        self, look: Callable[[], Awaitable[Resource]], timeout_s: float, on_wait: Callable[[str], None]
    ) -> None:
        await look()
        try:
            await self._call(":")
        except UnreachableError:
            await login.wait_until_open(look, self._clock, timeout_s, on_wait, prompts=False)

    async def has_driver(self) -> bool:
        return await self._call("driver") == "yes"

    async def upload(self, unsafe: Collection[str], progress: Progress) -> list[str]:
        if await self._call(f"unsafe=({shlex.join(unsafe)}); has_folder") == "yes":
            return []
        entries = await in_thread(archive.manifest, self._job)
        offer = os.fsencode("".join(f"{entry.version} ./{name}\0" for name, entry in entries.items()))
        offer = gzip.compress(offer, 1)
        wanted = await self._records(f"compare {len(offer)}", [offer])
        if wanted["same"]:
            return _upload_notes(wanted)
        try:
            size, pieces = archive.read(
                self._job, (entries[name] for name in wanted["send"] if name in entries)
            )
            unpacked = await self._records(f"unpack {size}", pieces, lambda done: progress(done, size))
            return _upload_notes(wanted) + _upload_notes(unpacked)
        except OSError as error:
            raise HunterError(
                f"Cannot read the packed --workdir, {self._job.archive}: {error.strerror}."
            ) from None

    async def start(
        self,
        name: str,
        words: Sequence[str],
        env: Mapping[str, str],
        item: int | None,
        unsafe: Collection[str],
    ) -> None:
        passed = shlex.join(f"{key}={value}" for key, value in env.items())
        owner = str(item) if item and self._job.each else ""
        call = shlex.join(["start_in_folder", name, owner, *words])
        await self._call(f"passed=({passed}); unsafe=({shlex.join(unsafe)}); {call}")

    async def follow(self, name: str, log: Path | None, show: Sink, *, wait: bool = True) -> Report:
        if name != self._followed:
            self._followed, self._offset = name, 0

        async def take(data: bytes) -> None:
            if log:
                await in_thread(append, log, self._offset, data)
            self._offset += len(data)
            await show(data)

        turns = _FOLLOW_TURNS if wait else 0
        reply = await self._call(f"follow {name} {self._offset} {turns}", take)
        said = _REPORT.fullmatch(reply)
        if not said or (said[1] == Phase.EXITED) != bool(said[2]):
            raise HunterError("Its answer makes no sense.")
        if log and not self._offset:
            await in_thread(append, log, 0, b"")
        exit_code = int(said[2]) if said[2] else None
        return Report(Phase(said[1]), exit_code, frozenset(map(Sign, said[3].split())))

    async def stop(self, name: str) -> None:
        await self._call(f"stop {name}")

    async def forget(self, name: str) -> None:
        await self._call(f"forget {name}")
        self._followed = ""

    async def results(self, name: str) -> Results:
        if not self._job.asks_back:
            return Results()
        paths = await self._records(f"describe {name}")
        [size] = paths["reply"]
        if not re.fullmatch("[0-9]{1,18}", size):
            raise HunterError("Its answer makes no sense.")
        return Results(
            size=int(size),
            matches=sorted(path for path in paths["match"] if is_asked_for(path, self._job.fetch)),
            missing=_printable(paths["missing"]),
            unreadable=_printable(paths["unreadable"]),
            left_out=[
                f"Left out, as a link that leads {where}: {some_of(_printable(paths[kind]))}."
                for kind, where in _LEFT_OUT.items()
                if paths[kind]
            ],
            written=_printable(paths["wrote"]),
        )

    async def fetch(self, name: str, folder: Path, size: int, progress: Progress) -> list[str]:
        unpacker = Unpacker(folder, self._job.fetch or ["*"])

        async def take(data: bytes) -> None:
            await in_thread(unpacker.write, data)
            progress(unpacker.size, size)

        with closing(unpacker):
            if self._job.asks_back:
                await self._call(f"pack {name}", take)
            warnings = await in_thread(unpacker.finish)
        if self._job.fetch and not self._job.each:
            await self._call(f"note_fetched {name}")
        return warnings

    async def stays_on(self) -> str:
        return (await self._call("stays_on")).removeprefix("because").strip()

    async def has_local_ssd_files(self) -> bool:
        return await self._call("local_ssd") != "no"

    async def _records(
        self, text: str, data: Iterable[bytes] = (), sent: Sent | None = None
    ) -> dict[str, list[str]]:
        """For a call that prints records, each `KIND PATH` and a NUL: the paths by kind, and its "reply"."""
        listing = bytearray()

        async def take(piece: bytes) -> None:
            listing.extend(piece)
            if len(listing) > _LONGEST_LISTING:
                raise HunterError("Its results have too many names. Give --fetch the folder that holds them.")

        reply = await self._call(text, take, data, sent)
        paths = defaultdict(list)
        for record in os.fsdecode(bytes(listing)).split("\0"):
            kind, _, path = record.partition(" ")
            paths[kind].append(path.removeprefix("./"))
        paths["reply"] = [reply]
        return paths

    async def _connect(self) -> None:
        job = self._job
        settings = [
            f'here=$(realpath "$HOME")/gpu-hunter/{shlex.quote(self._folder_name())}',
            '[[ ! -L $here ]] || here=${here%/*}/$(readlink "$here")',
            "work=$here/work" if job.has_workdir else 'work=$(realpath "$HOME")',
            f"setup={job.setup_name}",
            f"version={job.digest or 'none'}.{job.setup_name}",
            f"content={job.digest or Path(job.archive or '').name}",
            f"source={'' if job.each else job.source or ''}",
            f"is_node={job.nodes or ''}",
            f"prefix={job.try_prefix}",
            f"is_borrowed={str(bool(job.machine)).lower()}",
            f"paths=({shlex.join(job.fetch)})",
            f"fetches_changes={str(job.fetches_changes).lower()}",
        ]
        scripts = [guest.runner(), *map(guest.script, ("folder", "sending", "results"))]
        # A job that was handed over may be on a supervisor, which has little memory.
        argv = await login.for_pipe(self.machine, REMOTE, saves_memory=bool(job.env_prefix))
        call, data = long_call("\n".join([*scripts, *settings, "this_boot"]))
        await self._log_in(argv, _LOGIN_S, call, data)

    def _folder_name(self) -> str:
        """Under ~/gpu-hunter. A machine's name has no dot."""
        job = self._job
        if not job.machine:
            return self.machine.first_name
        return f"list.{job.token}" if job.each else job.source or "home.exec"


def _upload_notes(paths: Mapping[str, list[str]]) -> list[str]:
    notes = []
    if paths["aside"]:
        [place] = _printable(paths["place"][:1] or ["removed"])
        notes.append(
            f"Changed on the machine, and so set aside in {place}: {some_of(_printable(paths['aside']))}."
        )
    if paths["differs"]:
        notes.append(f"Changed on the machine alone, and left so: {some_of(_printable(paths['differs']))}.")
    return notes


def _printable(paths: Sequence[str]) -> list[str]:
    """For messages, which are journalled. A name may be any bytes."""
    return [os.fsencode(path).decode(errors="replace")[:200] for path in paths]
