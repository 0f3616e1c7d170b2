"""`run` and `exec`."""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hunter import catalog
from hunter.cli import documents, job_views, options, via, views
from hunter.cli.follow import HuntFollower, JobFollower, exit_code, left_to_background
from hunter.cli.options import Name, Yes
from hunter.cli.runner import Cli, command
from hunter.cli.usage import Command, HelpRows
from hunter.errors import ExitCode, UsageError
from hunter.jobs.assignment import Follower
from hunter.jobs.options import JobOptions
from hunter.model import Request
from hunter.request import OPTIONS, UnknownOptionError, describe
from hunter.request.parsing import parse_options
from hunter.support import webhook
from hunter.support.text import nearest, quote
from hunter.support.units import plural

if TYPE_CHECKING:
    from hunter.config import Config
    from hunter.service import Plan
    from hunter.service.jobs import Checked

_JOB_OPTIONS = ("workdir", "include", "setup", "each", "fetch", "output", "env", "rm", "retries", "detach")

Workdir = Annotated[
    str | None, typer.Option(metavar="DIR", help="Copy this folder, and run the command in it.")
]
Include = Annotated[
    list[str] | None, typer.Option(metavar="PATH", help="Send this too, though it would be left out.")
]
Setup = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Shell text to run once on each machine first.")
]
Each = Annotated[
    str | None, typer.Option(metavar="FILE", help="Run the command for each line, on up to --count machines.")
]
Fetch = Annotated[list[str] | None, typer.Option(metavar="PATH", help="Bring back this path or pattern.")]
Folder = Annotated[str | None, typer.Option(metavar="DIR", help="Where results and logs go (hunter-ID).")]
Env = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Pass this variable on.")]
Rm = Annotated[bool, typer.Option("--rm", help="Delete each machine once its results are here.")]
Retries = Annotated[
    int | None,
    typer.Option(metavar="N", min=0, help="The most times to run an item again after a preemption."),
]
Detach = Annotated[
    bool, typer.Option("--detach", help="Return once a command has started, and go on in the background.")
]
Async = Annotated[bool, typer.Option("--async", help="Go on in the background, and return now.")]
_VIA = typer.Option(
    "--via", metavar="HOST", help="Have another computer drive it: an SSH host, cloud or here."
)
_OWN = ("async", "nodes", "via", "dry-run", "only", "yes", "json", "config", "demo", "help", *_JOB_OPTIONS)
_MOST_USED = ("--spot", "--for", "--workdir", "--setup", "--fetch", "--rm", "--async", "--dry-run", "--demo")
_EXAMPLES = """\
hunter run l4:2 asia-southeast1
hunter run h100:8,a100-80gb:8 us europe --spot --for 12h
hunter run l4 us --workdir . --fetch out --rm -- python train.py
hunter run h100:8 us --spot --nodes 2 --workdir . -- torchrun train.py
hunter run tpu-v3-8 europe-west4-a --spot --count 20 --keep-alive
hunter run any vast --count 6 --query 'dph < 0.5 num_gpus=1'"""


def _cut(args: Sequence[str]) -> tuple[list[str], list[str]]:
    """What stands before the first `--`, and after it."""
    if "--" not in args:
        return list(args), []
    at = args.index("--")
    return list(args[:at]), list(args[at + 1 :])


class _Run(Command):
    """The request's own options pass through to its parser, so help and completion are told of them here."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Typer would drop the `--` that sets a job's command apart, so it is put back among the words."""
        own, command = _cut(args)
        ctx.obj.has_command = bool(command)
        rest = super().parse_args(ctx, own)
        if command:
            ctx.params["words"] = [*(ctx.params["words"] or ()), "--", *command]
        return rest

    def format_options(self, ctx: Any, formatter: Any) -> None:
        formatter.write(f"\nExamples:\n{textwrap.indent(_EXAMPLES, '  ')}\n")
        super().format_options(ctx, formatter)

    def help_sections(self, ctx: Any) -> dict[str, HelpRows]:
        sections = super().help_sections(ctx)
        own = {usage.split()[0]: (usage, about) for usage, about in sections["Options"]}
        request = {each.name: (f"{each.name} {each.metavar or ''}".strip(), each.help) for each in OPTIONS}
        every = own | request
        return {
            "Arguments": sections["Arguments"],
            "Most used options": [every[name] for name in _MOST_USED],
            "Other options": [row for name, row in own.items() if name not in _MOST_USED],
            "Other request options": [row for name, row in request.items() if name not in _MOST_USED],
        }

    def shell_complete(self, ctx: Any, incomplete: str) -> list[Any]:
        [words] = [param for param in self.params if param.name == "words"]
        request_options = words.shell_complete(ctx, incomplete) if incomplete.startswith("-") else []
        return [*super().shell_complete(ctx, incomplete), *request_options]


