"""Bolt's listeners. Each acks and hands over to a task, so that no journal or cloud can make an ack late."""

import asyncio
import logging
import re
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

import structlog
from slack_bolt.async_app import AsyncAck, AsyncApp
from slack_bolt.authorization import AuthorizeResult
from slack_sdk.web.async_client import AsyncWebClient

from bot.delivery.api import SlackApi, SlackError
from bot.delivery.card import Cards
from bot.delivery.homes import Homes
from bot.listeners import commands, form, hunts
from bot.listeners.interaction import Interaction
from bot.views.blocks import say, say_plainly
from bot.views.form import FORM, checking
from hunter.errors import HunterError
from hunter.model import Actor, Origin
from hunter.service import Service
from hunter.support.logs import redact
from hunter.support.tasks import Tasks

Json = dict[str, Any]
log = structlog.get_logger()

_VERDICT_S = 1.5  # of the 3 s that Slack gives an ack; only the ack can mark a form's fields


class Listeners:
    def __init__(self, service: Service, api: SlackApi, cards: Cards, tasks: Tasks) -> None:
        self._service = service
        self._api = api
        self._cards = cards
        self._tasks = tasks
        self._homes = Homes(service, api, tasks)
        self._turns: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()  # by message

    def app(self, client: AsyncWebClient, signing_secret: str | None) -> AsyncApp:
        """Bolt only routes, and over HTTP checks signatures. Socket Mode has none.

        `client` has no token: given one, Bolt would stop to test it during the first acks.
        """
        logger = logging.getLogger("bolt")
        logger.setLevel(logging.ERROR)  # its warnings quote whole requests
        app = AsyncApp(
            name="gpu-hunter",
            logger=logger,
            client=client,
            authorize=_any_workspace,
            signing_secret=signing_secret or "",
            request_verification_enabled=signing_secret is not None,
            process_before_response=True,  # the listeners return at once, so Bolt need not poll for acks
        )
        # Whatever no listener matches gets no ack, and its sender an error from Slack.
        anything = re.compile(".*")
        app.command(anything)(self._command)
        app.action(anything)(self._click)
        app.view(FORM)(self._submission)
        app.event("app_home_opened")(self._home_opened)
        return app

    async def _command(self, ack: AsyncAck, body: Json) -> None:
        await ack()
        interaction = self._interaction(body["user_id"], body["channel_id"], body)
        self._handle(interaction, lambda: commands.typed(interaction, body.get("text") or ""))

    async def _click(self, ack: AsyncAck, body: Json, action: Json) -> None:
        await ack()
        private = bool(body.get("container", {}).get("is_ephemeral"))
        shared = None if private else body.get("message")
        channel = (body.get("channel") or {}).get("id")
        turn = self._turns.setdefault((channel, shared and shared["ts"]), asyncio.Lock())
        interaction = self._interaction(
            body["user"]["id"], channel, body, shared=shared, turn=turn, in_private=private
        )
        self._handle(interaction, lambda: commands.pressed(interaction, action))

    async def _submission(self, ack: AsyncAck, body: Json, view: Json) -> None:
        interaction = self._interaction(body["user"]["id"], view["private_metadata"] or None, body)
        judging = self._tasks.spawn("form", form.judge(interaction, view))
        await asyncio.wait([judging], timeout=_VERDICT_S)
        if not judging.done():
            await ack(response_action="update", view=checking())
            self._handle(interaction, lambda: form.finish_late(interaction, view, judging))
        elif (verdict := judging.result()).errors:
            await ack(response_action="errors", errors=verdict.errors)
        else:
            await ack()
            self._handle(interaction, lambda: hunts.begin(interaction, verdict.text))

    async def _home_opened(self, event: Json) -> None:
        if event.get("tab") == "home":  # drawing it twice does no harm, so a redelivery needs no guard
            interaction = self._interaction(event["user"], None, event)
            self._handle(interaction, lambda: self._homes.open(event["user"]))

    def _interaction(self, user: str, channel: str | None, body: Json, **click: Any) -> Interaction:
        return Interaction(
            *(self._service, self._api, self._cards, self._homes),
            actor=Actor(user, Origin.SLACK, restricted=True),
            channel=channel,
            response_url=body.get("response_url"),
            trigger_id=body.get("trigger_id"),
            **click,
        )

    def _handle(self, interaction: Interaction, work: Callable[[], Awaitable[None]]) -> None:
        self._tasks.spawn(f"interaction {interaction.actor.name}", _guarded(interaction, work))


async def _any_workspace(enterprise_id: str | None, team_id: str | None) -> AuthorizeResult:
    """The app has a single workspace. People are authorised by their own IDs, outsiders included."""
    return AuthorizeResult(enterprise_id=enterprise_id, team_id=team_id)


async def _guarded(interaction: Interaction, work: Callable[[], Awaitable[None]]) -> None:
    """Admit the person, do the work, and tell them privately if it fails."""
    try:
        interaction.service.rules.admit(interaction.actor)
        await work()
        return
    except HunterError as error:
        answer = say_plainly(redact(str(error)))
    except SlackError as error:
        log.warning("interaction.unanswered", user=interaction.actor.name, error=error.code)
        answer = say_plainly(f"Slack did not take my answer ({error.code}). Please try again.")
    except Exception:
        incident = secrets.token_hex(4)
        log.exception("interaction.crashed", user=interaction.actor.name, incident=incident)
        answer = say(f"Something went wrong on my side. An admin can find `{incident}` in my log.")
    with suppress(SlackError, HunterError):
        await interaction.reply(answer)
