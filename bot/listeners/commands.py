"""Which function answers which command and which button."""

from collections.abc import Awaitable, Callable

from bot.listeners import deleting, form, hunts, machines, reports
from bot.listeners.visit import Visit
from bot.views import help as help_view
from bot.views.blocks import Press, say
from bot.views.paging import Listing
from hunter import catalog
from hunter.catalog.wording import nearest, quote
from hunter.errors import UsageError
from hunter.request import normalize_slack
from hunter.service import keys

Handler = Callable[[Visit, str], Awaitable[None]]


async def typed(visit: Visit, raw: str) -> None:
    keys.refuse_private(raw)  # before any error can quote it
    text = normalize_slack(raw)
    verb, rest = [*text.split(maxsplit=1), "", ""][:2]
    verb = verb.lower().removeprefix("--")
    if verb in _QUERIES:
        await _show_page(visit, verb, rest)
    elif verb in _COMMANDS:
        await _COMMANDS[verb](visit, rest)
    elif (meant := _misspelt(verb)) is not None:
        raise UsageError(f"I do not know {quote(verb)}. Did you mean {visit.command} {meant}?")
    else:
        await hunts.begin(visit, text)


async def pressed(visit: Visit, action_id: str, value: str) -> None:
    if action_id not in _BUTTONS:
        raise UsageError("That button no longer does anything.")
    await _BUTTONS[action_id](visit, value)


def _misspelt(verb: str) -> str | None:
    if not verb.isalpha() or verb == catalog.ANY or catalog.find_gpu(verb) or verb in ("spot", "tpu"):
        return None
    return nearest(verb, [*_QUERIES, *_COMMANDS])


async def _show_page(visit: Visit, verb: str, text: str) -> None:
    listing = await _QUERIES[verb](visit, text)
    token = await visit.ask(verb=verb, text=text) if len(listing.pages) > 1 else ""
    await visit.reply(listing.page(0, token))


async def _turn_page(visit: Visit, value: str) -> None:
    token, _, number = value.partition("-")
    asked = await visit.recall(token)
    listing = await _QUERIES[asked["verb"]](visit, asked["text"])
    await visit.replace(listing.page(int(number), token))


async def _help(visit: Visit, text: str) -> None:
    await visit.reply(help_view.options() if text.lower() == "options" else help_view.overview(visit.command))


async def _key(visit: Visit, text: str) -> None:
    journal, actor = visit.service.journal, visit.actor
    if text.lower() == "clear":
        await journal.write(keys.clear, actor)
    elif text.lower() not in ("", "list"):
        await journal.write(keys.add, actor, text)
    await visit.reply(help_view.keys(await journal.read(keys.fingerprints, actor), visit.command))


async def _dismiss(visit: Visit, _: str) -> None:
    await visit.replace(say("Nothing was changed."))


async def _refresh(visit: Visit, _: str) -> None:
    await visit.service.machines.list(visit.actor.name)
    await visit.show_home()


# Queries change nothing, so turning a page simply asks again.
_QUERIES: dict[str, Callable[[Visit, str], Awaitable[Listing]]] = {
    "plan": hunts.plan,
    "status": hunts.status,
    "why": hunts.why,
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
    "keep": machines.keep,
    "delete": deleting.ask,
    "cleanup": deleting.preview,
    "key": _key,
}
_BUTTONS: dict[str, Handler] = {
    Press.CANCEL: hunts.press_cancel,
    Press.HUNT_AGAIN: hunts.begin_again,
    Press.KEEP: machines.press_keep,
    Press.STOP: machines.press_stop,
    Press.START: machines.press_start,
    Press.DELETE: deleting.press_delete,
    Press.DELETE_STRAY: deleting.press_delete_stray,
    Press.CLEAN_UP: deleting.press_clean_up,
    Press.SSH: machines.press_ssh,
    Press.DISMISS: _dismiss,
    Press.PREVIOUS: _turn_page,
    Press.NEXT: _turn_page,
    Press.FORM: form.open_form,
    Press.REFRESH: _refresh,
}