RUN = {"cls": _Run, "context_settings": {"ignore_unknown_options": True}}


@command
async def run(
    cli: Cli,
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="REQUEST",
            help="ACCELERATOR[:N][,...] [PLACE ...] [request options] [-- COMMAND...]",
            autocompletion=options.request_words,
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show machines, zones and prices, and create nothing.")
    ] = False,
    only: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Only the rows so named, as in 'eu-*'.")
    ] = None,
    yes: Yes = False,
    workdir: Workdir = None,
    include: Include = None,
    setup: Setup = None,
    each: Each = None,
    fetch: Fetch = None,
    output: Folder = None,
    env: Env = None,
    rm: Rm = False,
    retries: Retries = None,
    nodes: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Run the command on N machines in one zone at once."),
    ] = None,
    detach: Detach = False,
    background: Async = False,
    host: Annotated[str | None, _VIA] = None,
) -> int:
    """Hunt for a request or the config's rows, and run any command."""
    hunter = cli.hunter
    words, to_run = _cut(words or [])
    job = JobOptions(
        to_run, workdir, setup, each, fetch or (), output, env or (), rm, retries, include or (), nodes
    )
    if detach or job != JobOptions([]):
        if only:
            raise UsageError("A job runs on one request, not on rows. Give that in place of --only.")
        request = _request(cli, words)
        host = hunter.via.host_for(request, host)
        checked = await hunter.jobs.check(request, job)
        job_views.plan(cli.out.preview if dry_run else cli.out.notes, checked, in_full=dry_run)
        if dry_run:
            return ExitCode.NOT_RUN if await _dry_run(cli, [checked.request], is_job=True) else ExitCode.DONE
        return await _launch(cli, checked, host, detach=detach, background=background)
    typed = bool(words and not only)
    requests = [_request(cli, words)] if typed else _rows(hunter.config, only or [], words)
    host, *others = {hunter.via.host_for(request, host) for request in requests}
    if others:
        raise UsageError(
            "These rows' presets name different computers. Give --via, or pick rows with --only."
        )
    if dry_run:
        return await _dry_run(cli, requests)
    if not (typed or yes or hunter.simulated) and cli.can_ask:
        await _ask(cli, requests)
    if host:
        return await via.run(cli, host, requests, None, detach=False, wait=not background)
    if background:
        return await left_to_background(cli, await hunter.background.hunt(requests, hunter.me))
    hunts = await hunter.hunts.begin(requests, hunter.me)
    hooks = {hunt.id: each.on_ready for hunt, each in zip(hunts, requests, strict=True) if each.on_ready}
    return await HuntFollower(cli, hunts, hooks).follow()


async def _launch(cli: Cli, checked: "Checked", host: str | None, *, detach: bool, background: bool) -> int:
    """Run a job here, in the background or on a host. Returns the exit code."""
    hunter = cli.hunter
    if detach and background:
        raise UsageError("--async returns now, and --detach once a command has started. Drop one.")
    if host:
        return await via.run(cli, host, [checked.request], checked, detach=detach, wait=not background)
    if background:
        return await left_to_background(cli, [await hunter.background.run(checked, hunter.me, Follower())])
    if detach:
        webhook.optional_url()  # a bad one is refused before anything is rented
    follower = JobFollower(cli, checked.request, detach=detach)
    return await follower.follow(partial(hunter.jobs.run, checked, hunter.me, halts=follower.halts))


