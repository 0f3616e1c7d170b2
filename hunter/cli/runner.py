"""Runs a command against the service: opens it, handles signals, and winds down whatever goes wrong.

    @command
    async def status(cli: Cli, limit: int = 20) -> int | None:
        '''The help text.'''

gains --config, --demo and --json. It prints through `cli.out`, and raises a `HunterError` or returns its exit
code. A command that starts or inherits work settles it before it returns.
"""

import asyncio
import inspect
import logging
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, TypeVar

import typer

from hunter.cli import Interrupted, stop_signals
from hunter.cli.options import ConfigFile, Demo, Json
from hunter.cli.output import Output
from hunter.errors import JournalError, UnsettledError, UsageError

if TYPE_CHECKING:
    from hunter.config import Config
    from hunter.wiring import Hunter


LEFT_RUNNING = "Machines in flight may be left running. `hunter cleanup` deletes them."
T = TypeVar("T")

_SIMULATED = "Simulated: no real cloud is called, and nothing costs money."


class Signals:
    """The first signal cancels the command, but not the opening or the winding down. The second exits."""

    def __init__(self, out: Output) -> None:
        self._out = out
        self._first: int | None = None
        self._work: asyncio.Future[Any] | None = None

    @property
    def received(self) -> bool:
        return self._first is not None

    @property
    def hung_up(self) -> bool:
        """The terminal was closed, which is not a wish to stop any work."""
        return self._first == signal.SIGHUP

    @contextmanager
    def handled(self) -> Iterator["Signals"]:
        loop = asyncio.get_running_loop()
        before = {number: signal.getsignal(number) for number in stop_signals()}
        for number in before:
            loop.add_signal_handler(number, self._received, number)
        try:
            yield self
        finally:
            for number, handler in before.items():
                loop.remove_signal_handler(number)
                signal.signal(number, handler)

    async def interruptible(self, work: Awaitable[T]) -> T:
        self._work = task = asyncio.ensure_future(work)
        if self._first:
            task.cancel()
        try:
            return await task
        except asyncio.CancelledError:
            if self._first is None:
                raise
            raise Interrupted(self._first) from None

    def _received(self, number: int) -> None:
        if self._first is None:
            self._first = number
            self._out.notes.line(
                ("Stopping, once all that is in flight is settled. Ctrl-C again quits.", "yellow")
            )
            if self._work:
                self._work.cancel()
        elif number != signal.SIGHUP:  # a closing terminal and its shell each send one
            self._out.notes.console.show_cursor()
            os._exit(self._out.finish(128 + number, f"Quit early. {LEFT_RUNNING}"))


@dataclass(slots=True)
class Cli:
    hunter: "Hunter"
    out: Output
    signals: Signals
    _wound_down: bool = False

    @property
    def can_ask(self) -> bool:
        return sys.stdin is not None and sys.stdin.isatty() and self.out.notes.file.isatty()

    async def full_name(self, name: str) -> str:
        return await self.hunter.machines.full_name(name, self.hunter.me)

    async def confirm(self, question: str, *, yes: bool) -> None:
        """Returns only if the answer is yes. Off a terminal, that takes --yes."""
        if yes:
            return
        if not self.can_ask:
            raise UsageError(f"{question} There is no terminal to ask on: add --yes.")
        self.out.notes.file.write(f"{question} [y/N] ")
        loop, typed = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(sys.stdin, typed.set)  # `input` would keep signals and deletes waiting
        try:
            await typed.wait()
        finally:
            loop.remove_reader(sys.stdin)
        if os.read(sys.stdin.fileno(), 1024).strip().lower() not in (b"y", b"yes"):
            raise typer.Abort

    async def settle(self, hunt_ids: Collection[int] = ()) -> None:
        """`Upkeep.settle`, saying so if it takes a while."""
        text = ("Waiting for the cloud to confirm that what was in flight is gone...", "dim")
        notice = asyncio.get_running_loop().call_later(1, self.out.notes.line, text)
        try:
            await self.hunter.upkeep.settle(hunt_ids)
        finally:
            notice.cancel()

    async def wind_down(self, cause: BaseException) -> None:
        """After an error or a signal: end this process's hunts, and settle what they had in flight."""
        if self._wound_down:
            return
        try:
            await self.hunter.hunts.interrupt(self.hunter.me)
            if not isinstance(cause, UnsettledError):  # which has had its wait already
                await self.hunter.upkeep.settle()
        except JournalError as error:
            if not isinstance(cause, JournalError | UnsettledError):  # which say what is running
                raise UnsettledError(f"{error} {LEFT_RUNNING}") from error
        except UnsettledError as error:
            if isinstance(cause, Exception) and not isinstance(cause, typer.Abort):
                raise UnsettledError(f"{error} Before that: {str(cause) or repr(cause)}") from error
            raise
        self._wound_down = True


def command(work: Callable[Concatenate[Cli, ...], Awaitable[int | None]]) -> Callable[..., None]:
    """Turn a coroutine that takes a `Cli` into a function for typer."""

    def typed(
        *, ctx: typer.Context, json: Json = False, config: ConfigFile = None, demo: Demo = False, **own: Any
    ) -> None:
        raise typer.Exit(execute(ctx.obj, config, demo, lambda cli: work(cli, **own)) or 0)

    own, shared = (list(inspect.signature(each).parameters.values()) for each in (work, typed))
    signature = inspect.Signature([*own[1:], *shared[:-1]])
    typed.__dict__["__signature__"] = signature
    typed.__annotations__ = {name: each.annotation for name, each in signature.parameters.items()}
    typed.__doc__ = work.__doc__
    return typed


def execute(out: Output, path: Path | None, demo: bool, work: Callable[[Cli], Awaitable[T]]) -> T:
    """Open the service, run `work`, and close it again."""
    from hunter.clouds.reading import load
    from hunter.support import logs, streams

    config = load(path, demo=demo)
    out.simulated = config.demo
    out.flags = [*(["--config", str(path)] if path else []), *(["--demo"] if config.demo else [])]
    label = {"simulated": True} if config.demo else {}
    logs.configure(logging.WARNING if out.notes.file.isatty() else logging.INFO, **label)
    if config.demo:
        out.notes.line((_SIMULATED, "magenta"))
    streams.start()
    result = asyncio.run(_serve(out, config, work))
    streams.drain()
    return result


async def _serve(out: Output, config: "Config", work: Callable[[Cli], Awaitable[T]]) -> T:
    with Signals(out).handled() as signals:
        from hunter.wiring import Hunter

        async with Hunter.open(config, wind_down=False) as hunter:
            cli = Cli(hunter, out, signals)
            try:
                return await signals.interruptible(work(cli))
            except (Exception, Interrupted) as error:
                await cli.wind_down(error)
                raise
