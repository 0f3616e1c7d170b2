"""From a job's options to a checked `Job`, before anything is rented."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from hunter import catalog, clouds
from hunter.errors import UsageError
from hunter.jobs import lines
from hunter.model import Job, Line, Request
from hunter.request.parsing import Presets, job_options_of
from hunter.request.values import MAX_COUNT


@dataclass(frozen=True, slots=True)
class JobOptions:
    """As they were typed. See docs/jobs.md."""

    command: Sequence[str]
    workdir: str | Path | None = None
    setup: str | None = None
    each: str | Path | None = None
    fetch: Sequence[str] = ()
    output: str | Path | None = None
    env: Sequence[str] = ()
    rm: bool = False
    retries: int | None = None
    include: Sequence[str] = ()
    nodes: int | None = None


def with_preset(options: JobOptions, request: Request, presets: Presets) -> JobOptions:
    """What was typed wins over the preset."""
    if request.job_preset is None:
        return options
    preset = job_options_of(request.job_preset, presets)
    untyped = {name: value for name, value in preset.items() if getattr(options, name) in (None, (), [])}
    return replace(options, **untyped)


def with_nodes(request: Request, options: JobOptions) -> Request:
    """Nodes are won together, in one zone."""
    if options.nodes is None:
        return request
    if not 1 <= options.nodes <= MAX_COUNT:
        raise UsageError(f"--nodes takes a number from 1 to {MAX_COUNT}, not {options.nodes}.")
    if request.count > 1 or options.each:
        other = "--each" if options.each else "--count"
        raise UsageError(f"--nodes runs one command on all its machines, and {other} runs several. Drop one.")
    if apart := next((cloud for cloud in clouds.serving(request) if not cloud.has_network), None):
        raise UsageError(f"--nodes needs machines on one network, which {apart.title} does not have.")
    if has_pod(request):
        raise UsageError("A TPU pod's hosts are its nodes already. Drop --nodes, or take a larger pod.")
    return replace(request, count=options.nodes, same_zone=True)


def has_pod(request: Request) -> bool:
    tpus = (catalog.find_tpu(choice.accelerator) for choice in request.choices)
    return any(tpu and tpu.pod for tpu in tpus)


def torchrun_warning(job: Job, request: Request) -> str | None:
    text = " ".join(job.command)
    is_torchrun = re.search(r"\btorchrun\b|torch\.distributed\.run", text)
    flags = re.findall(r"--standalone\b|--nnodes[= ]1(?![\d:])", text)
    if not (is_torchrun and flags and (job.nodes > 1 or has_pod(request))):
        return None
    return (
        f"With {' and '.join(flags)}, torchrun does not span the nodes: each hangs, fails or trains alone. "
        "A bare `torchrun train.py` finds them all."
    )


def check(options: JobOptions, request: Request) -> tuple[Job, dict[int, Line]]:
    """The job, and each item's line by its number."""
    for name in ("command", "fetch", "env", "include"):
        if isinstance(getattr(options, name), str):
            raise UsageError(f"Give {name} as a list of words, not as one text.")
    if not options.command or not options.command[0]:
        raise UsageError(
            "Give the command after --, as in `hunter run l4 us --workdir . -- python train.py`."
        )
    if "\0" in "".join([*options.command, *options.fetch, *options.include, options.setup or ""]):
        raise UsageError("A command, a path or --setup cannot hold a NUL character.")
    for name in ("workdir", "each", "output"):
        if getattr(options, name) == "":
            raise UsageError(f"--{name} is empty. Give a path, or leave the option out.")
    if options.include and not options.workdir:
        raise UsageError("--include names a file of --workdir, and there is none. Add `--workdir .`.")
    if request.keep_alive:
        raise UsageError("A job brings back its own preempted machines. Drop --keep-alive; see --retries.")
    if options.retries is not None and options.retries < 0:
        raise UsageError(f"--retries takes a number from 0, not {options.retries}.")
    if options.each:
        items = lines.read(Path(options.each), options.command)
    else:
        items = dict.fromkeys(range(1, request.count + 1), Line())
    job = Job(
        items=1 if options.nodes else len(items),
        nodes=options.nodes or 0,
        command=tuple(options.command),
        output=_output(Path(options.output or ".")),
        setup=options.setup or None,
        has_workdir=bool(options.workdir),
        each=bool(options.each),
        fetch=paths_to_fetch(options.fetch),
        env=tuple(dict.fromkeys(options.env)),
        rm=options.rm,
        retries=options.retries,
        has_secrets=request.has_secrets,
    )
    variables(job)
    return job, items


def variables(job: Job) -> Mapping[str, str]:
    """The values of `--env`, from this process's own environment."""
    for name in job.env:
        if "=" in name:  # what follows may be a secret
            raise UsageError(f"--env takes only a name. Export {name.partition('=')[0]}, and give that.")
        if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name):
            raise UsageError("--env takes the name of a variable, as in --env HF_TOKEN, and not its value.")
        if job.env_prefix + name not in os.environ:
            raise UsageError(f"--env {name}: that variable is not set here. Export it first.")
    return {name: os.environ[job.env_prefix + name] for name in job.env}


def paths_to_fetch(texts: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(_fetched, texts)))


def _fetched(text: str) -> str:
    path = PurePosixPath(text)
    if path.is_absolute() or ".." in path.parts or text.startswith("~"):
        raise UsageError(
            f"--fetch {text} leads outside the folder where the command runs. Give a path in it."
        )
    if not path.parts:
        raise UsageError(f"--fetch {text!r} would bring back the whole folder. Name the results, as in out.")
    if path.parts[0].lower() == "log":
        raise UsageError(
            f"--fetch {text} would replace the command's output, which is saved as log. Rename it."
        )
    return str(path)


def _output(folder: Path) -> str:
    folder = folder.expanduser().resolve()
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise UsageError(
            f"Results cannot be written to {folder}. Give --output a folder that you can write to."
        )
    return str(folder)