def _request(cli: Cli, words: Sequence[str]) -> Request:
    with _own_options_suggested():
        return cli.hunter.hunts.parse(words, cli.hunter.me)


@contextmanager
def _own_options_suggested() -> Iterator[None]:
    try:
        yield
    except UnknownOptionError as error:
        # The request's parser knows nothing of this command's own options.
        meant = nearest(error.name.lstrip("-"), [*_OWN, *(each.name.lstrip("-") for each in OPTIONS)])
        if meant in _OWN:
            raise UsageError(f"Unknown option {quote(error.name)}. Did you mean --{meant}?") from None
        raise


def _rows(config: "Config", patterns: Sequence[str], words: Sequence[str]) -> list[Request]:
    from hunter.clouds.reading import row_request

    with _own_options_suggested():
        typed = parse_options(words, config.presets)
    if not config.hunt:
        raise UsageError(
            "Say what to hunt, as in `hunter run l4:2 asia-southeast1`, or give the config [[hunt]] rows."
        )
    names = [(row.name or row.request).lower() for row in config.hunt]
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern.lower()) for name in names):
            known = ", ".join(row.name for row in config.hunt if row.name) or "no names"
            raise UsageError(f"No [[hunt]] row matches {quote(pattern)}. The rows have: {known}.")
    return [
        row_request(config, row, typed)
        for row, name in zip(config.hunt, names, strict=True)
        if not patterns or any(fnmatchcase(name, pattern.lower()) for pattern in patterns)
    ]


async def _plans(cli: Cli, requests: Sequence[Request], *, is_job: bool = False) -> list["Plan"]:
    from hunter.support.tasks import gather_whole

    return await gather_whole(cli.hunter.hunts.plan(each, cli.hunter.me, is_job=is_job) for each in requests)


async def _dry_run(cli: Cli, requests: Sequence[Request], *, is_job: bool = False) -> int:
    out, found = cli.out, await _plans(cli, requests, is_job=is_job)
    worst = [cli.hunter.hunts.worst_case_usd(plan) for plan in found]
    out.document["plans"] = list(map(documents.plan, found, worst))
    for request, plan, usd in zip(requests, found, worst, strict=True):
        views.show(out.result, request, plan, usd)
        out.result.line()
    caveat = "The cloud is simulated." if out.simulated else catalog.ESTIMATES
    out.result.line((f"Nothing was created. {caveat}", "dim"))
    return exit_code([plan.cause for plan in found])


async def _ask(cli: Cli, requests: Sequence[Request]) -> None:
    for request, plan in zip(requests, await _plans(cli, requests), strict=True):
        cli.out.notes.line((describe(request.public()), "bold"))
        cli.out.notes.line(f"  {plan.error or views.cost(plan)}")
    machines = plural(sum(request.count for request in requests), "machine")
    await cli.confirm(f"Hunt for {machines}, for real money?", yes=False)


class _Exec(Command):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.obj.has_command = True
        own, words = _cut(args)
        rest = super().parse_args(ctx, own)
        if not ctx.resilient_parsing and (ctx.params["words"] or not words):
            raise UsageError("Give the command after --, as in `hunter exec dev --workdir . -- pytest`.")
        ctx.params["words"] = words
        return rest


EXEC = {"cls": _Exec}


@command
async def exec_on(
    cli: Cli,
    name: Name,
    words: Annotated[list[str] | None, typer.Argument(metavar="-- COMMAND...", help="What to run.")] = None,
    workdir: Workdir = None,
    include: Include = None,
    setup: Setup = None,
    each: Annotated[str | None, typer.Option(metavar="FILE", help="Run the command for each line.")] = None,
    fetch: Fetch = None,
    output: Folder = None,
    env: Env = None,
    rm: Rm = False,
    retries: Retries = None,
    detach: Detach = False,
    background: Async = False,
) -> int:
    """Run a job on a machine that you have."""
    given = JobOptions(
        words or (), workdir, setup, each, fetch or (), output, env or (), rm, retries, include or ()
    )
    checked = await cli.hunter.check_exec(name, given)
    job_views.plan(cli.out.notes, checked, in_full=False)
    return await _launch(cli, checked, None, detach=detach, background=background)
