"""Which function answers which command and which button."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

from bot.listeners import form, hunts, machines, reports
from bot.listeners.interaction import Interaction
from bot.views import help as help_view
from bot.views.blocks import Message, Pages, Press, listed_in, say, say_plainly
from hunter import catalog
from hunter.errors import HunterError, UsageError
from hunter.request import guesses
from hunter.request.draft import takes_value
from hunter.request.targets import PLAN_WORDS
from hunter.request.text import split_command
from hunter.service.ssh_keys import refuse_private
from hunter.support.logs import redact
from hunter.support.text import meant_command, quote, synonyms

Handler = Callable[[Interaction, str], Awaitable[None]]


async def typed(interaction: Interaction, raw: str) -> None:
    refuse_private(raw)  # before any error can quote it
    text, command = split_command(raw)
    verb, rest = _verb_and_rest(text)
    verb = verb.lower().removeprefix("--")
    verb = _SYNONYMS.get(verb, verb)
    if verb == "run" or verb not in _VERBS:
        words = (rest if verb == "run" else text).split()
        if len(request := _without_plan_words(words)) < len(words):
            verb, rest = "plan", " ".join(request)
    if command and verb == "plan":
        plan = await hunts.plan(interaction, rest, command)
        await interaction.reply(plan.page(0, await interaction.ask(verb=verb, text=rest), text))
    elif command and verb != "key":  # a key's comment may say anything
        if verb in _VERBS and verb != "run":
            raise UsageError(
                f"Only a request can have a command, as in {interaction.command} l4 -- ./train.sh."
            )
        await hunts.begin(interaction, rest if verb == "run" else text, command=command)
    elif verb in _QUERIES:
        await interaction.reply(await _page(interaction, f"{verb} {rest}"))
    elif verb in _COMMANDS:
        await _COMMANDS[verb](interaction, rest)
    else:
        _refuse_unknown(interaction, verb, text)
        await hunts.begin(interaction, text)


async def pressed(interaction: Interaction, action: Mapping[str, Any]) -> None:
    if action["action_id"] not in _BUTTONS:
        raise UsageError("That button no longer does anything.")
    if interaction.in_private and (place := listed_in(action.get("block_id", ""))):
        interaction = replace(interaction, listing=partial(_page, interaction, place[1], place[0]))
    try:
        await _BUTTONS[action["action_id"]](interaction, action.get("value", ""))
    except HunterError as error:
        answer = interaction.replace if interaction.listing else interaction.reply  # the row may be stale
        await answer(say_plainly(redact(str(error))))
    await machines.update_notes(interaction)


def _verb_and_rest(text: str) -> tuple[str, str]:
    verb, rest, *_ = *text.split(maxsplit=1), "", ""
    return verb, rest


def _without_plan_words(words: list[str]) -> list[str]:
    return [
        word
        for before, word in pairwise(["", *words])
        if word.lower().lstrip("-") not in PLAN_WORDS or takes_value(before)
    ]


def _refuse_unknown(interaction: Interaction, word: str, text: str) -> None:
    """Text that starts with a plain word and does not parse was probably meant as a command."""
    if word in _CLI_ONLY:
        raise UsageError(
            f"{word} is for the command line. {interaction.command} help lists the commands here."
        )
    if not word.isalpha() or word in (catalog.ANY, "spot", "tpu") or catalog.find_place(word):
        return
    try:
        interaction.service.hunts.parse(text, interaction.actor)
    except UsageError as error:
        command, meant = interaction.command, meant_command(word, _VERBS)
        unknown = f"I do not know {quote(word)}."
        if meant:
            raise UsageError(f"{unknown} Did you mean {command} {meant}?") from None
        if (error.typed or "").lower() == word and not guesses.corrected(text, error):
            advice = f"{command} help lists the commands, and {command} gpus the accelerators."
            raise UsageError(f"{unknown} {advice}") from None


async def _page(interaction: Interaction, query: str, number: int = 0, token: str = "") -> Message:
    verb, text = _verb_and_rest(query)
    listing = await _QUERIES[verb](interaction, text)
    if len(listing.pages) > 1 and not token:
        token = await interaction.ask(verb=verb, text=text)
    return listing.page(number, token, query.strip())


async def _turn_page(interaction: Interaction, value: str) -> None:
    token, _, number = value.partition("-")
    asked = await interaction.recall(token)
    page = await _page(interaction, f"{asked['verb']} {asked['text']}", int(number), token)
    await interaction.replace(page)


async def _help(interaction: Interaction, text: str) -> None:
    page = help_view.options() if text.lower() == "options" else help_view.overview(interaction.command)
    await interaction.reply(page)


async def _key(interaction: Interaction, text: str) -> None:
    keys, actor = interaction.service.ssh_keys, interaction.actor
    word, rest = _verb_and_rest(text)
    if text.lower() == "clear":
        await keys.clear(actor)
    elif _SYNONYMS.get(word.lower(), word.lower()) == "delete":
        raise UsageError(f"{interaction.command} key clear removes all your keys. Then add those to keep.")
    elif text.lower() not in ("", "list"):
        await keys.add(actor, rest if word.lower() in ("add", "set") else text)
    await interaction.reply(help_view.keys(await keys.fingerprints(actor), interaction.command))


async def _dismiss(interaction: Interaction, _: str) -> None:
    await interaction.replace(say("Nothing was changed."))


async def _refresh(interaction: Interaction, _: str) -> None:
    await interaction.homes.open(interaction.actor.name)


# Queries change nothing, so turning a page simply asks again.
_QUERIES: dict[str, Callable[[Interaction, str], Awaitable[Pages]]] = {
    "plan": hunts.plan,
    "status": hunts.status,
    "why": hunts.why,
    "logs": hunts.logs,
    "list": machines.listing,
    "idle": reports.idle,
    "cost": reports.cost,
    "quota": reports.quota,
    "stats": reports.stats,
    "gpus": reports.gpus,
}
_COMMANDS: dict[str, Handler] = {
    "": form.open_form,
    "help": _help,
    "run": hunts.begin,
    "cancel": hunts.cancel,
    "stop": machines.ask_to_stop,
    "start": machines.start,
    "move": machines.move,
    "keep": machines.keep,
    "ssh": machines.ssh,
    "delete": machines.ask,
    "cleanup": machines.preview,
    "key": _key,
}
_CLI_ONLY = ("adopt", "attach", "audit", "doctor", "exec", "import", "init", "offers", "ssh-config", "wait")
_VERBS = [*_QUERIES, *filter(None, _COMMANDS)]
_SYNONYMS = synonyms(_VERBS)
_BUTTONS: dict[str, Handler] = {
    Press.CANCEL: hunts.press_cancel,
    Press.HUNT_AGAIN: hunts.begin_again,
    Press.KEEP: machines.press_keep,
    Press.STOP: machines.press_stop,
    Press.START: machines.press_start,
    Press.MOVE: machines.press_move,
    Press.DELETE: machines.press_delete,
    Press.DELETE_STRAY: machines.press_delete_stray,
    Press.CLEAN_UP: machines.press_clean_up,
    Press.SSH: machines.press_ssh,
    Press.DISMISS: _dismiss,
    Press.PREVIOUS: _turn_page,
    Press.NEXT: _turn_page,
    Press.FORM: form.open_form,
    Press.REFRESH: _refresh,
}
