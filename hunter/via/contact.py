"""Talking to a run's host, through dropped connections."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import ParamSpec, Self, TypeVar

from hunter import clouds
from hunter.engine import Context
from hunter.errors import ExitCode, HunterError
from hunter.jobs.assignment import Follower
from hunter.jobs.link import SilentError, UnreachableError
from hunter.journal import Tx, remote
from hunter.journal.remote import Run
from hunter.support.units import format_duration
from hunter.via.host import Answer, Errand, Hear, Host, News, Refusal
from hunter.via.ssh import LOGIN_S

P = ParamSpec("P")
T = TypeVar("T")

_PATIENCE_S = 120.0


class RefusedError(HunterError):
    """The host's hunter gave an error of its own."""


class Contact:
    def __init__(self, context: Context, run: Run, host: Host, follower: Follower) -> None:
        self.run, self.host = run, host
        self.patience_s = _PATIENCE_S
        self._context, self._follower = context, follower
        self._heard_at, self._failures = 0.0, 0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.host.close()

    async def call(self, call: Callable[P, Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
        """Make one of the host's calls, again and again until it gets through."""
        clock, name = self._context.clock, self.run.host
        self.heard()
        while True:
            try:
                return await call(*args, **kwargs)
            except UnreachableError as error:
                now = clock.monotonic()
                self._failures += 1
                if self._failures == 1:  # a call may work for long without a word, as an install does
                    self._heard_at = max(self._heard_at, now - LOGIN_S)
                elif self._failures == 2:  # one alone may be a connection that closed for being idle
                    self._follower.say(f"Cannot reach {name}; trying again. {error}")
                if (left_s := self._heard_at + self.patience_s - now) <= 0:
                    silence = format_duration(now - self._heard_at)
                    raise SilentError(f"{name} has not answered for {silence}: {error}") from None
            await asyncio.sleep(min(self._failures, left_s))

    def heard(self) -> None:
        self._heard_at, self._failures = self._context.clock.monotonic(), 0

    async def ask(
        self, errand: Errand, hear: Hear | None = None, again: Callable[[], None] | None = None
    ) -> Answer:
        """Records what it learns. `again` is called before each try. Raises if the host lacks the run."""

        async def heard(news: News) -> None:
            self.heard()
            if news.kind == "say":
                self._follower.say(news.text or "")
            elif hear:
                await hear(news)

        async def once() -> Answer | Refusal:
            if again:
                again()
            return await self.host.ask(replace(errand, token=self.run.token, host=self.run.host), heard)

        answer = await self.call(once)
        if isinstance(answer, Refusal):
            if answer.is_over:
                await self._context.journal.write(remote.drop, self.run)
            error = RefusedError(f"On {self.run.host}: {answer.text}")
            error.exit_code = ExitCode(answer.exit_code)
            raise error
        if self.run.journal is None:
            hunt = answer.snapshot.hunt
            run = replace(self.run, token=answer.token, id=hunt.id, journal=answer.journal, text=hunt.text)
            run = replace(run, clouds=" ".join(cloud.name for cloud in clouds.serving(hunt.request)))
            self.run = await self._context.journal.write(_confirm, run)
        return answer


def _confirm(tx: Tx, run: Run) -> Run:
    """A repeat under a key goes on in the same output folder, unless it names another."""
    earlier = next((each for each in remote.every(tx) if each.writer == run.writer), None)
    run = replace(run, output=run.output or (earlier.output if earlier else None))
    remote.put(tx, run)
    return run
