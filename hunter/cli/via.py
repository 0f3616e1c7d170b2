"""`run --via`, and the commands that are given HOST:ID."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING

from hunter.cli import documents, job_views, tables, views
from hunter.cli.follow import HuntFollower, JobFollower, Teller, exit_code
from hunter.cli.options import RunId
from hunter.cli.output import Output
from hunter.cli.runner import Cli
from hunter.errors import ExitCode, HunterError, UnsettledError
from hunter.jobs.assignment import Follower
from hunter.model import Hunt, ItemState, Request, Resource, Snapshot

if TYPE_CHECKING:
    from hunter.service.jobs import Checked
    from hunter.via import Answer, Run, Verb


class _StartedError(Exception):
    """All that --detach waits for has happened."""


class _JobFollower(JobFollower):
    def carried(self, what: str, done: int, total: int) -> None:
        if self._screen.is_terminal:
            self._screen.draw([tables.join([f"{what} ", job_views.bar(done, total)])])
        if done >= total:
            self._screen.clear()

    def doing(self, machine: Resource, what: str | None, item: int | None = None) -> None:
        super().doing(machine, what, item)
        if what and self._detach:
            raise _StartedError

    async def replay(self, data: bytes) -> None:
        await self._item_output.pass_on(data)

    def close(self) -> None:
        self._screen.clear()


class _HuntFollower(HuntFollower):
    def __init__(self, cli: Cli, hunt: Hunt, work: Callable[[Follower], Awaitable["Answer"]]) -> None:
        super().__init__(cli, [hunt], {})
        self._work = work

    def stands(self, snapshot: Snapshot, tally: dict[ItemState, int]) -> None:
        self._show([snapshot])

    async def _run(self) -> None:
        snapshot = (await self._work(self)).snapshot
        self._show([snapshot])
        _require_over(self._out, snapshot)

    async def _refresh(self) -> None:
        """This computer's journal does not have it."""


async def run(
    cli: Cli, host: str, requests: Sequence[Request], checked: "Checked | None", *, detach: bool, wait: bool
) -> int:
    """Rows are all handed over first, and then followed in turn."""
    out, result, sent = cli.out, cli.out.result, []
    with closing(_JobFollower(cli)) as follower:
        out.result = result  # the follower has set stdout aside for a command, and none runs yet
        for request in requests:
            run, answer = await cli.hunter.via.hand_over(host, request, checked, follower)
            sent.append((run, answer))
            out.via = host
            out.document["hunts"] = [documents.hunt(each.snapshot) for _, each in sent]
            said = f" is on {host}, so this computer may sleep. To follow it: {out.hint('attach', run.id)}"
            (out.notes if wait else out.result).line(
                (f"{'Job' if checked else 'Hunt'} {run.name}", "bold"), said
            )
    if not wait:
        failed = [answer.snapshot.hunt for _, answer in sent if answer.snapshot.hunt.cause]
        for hunt in failed:
            out.result.line(f"{host}:{hunt.id} {hunt.state.replace('_', ' ')}. {hunt.error}")
        return ExitCode.NOT_RUN if failed and checked else exit_code([hunt.cause for hunt in failed])
    codes: list[int] = []
    hunts: list[object] = []
    for (run, answer), request in zip(sent, requests, strict=True):
        codes.append(await _follow(cli, run, answer, request, resumes=False, detach=detach))
        hunts += out.document["hunts"]
    out.document["hunts"] = hunts
    return next(filter(None, codes), ExitCode.DONE)


async def attach(cli: Cli, run_id: RunId, secrets: Sequence[str], fetch: Sequence[str]) -> int:
    run, before = await ask(cli, run_id, "look")
    cli.out.has_command = bool(before.outcome or fetch)
    request = cli.hunter.hunts.with_secrets(before.snapshot.hunt, secrets, cli.hunter.me)
    return await _follow(cli, run, before, request, fetch)


async def _follow(
    cli: Cli,
    run: "Run",
    before: "Answer",
    secrets: Request,
    fetch: Sequence[str] = (),
    *,
    resumes: bool = True,
    detach: bool = False,
) -> int:
    out = cli.out
    work = partial(cli.hunter.via.follow, run, before, secrets=secrets, fetch=fetch, resumes=resumes)
    try:
        if before.outcome is None:
            return await _HuntFollower(cli, before.snapshot.hunt, work).follow()
        answer = None
        with closing(_JobFollower(cli, detach=detach)) as follower, suppress(_StartedError):
            answer = await work(follower)
    except BaseException:
        if cli.signals.received:
            out.notes.line(f"It goes on. To end it: {out.hint('cancel', run.id)}")
        raise
    outcome = (answer or (await cli.hunter.via.ask(run, "look", Teller(out)))).outcome
    assert outcome
    out.document["hunts"] = [documents.hunt(outcome.snapshot)]
    job_views.summary(out, outcome, cli.hunter.clock.now())
    if answer is None:
        return ExitCode.DONE
    if outcome.error and not outcome.cancelled:
        raise HunterError(outcome.error)
    _require_over(out, outcome.snapshot)
    return outcome.exit_code


def _require_over(out: Output, snapshot: Snapshot) -> None:
    again = f"`hunter attach {snapshot.hunt.id}` goes on."
    if not snapshot.hunt.state.ended:
        raise HunterError(f"The process that drove it on {out.via} has gone. {again}")
    if snapshot.unsettled:
        raise UnsettledError(f"{views.in_flight(snapshot)}. `hunter cancel {snapshot.hunt.id}` tries again.")


async def find(cli: Cli, run_id: RunId) -> "Run":
    assert run_id.host
    cli.out.via = run_id.host
    return await cli.hunter.via.find(run_id.host, run_id.number, Teller(cli.out))


async def ask(cli: Cli, run_id: RunId, verb: "Verb", number: int | None = None) -> tuple["Run", "Answer"]:
    run = await find(cli, run_id)
    return run, await cli.hunter.via.ask(run, verb, Teller(cli.out), number)


def show_away(out: Output, runs: Sequence["Run"]) -> None:
    out.document["away"] = [{"via": run.host, "id": run.id, "request": run.text} for run in runs]
    for run in runs:
        if run.id is None:
            out.warn(f"{run.host} has not answered a hand-over, which may have begun: {run.text}")
        else:
            out.preview.line(
                (run.name, "bold"), f" is not yet home: {run.text}. {out.hint('attach', run.name)}"
            )


async def cancel(cli: Cli, run_id: RunId) -> None:
    out, (run, answer) = cli.out, await ask(cli, run_id, "cancel")
    snapshot = answer.snapshot
    out.document["hunts"] = [documents.hunt(snapshot)]
    out.result.line(f"{run.name} has ended ({snapshot.hunt.state}).")
    if snapshot.machines:
        views.machine_table(out.result, snapshot.machines, cli.hunter.clock.now())
        out.result.line(f"To delete one: {out.hint('delete', 'NAME')}")
    if snapshot.items:
        out.result.line(f"To bring home what there is: {out.hint('attach', run.id)}")
    if any(item.state is ItemState.RUNNING for item in snapshot.items):
        raise UnsettledError("Its commands are not confirmed ended.")
