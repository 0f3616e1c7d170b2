"""The link to a real host: calls to guest/host.sh, over the user's own ssh or gcloud."""

import asyncio
import json
import shlex
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import replace
from pathlib import Path

import tomli_w

from hunter import clouds, guest
from hunter.config import Config, loading
from hunter.config.keys import plain_key
from hunter.errors import HunterError
from hunter.jobs import login
from hunter.jobs.link import Progress, Sink, UnreachableError
from hunter.jobs.results import Unpacker, append, flush
from hunter.jobs.shell import CHUNK, REMOTE, Shell
from hunter.jobs.ssh import in_thread
from hunter.journal.remote import Run
from hunter.model import Item
from hunter.request.files import read_text
from hunter.support import version
from hunter.via.host import Answer, Ask, Hear, News, Refusal, decode, encode
from hunter.via.supervisor import CLOUD

LOGIN_S = 60.0
_LASTING = ("Permission denied", "Host key verification failed", "Could not resolve hostname", "Cannot run")
_GIVES_WORK = ("start", "resume", "cancel")
# Presets and rows may hold metadata, and are part of the request by now.
_NOT_SENT = ("database", "presets", "hunt")


async def command_line(destination: str) -> list[str]:
    """The user's own config decides on host keys, and may share a connection that needed a second factor."""
    settings = clouds.session_settings(REMOTE) | {"ConnectTimeout": "15", "BatchMode": "yes"}
    return ["ssh", *login.PLAIN_PIPE, *clouds.as_options(settings), "--", destination, REMOTE]


class SshHost:
    writes_files = True

    def __init__(
        self, run: Run, config: Config, log_in: Callable[[], Awaitable[list[str]]], say: Callable[[str], None]
    ) -> None:
        self._run, self._config, self._log_in, self._say = run, config, log_in, say
        self._shell: Shell | None = None
        self._has_answered = False

    async def open(self) -> None:
        await self._call(":")

    async def send_folder(self, archive: Path, progress: Progress) -> str:
        size = archive.stat().st_size

        async def chunks() -> AsyncIterator[bytes]:
            with archive.open("rb") as file:
                while chunk := await in_thread(file.read, min(CHUNK, size - file.tell())):
                    yield chunk
                    progress(file.tell(), size)

        return await self._call(f"take_folder {size}", data=chunks())

    async def ask(self, asked: Ask, hear: Hear) -> Answer | Refusal:
        held = bytearray()
        answers: list[Answer | Refusal] = []

        async def take(data: bytes) -> None:
            held.extend(data)
            while (end := held.find(b"\n")) >= 0:
                message = json.loads(held[:end]) if held.startswith(b'{"') else {}
                del held[: end + 1]
                if "News" in message:
                    await hear(decode(News, message["News"]))
                elif "Answer" in message:
                    answers.append(decode(Answer, message["Answer"]))
                elif "Refusal" in message:
                    answers.append(decode(Refusal, message["Refusal"]))

        if asked.verb == "start":
            asked = replace(asked, own_key=await self._call("own_key"))
        text, function = encode(asked).encode(), "ask_for_work" if asked.verb in _GIVES_WORK else "ask"
        await self._call(f"{function} {len(text)}", take, _once(text))
        if not answers:
            raise UnreachableError("Its hunter ended without an answer.")
        return answers[-1]

    async def measure(self, item: Item) -> int | None:
        size = await self._call(f"measure {_folder(item)}")
        return int(size) if size.isdecimal() else None

    async def fetch(
        self, item: Item, folder: Path, wanted: Sequence[str], moved: Callable[[int], None]
    ) -> None:
        unpacker, log, logged = Unpacker(folder, wanted), folder / "log", 0

        async def take_log(data: bytes) -> None:
            nonlocal logged
            await in_thread(append, log, logged, data)
            logged += len(data)
            moved(logged)

        async def take(data: bytes) -> None:
            await in_thread(unpacker.feed, data)
            moved(logged + unpacker.size)

        try:
            if await self._call(f"send_log {_folder(item)}", take_log) == "ok":
                await take_log(b"")  # an empty log is a file too
            await self._call(f"send_results {_folder(item)}", take)
            unpacker.check_whole()
        finally:
            unpacker.close()
        await in_thread(flush, [*unpacker.written, log, folder, folder.parent])

    async def release(self, item: Item) -> None:
        await self._call(f"release {_folder(item)}")

    async def close(self) -> None:
        shell, self._shell = self._shell, None
        if shell:
            await shell.close()

    async def _call(
        self, text: str, sink: Sink | None = None, data: AsyncIterable[bytes] | None = None
    ) -> str:
        try:
            reply = await (self._shell or await self._connect()).call(text, sink, data)
            kind, _, said = reply.partition(" ")
            if kind == "again":
                raise UnreachableError(said)
            if kind == "error":
                raise HunterError(f"On {self._run.host}: {said}")
        except BaseException:
            await self.close()  # the rest of this answer would be taken for the next
            raise
        return reply

    async def _connect(self) -> Shell:
        host, argv = self._run.host, await self._log_in()
        settings = f"token={self._run.token} version={version.fingerprint()}"
        settings += f" is_supervisor={str(host == CLOUD).lower()}"
        prepare = f"prepare {shlex.quote(_config_text(self._config))}"
        try:
            self._shell = shell = await Shell.start(argv)
            async with asyncio.timeout(LOGIN_S):
                state = await self._call("\n".join([guest.script("host"), settings, prepare]))
        except TimeoutError:
            raise UnreachableError("It does not answer.") from None
        except UnreachableError as error:
            if host != CLOUD and not self._has_answered and any(each in str(error) for each in _LASTING):
                fix = f"`ssh {host} true` must work without asking anything."
                raise HunterError(f"Cannot log in to {host}: {error} {fix}") from None
            raise
        self._has_answered = True
        if state == "missing":
            self._say(f"Installing this version of the hunter on {host}. The first time takes a few minutes.")
            copy = version.packed()
            await self._call(
                f"install_version {len(copy)} {shlex.join(version.requirements())}", None, _once(copy)
            )
        return shell


async def _once(data: bytes) -> AsyncIterator[bytes]:
    yield data


def _folder(item: Item) -> str:
    return shlex.quote(str(item.log.parent))


def _config_text(config: Config) -> str:
    data = loading.parse_toml(read_text(config.path, loading.MAX_CONFIG_BYTES)) if config.path else {}
    sent = {plain_key(key): value for key, value in data.items() if plain_key(key) not in _NOT_SENT}
    sent["defaults"] = {
        key: each for key, each in sent.get("defaults", {}).items() if plain_key(key) != "via"
    }
    return tomli_w.dumps(sent)
