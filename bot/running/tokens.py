"""The Slack app: its manifest, with the fewest scopes that work, and its tokens."""

import asyncio
import os
from dataclasses import dataclass, field
from typing import Any, Self

import structlog

from bot.delivery.api import BAD_TOKEN, RefusedError, SlackApi, SlackError, UnavailableError
from hunter.errors import HunterError, UsageError
from hunter.support.tasks import backoff

BOT, APP, SIGNING = "SLACK_BOT_TOKEN", "SLACK_APP_TOKEN", "SLACK_SIGNING_SECRET"
_WHERE = {
    BOT: "Copy the Bot User OAuth Token (xoxb-) from the app's OAuth & Permissions page.",
    APP: "Make an app-level token (xapp-) with connections:write on the app's Basic Information page.",
}
log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Tokens:
    """With `app` the bot uses Socket Mode, and otherwise HTTP."""

    bot: str = field(repr=False)
    app: str = field(default="", repr=False)
    signing_secret: str = field(default="", repr=False)

    @classmethod
    def from_environment(cls) -> Self | None:
        """None if none of them is set."""
        found = {name: os.environ.get(name, "").strip() for name in (BOT, APP, SIGNING)}
        if not any(found.values()):
            return None
        for name, value in found.items():
            if not value.isascii() or not value.isprintable() or " " in value:
                raise UsageError(f"{name} holds a space or an odd character. Copy it again.")
        if not found[BOT]:
            raise UsageError(f"{BOT} is not set. {_WHERE[BOT]}")
        if not found[APP] and not found[SIGNING]:
            raise UsageError(f"Set {APP} for Socket Mode, or {SIGNING} for HTTP. {_WHERE[APP]}")
        return cls(*found.values())


async def verify(variable: str, api: SlackApi) -> None:
    """Return once Slack has accepted the token that `api` holds, however long Slack is out of reach."""
    for pause_s in backoff(1, 60):
        try:
            await api.call("auth.test" if variable == BOT else "apps.connections.open")
            return
        except SlackError as error:
            if isinstance(error, RefusedError) or error.code in BAD_TOKEN:
                raise HunterError(f"Slack refused {variable} ({error.code}). {_WHERE[variable]}") from None
            assert isinstance(error, UnavailableError)
            log.warning("slack.unreachable", checking=variable, error=error.code)
            await asyncio.sleep(error.retry_after_s or pause_s)


def manifest(command: str, request_url: str | None = None) -> dict[str, Any]:
    """For Socket Mode, or with `request_url` for HTTP."""
    url = {"request_url": request_url} if request_url else {}
    slash = {
        "command": command,
        "description": "Hunt for GPUs",
        "usage_hint": "l4:2 asia-southeast1 | list | help",
        "should_escape": True,
    }
    return {
        "display_information": {"name": "GPU Hunter", "description": "Races cloud zones for a GPU."},
        "features": {
            "bot_user": {"display_name": "gpu-hunter", "always_online": True},
            "app_home": {
                "home_tab_enabled": True,
                "messages_tab_enabled": True,
                "messages_tab_read_only_enabled": False,  # or nobody could type a command there
            },
            "slash_commands": [slash | ({"url": request_url} if request_url else {})],
        },
        "oauth_config": {"scopes": {"bot": ["commands", "chat:write"]}},
        "settings": {
            "socket_mode_enabled": not request_url,
            "interactivity": {"is_enabled": True, **url},
            "event_subscriptions": {"bot_events": ["app_home_opened"], **url},
            "org_deploy_enabled": False,
            "token_rotation_enabled": False,
        },
    }
