"""The link to a real host: calls to guest/host.sh, over the user's own ssh or gcloud."""

import json
import shlex
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import tomli_w

from hunter import guest
from hunter.config import Config, loading
from hunter.config.keys import plain_key
from hunter.errors import HunterError
from hunter.jobs import archive, login
from hunter.jobs.link import Progress, UnreachableError
from hunter.jobs.results import Unpacker, append
from hunter.jobs.shell import REMOTE, Connection
from hunter.journal.remote import Run
from hunter.model import Item
from hunter.request.text import read_text
from hunter.support import version
from hunter.support.tasks import in_thread
from hunter.via.host import Answer, Errand, Hear, Host, News, Refusal, decode, encode
from hunter.via.supervisor import CLOUD

LOGIN_S = 60.0
_LASTING = ("Permission denied", "Host key verification failed", "Could not resolve hostname", "Cannot run")
_GIVES_WORK = ("start", "resume", "cancel")
# Presets and rows may hold metadata, and are part of the request by now.
_NOT_SENT = ("database", "presets", "hunt")


async def command_line(destination: str) -> list[str]:
    """The user's own config decides on host keys, and may share a connection that needed a second factor."""
    return login.plain_ssh(destination, REMOTE, login.PLAIN_PIPE, {})


class SshHost(Connection, Host):
    writes_files = True

    def __init__(
        self, run: Run, config: Config, argv: Callable[[], Awaitable[list[str]]], say: Callable[[str], None]
    ) -> None:
        super().__init__(f"On {run.host}")
        self._run, self._config, self._argv, self._say = run, config, argv, say
        self._has_answered = False

    async def open(self) -> None:
        await self._call(":")

    async def send_folder(self, packed: Path, progress: Progress) -> str:
        size = packed.stat().st_size
        pieces = archive.pieces(packed, [(0, size)])
        return await self._call(f"take_folder {size}", data=pieces, sent=lambda done: progress(done, size))

    async def ask(self, errand: Errand, hear: Hear) -> Answer | Refusal:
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

        if errand.verb == "start":
            errand = replace(errand, own_key=await self._call("own_key"))
        text, function = encode(errand).encode(), "ask_for_work" if errand.verb in _GIVES_WORK else "ask"
        await self._call(f"{function} {len(text)}", take, [text])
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
            await in_thread(unpacker.write, data)
            moved(logged + unpacker.size)

        with closing(unpacker):
            if await self._call(f"send_log {_folder(item)}", take_log) == "ok":
                await take_log(b"")  # an empty log is a file too
            await self._call(f"send_results {_folder(item)}", take)
            await in_thread(unpacker.finish)

    async def release(self, item: Item) -> None:
        await self._call(f"release {_folder(item)}")

    async def _connect(self) -> None:
        host, argv = self._run.host, await self._argv()
        settings = f"token={self._run.token} version={version.fingerprint()}"
        settings += f" is_supervisor={str(host == CLOUD).lower()}"
        prepare = f"prepare {shlex.quote(_config_text(self._config))}"
        try:
            state = await self._log_in(argv, LOGIN_S, "\n".join([guest.script("host"), settings, prepare]))
        except UnreachableError as error:
            if host != CLOUD and not self._has_answered and any(each in str(error) for each in _LASTING):
                fix = f"`ssh {host} true` must work without asking anything."
                raise HunterError(f"Cannot log in to {host}: {error} {fix}") from None
            raise
        self._has_answered = True
        if state == "missing":
            self._say(f"Installing this version of the hunter on {host}. The first time takes a few minutes.")
            copy = version.packed()
            await self._call(f"install_version {len(copy)} {shlex.join(version.requirements())}", data=[copy])


def _folder(item: Item) -> str:
    return shlex.quote(str(item.log.parent))


def _config_text(config: Config) -> str:
    data = loading.parse_toml(read_text(config.path, loading.MAX_CONFIG_BYTES)) if config.path else {}
    sent = {plain_key(key): value for key, value in data.items() if plain_key(key) not in _NOT_SENT}
    sent["defaults"] = {
        key: each for key, each in sent.get("defaults", {}).items() if plain_key(key) != "via"
    }
    return tomli_w.dumps(sent)
