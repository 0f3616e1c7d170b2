"""Reading a job's results from a stopped machine whose cloud serves its disk over rsync, as Vast.ai does."""

import asyncio
import glob
import shlex
import tarfile
import tempfile
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import IO, cast

from hunter.clouds.provider import ServesDisks
from hunter.errors import HunterError
from hunter.jobs.assignment import Assignment
from hunter.jobs.link import Link, Phase, Progress, Report, Results, Sink
from hunter.jobs.reach import Reach
from hunter.jobs.results import Unpacker, append
from hunter.model import Job, Resource

_HOME = "root"


async def reach(assignment: Assignment, machine: Resource) -> Reach | None:
    """None if its disk cannot be read so. Only the machine can tell what an item changed, or `**` matches."""
    job, provider = assignment.job, assignment.context.provider_of(machine)
    needs_machine = job.fetches_changes or job.machine or any("**" in path for path in job.fetch)
    if needs_machine or not isinstance(provider, ServesDisks):
        return None
    found = Reach(assignment, machine)
    found.link = cast(Link, StoppedLink(job, machine, *await provider.disk_access(machine)))
    return found


class StoppedLink:
    """The reading half of a `Link`. It copies into a temporary folder, since the host is a stranger's."""

    writes_files = True

    def __init__(self, job: Job, machine: Resource, ssh: Sequence[str], root: str) -> None:
        """`root` is rsync's name for the machine's `/`, which `ssh` reaches."""
        self.machine = machine
        self._job, self._ssh = job, ssh
        self._matches: list[str] = []  # of the latest call to `results`
        self._home = f"{root}/{_HOME}"
        self._here = f"{self._home}/gpu-hunter/{machine.name}"
        Path(job.output).mkdir(parents=True, exist_ok=True)
        self._temporary = tempfile.TemporaryDirectory(prefix=".hunter-", dir=job.output)
        self._copy = Path(self._temporary.name)

    async def open(self, look: Callable[[], Awaitable[Resource]], *_: object) -> None:
        pass

    async def follow(self, name: str, log: Path | None, show: Sink) -> Report:
        wanted = (f"/{name}/", f"/{name}/log", f"/{name}/exit.*", f"/aside-{name}/", "/last")
        await self._rsync("here", *(f"--include={each}" for each in wanted), "--exclude=*", f"{self._here}/")
        run = self._copy / "here" / name
        output = (run / "log").read_bytes() if (run / "log").is_file() else b""
        if log:
            await asyncio.to_thread(append, log, 0, output)
        await show(output)
        codes = [each.suffix[1:] for each in run.glob("exit.*") if each.suffix[1:].isdecimal()]
        if codes:
            return Report(Phase.EXITED, int(codes[0]))
        return Report(Phase.REBOOTED if run.is_dir() else Phase.ABSENT)

    async def results(self, name: str) -> Results:
        if not self._job.fetch:
            return Results()
        folder = self._folder_of(name)
        sources = (f"{folder}/./{path}" for path in self._job.fetch)
        await self._rsync(name, "--relative", "--ignore-missing-args", *sources)
        found = {path: glob.glob(path, root_dir=self._copy / name) for path in self._job.fetch}  # noqa: PTH207
        self._matches = sorted({match for each in found.values() for match in each})
        return Results(matches=self._matches, missing=[path for path in found if not found[path]])

    def _folder_of(self, name: str) -> str:
        here = self._copy / "here"
        if (here / f"aside-{name}").is_dir():
            return f"{self._here}/aside-{name}"
        item = name.partition(".")[0].encode()
        if (here / "last").is_file() and (here / "last").read_bytes().split()[:1] != [item]:
            raise HunterError("Its folder has gone to another item.")
        return f"{self._here}/work" if self._job.has_workdir else self._home

    async def fetch(self, name: str, folder: Path, size: int, progress: Progress) -> list[str]:
        return await asyncio.to_thread(self._unpack, self._copy / name, folder)

    def _unpack(self, copy: Path, folder: Path) -> list[str]:
        """By way of an archive, so that the same checks apply as to a running machine's results."""
        with closing(Unpacker(folder, self._job.fetch)) as unpacker:
            with tarfile.open(None, "w|", cast(IO[bytes], unpacker), format=tarfile.GNU_FORMAT) as tar:
                for match in self._matches:
                    tar.add(copy / match, match)
            return unpacker.finish()

    async def close(self) -> None:
        await asyncio.to_thread(self._temporary.cleanup)

    async def _rsync(self, into: str, *words: str) -> None:
        """Links arrive as what they lead to, so nothing that is copied can lead out of the folder."""
        options = ["-rtE", "--copy-links", "--timeout=120", "-e", shlex.join(self._ssh)]
        command = ["rsync", *options, *words, f"{self._copy / into}/"]
        try:
            child = await asyncio.create_subprocess_exec(*command, stdin=DEVNULL, stdout=DEVNULL, stderr=PIPE)
        except FileNotFoundError:
            raise HunterError("Copying from a stopped instance needs rsync. Install it.") from None
        try:
            _, said = await child.communicate()
        finally:
            if child.returncode is None:
                child.terminate()
                await child.wait()
        if child.returncode:
            raise HunterError(f"rsync failed: {' '.join(said.decode(errors='replace').split())[:300]}")
