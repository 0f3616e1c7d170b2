"""The list of commands, and the one place where a command's ending becomes an exit code."""

import signal
import traceback
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

from hunter.cli import (
    Interrupted,
    delete,
    drive,
    hunts,
    idle,
    machines,
    reports,
    run,
    setup,
    ssh,
    stop_signals,
    usage,
    wait,
)
from hunter.cli.output import Output
from hunter.errors import ExitCode, HunterError

# As --help shows them. Under each heading: the name, the function, and any settings for `Typer.command`.
GROUPS: dict[str, list[tuple[str, Callable[..., None], dict[str, Any]]]] = {
    "Hunts": [
        ("run", run.run, run.RUN),
        ("status", hunts.status, {}),
        ("attach", hunts.attach, hunts.ATTACH),
        ("logs", hunts.logs, {}),
        ("attempts", hunts.attempts, {}),
        ("cancel", hunts.cancel, {}),
    ],
    "Machines": [
        ("list", machines.list_machines, {}),
        ("exec", run.exec_on, run.EXEC),
        ("ssh", ssh.ssh, {}),
        ("ssh-config", ssh.ssh_config, {}),
        ("stop", machines.stop, {}),
        ("start", machines.start, {}),
        ("move", machines.move, {}),
        ("keep", machines.keep, {}),
        ("delete", delete.delete, {}),
        ("adopt", machines.adopt, {}),
        ("cleanup", delete.cleanup, {}),
    ],
    "Reports": [
        ("idle", idle.idle, {}),
        ("cost", reports.cost, {}),
        ("quota", reports.quota, {}),
        ("stats", reports.stats, {}),
        ("audit", hunts.audit, {}),
    ],
    "What there is to rent": [
        ("gpus", reports.gpus, {}),
        ("offers", reports.offers, {}),
    ],
    "On this computer": [
        ("wait", wait.wait, {"context_settings": wait.context_settings}),
    ],
    "Set-up": [
        ("init", setup.init, {}),
        ("doctor", setup.doctor, {}),
        ("import", setup.import_config, {}),
    ],
}
COMMANDS = [command for group in GROUPS.values() for command in group]
_HIDDEN = [("drive", drive.drive, {"hidden": True}), ("hosted", drive.hosted, {"hidden": True})]


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"gpu-hunter {version('gpu-hunter')}")
        raise typer.Exit


def _show_fingerprint(asked: bool) -> None:
    if asked:
        from hunter.support.version import fingerprint

        typer.echo(fingerprint())
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
    fingerprint: Annotated[
        bool, typer.Option("--fingerprint", callback=_show_fingerprint, is_eager=True, hidden=True)
    ] = False,
) -> None:
    """Race cloud zones for a GPU, keep the winner, and never lose track of a machine.

    Try it with no account: hunter run l4:2 asia-southeast1 --demo
    """


class _Root(usage.Root):
    headings = tuple((heading, [name for name, *_ in group]) for heading, group in GROUPS.items())


def build(asked: str) -> typer.Typer:
    """Each command takes time to build, so if `asked` names a command, only that is built."""
    app = typer.Typer(
        cls=_Root, callback=_root, rich_markup_mode=None, context_settings={"max_content_width": 110}
    )
    for name, function, settings in [each for each in [*COMMANDS, *_HIDDEN] if each[0] == asked] or COMMANDS:
        app.command(name, **{"cls": usage.Command, **settings})(function)
    return app


def invoke(argv: Sequence[str], program: str = "hunter") -> int:
    """Run one command line, and return its exit code."""
    argv = usage.spell_out_help(argv)
    out = Output(program, as_json=usage.wants_json(argv))
    try:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, stop_signals())
        root = typer.main.get_command(build(argv[0]))
        code = root.main(argv, "hunter", standalone_mode=False, obj=out)
    except HunterError as error:
        return out.finish(error.exit_code, str(error))
    except typer.TyperException as error:
        names = [name for name, *_ in COMMANDS]
        return out.finish(ExitCode.USAGE, usage.explain(error.format_message(), argv, names, program))
    except Interrupted as interruption:
        return out.finish(interruption.exit_code, "Interrupted.")
    except typer.Abort:
        return out.finish(ExitCode.CANCELLED, "Nothing was done.")
    except Exception as error:
        for line in traceback.format_exc().splitlines():
            out.notes.line(line)
        advice = "`hunter list` shows your machines, and `hunter cleanup` finishes anything left over."
        message = f"The hunter itself failed: {error!r}. Please report this. {advice}"
        return out.finish(ExitCode.FAILED, message)
    return out.finish(code or ExitCode.DONE)
