"""Turning the form into a request, and what is wrong with that into errors beside its fields."""

import asyncio
import shlex
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass

from bot.delivery.api import RefusedError
from bot.listeners import hunts
from bot.listeners.interaction import Interaction
from bot.views import form as view
from bot.views.blocks import Block
from hunter.errors import HunterError, UsageError
from hunter.model import Request
from hunter.request import check_words, normalize_slack
from hunter.service.caps import CapError
from hunter.service.ssh_keys import refuse_private
from hunter.support.logs import redact

_FIELDS = {
    "choices": "each",
    "places": "places",
    "count": "count",
    "tiers": "tier",
    "run_for_s": "for",
    "max_price": "options",
}
_FIRST = "accelerator"
_ACK_LANDS_S = 1.0  # an update that overtook the ack would be overwritten by it


@dataclass(frozen=True, slots=True)
class Verdict:
    text: str  # the request
    errors: dict[str, str]  # by field


async def open_form(interaction: Interaction, _: str = "") -> None:
    interaction.service.rules.admit(interaction.actor, interaction.reply_to)  # before they fill it in
    await interaction.api.call(
        "views.open", trigger_id=interaction.trigger_id, view=view.form(interaction.channel or "")
    )


async def judge(interaction: Interaction, submitted: Block) -> Verdict:
    """Each field is read alone. Those that can be read are then judged together, as the hunt would be."""
    entered = {name: normalize_slack(text) for name, text in view.answers(submitted).items()}
    gpu = entered["accelerator"]
    errors, words = {}, []
    for name, part in _parts(entered).items():
        try:
            refuse_private(part)
            check_words(gpu + part)
            words.append(part)
        except UsageError as error:
            errors[name] = str(error)
    text = gpu + "".join(words)
    try:
        request = interaction.service.hunts.parse(text, interaction.actor)
    except UsageError as error:
        typed_in = "options" if entered["options"] else _FIRST
        errors.setdefault(_FIELDS.get(error.field or "", typed_in), str(error))
    else:
        errors = errors or await _refusal(interaction, request, entered)
    return Verdict(text, {name: view.in_its_words(redact(error)) for name, error in errors.items()})


async def _refusal(interaction: Interaction, request: Request, entered: dict[str, str]) -> dict[str, str]:
    """At the field that would put it right. If none would, at the top, where a phone shows it."""
    try:
        await interaction.service.hunts.require_possible(request, interaction.actor)
    except CapError as error:
        fits = view.entries(error.fits) if error.fits else {}
        if changes := {name: value for name, value in fits.items() if value != entered[name]}:
            return {next(iter(changes)): f"{error.problem} This would fit: {view.to_enter(changes)}."}
        return {_FIELDS.get(error.field or "", _FIRST): str(error)}
    except HunterError as error:
        field = error.field if isinstance(error, UsageError) else None
        return {_FIELDS.get(field or "", _FIRST): str(error)}
    return {}


async def finish_late(interaction: Interaction, submitted: Block, judging: Awaitable[Verdict]) -> None:
    """The verdict missed the ack, so the form gave way to a note. Bring it back if it needs changing."""

    async def show(modal: Block) -> None:
        await interaction.api.answer("views.update", view_id=submitted["id"], view=modal)

    verdict, _ = await asyncio.gather(judging, asyncio.sleep(_ACK_LANDS_S))
    if not verdict.errors:
        await hunts.begin(interaction, verdict.text)
        with suppress(RefusedError):  # they have closed it
            await show(view.checked())
        return
    try:
        await show(view.form(interaction.channel or "", view.answers(submitted), verdict.errors))
    except RefusedError:
        raise UsageError(f"No hunt was started. {' '.join(verdict.errors.values())}") from None


def _parts(entered: dict[str, str]) -> dict[str, str]:
    """What each field adds to the accelerator's name. A default adds nothing, so more options can set it."""
    return {
        "each": "" if entered["each"] == "1" else f":{entered['each']}",
        "places": f" {entered['places']}",
        "count": "" if entered["count"] == "1" else f" --count {shlex.quote(entered['count'])}",
        "for": entered["for"] and f" --for {shlex.quote(entered['for'])}",
        "tier": "" if entered["tier"] == "on-demand" else f" --tier {entered['tier']}",
        "options": f" {entered['options']}",
    }
