"""`python -m bot`."""

import asyncio
import gc
import json
import os
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Annotated

import typer

from bot.demo.page import Page
from bot.demo.slack import serve
from bot.demo.workspace import YOU
from bot.running.tokens import Tokens, manifest
from hunter.clouds.reading import load
from hunter.config import Config
from hunter.config.schema import IdleConfig
from hunter.config.slack import SlackConfig
from hunter.errors import ExitCode, HunterError, UsageError
from hunter.support import logs, streams

_EXAMPLES = ("l4:2 asia-southeast1", "a100 for=4h", "t4 us -- nvidia-smi", "list", "idle", "cost", "help")
_CAPS = {"usd_per_hour_per_person": 150.0}  # room for eight H100s beside the planted machine
app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
ConfigFile = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="The config file.")]


@asynccontextmanager
async def stand_in(config: Config) -> AsyncIterator[tuple[Config, Tokens, str]]:
    """Yields the config and tokens for it, and the page's address. The page takes the configured port."""
    port, examples = config.slack.port or 0, [f"/gpu {example}" for example in _EXAMPLES]
    async with AsyncExitStack() as stack:
        try:
            slack = await stack.enter_async_context(serve(lambda url: Page(url, examples), port))
        except OSError as error:
            raise HunterError(f"Cannot listen on port {port}: {error.strerror}. Change --port.") from None
        # A real workspace's users and channels would shut the page's user out. TPUs need a service account.
        settings = SlackConfig(
            api_url=slack.api_url, allow_vast=True, service_account="default", admins=config.slack.admins
        )
        caps = _CAPS | config.caps.model_dump(include=_CAPS.keys() & config.caps.model_fields_set)
        update = {"slack": settings, "idle": IdleConfig(), "caps": config.caps.model_copy(update=caps)}
        yield config.model_copy(update=update), Tokens(slack.bot_token, slack.app_token), slack.url


@app.callback(invoke_without_command=True)
def run(
    context: typer.Context,
    config_file: ConfigFile = None,
    demo: Annotated[
        bool, typer.Option("--demo", help="Use the simulated cloud. Without tokens, serve a chat page too.")
    ] = False,
    host: Annotated[str | None, typer.Option(envvar="HUNTER_HOST", help="Overrides slack.host.")] = None,
    port: Annotated[
        int | None, typer.Option(envvar="HUNTER_PORT", min=0, max=65535, help="Overrides slack.port.")
    ] = None,
) -> None:
    """Run the Slack bot, with SLACK_BOT_TOKEN and either SLACK_APP_TOKEN or SLACK_SIGNING_SECRET."""
    context.obj = config_file
    if context.invoked_subcommand:
        return
    config = load(config_file, demo=demo)
    given = {name: value for name, value in (("host", host), ("port", port)) if value is not None}
    logs.configure(**({"simulated": True} if config.demo else {}))
    streams.start()
    try:
        asyncio.run(_serve(config.model_copy(update={"slack": config.slack.model_copy(update=given)})))
    finally:
        streams.drain(1)


@app.command("manifest")
def print_manifest(
    context: typer.Context,
    config_file: ConfigFile = None,
    url: Annotated[str | None, typer.Option(help="For HTTP mode: https://HOST/slack/events.")] = None,
) -> None:
    """Print the manifest from which to create the Slack app."""
    if url and not url.startswith("https://"):
        raise UsageError("Slack calls https:// addresses only. Write https://HOST/slack/events.")
    print(json.dumps(manifest(load(config_file or context.obj).slack.command, url), indent=2))


def main() -> None:
    try:
        app(prog_name="python -m bot")
    except HunterError as error:
        print(f"error: {logs.redact(str(error))}", file=sys.stderr)
        sys.exit(error.exit_code)
    except asyncio.CancelledError:
        sys.exit(ExitCode.CANCELLED)


async def _serve(config: Config) -> None:
    stop = _on_signal()
    # Slow to import, and --help and `manifest` need none of them.
    from bot.delivery.writer import Pace
    from bot.running.bot import Bot
    from hunter.wiring import Hunter

    for name in ("SLACK_CLIENT_ID", "SLACK_CLIENT_SECRET"):  # with these, Bolt would switch to OAuth
        os.environ.pop(name, None)
    async with AsyncExitStack() as stack:
        page = None
        if (secrets := Tokens.from_environment()) is None:
            if not config.demo:
                raise UsageError(
                    "Set SLACK_BOT_TOKEN and SLACK_APP_TOKEN, as docs/slack.md describes. "
                    "To try the bot without Slack, add --demo."
                )
            config, secrets, page = await stack.enter_async_context(stand_in(config))
        hunter = await stack.enter_async_context(Hunter.open(config, wind_down=False))
        await hunter.warm_up()  # before any ack can be kept waiting
        gc.freeze()  # or each full collection would walk the SDK's hundreds of thousands of objects
        if page:
            await hunter.plant_idle_machine(YOU)
            print(
                f"Open {page} to try the bot, as the member {YOU}. Slack and the cloud are simulated. "
                "Ctrl-C ends it.",
                flush=True,
            )
        await Bot(hunter, secrets, Pace()).run(stop)


def _on_signal() -> asyncio.Event:
    """The first signal asks for an orderly stop; a second does not wait for it."""
    stop, task = asyncio.Event(), asyncio.current_task()
    assert task is not None
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(
            number, lambda: task.cancel() if stop.is_set() else stop.set()
        )
    return stop
