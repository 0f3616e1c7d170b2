"""Starting, watching and cancelling hunts."""

from bot.listeners import words
from bot.listeners.visit import Visit
from bot.views import hunts as view
from bot.views.blocks import say
from bot.views.paging import Listing
from bot.views.text import code
from hunter.errors import RepeatedRequestError
from hunter.model import Hunt, HuntState
from hunter.request import describe
from hunter.units import plural

_CARD_WAIT_S = 10.0
_ATTEMPTS_SHOWN = 300


async def begin(visit: Visit, text: str, confirmation: str | None = None) -> None:
    hunts = visit.service.hunts
    request = hunts.parse(text, visit.actor)
    try:
        [hunt] = await hunts.begin([request], visit.actor, reply_to=visit.reply_to, confirmation=confirmation)
    except RepeatedRequestError as error:
        token = await visit.ask(text=text)
        await visit.reply(view.repeat_question(describe(request), error.hunt_id, token))
        return
    if confirmation:
        await visit.replace(say(f"Started hunt {hunt.id} as well."))
    await point_to_card(visit, hunt)


async def begin_again(visit: Visit, token: str) -> None:
    await begin(visit, (await visit.recall(token))["text"], token)


async def point_to_card(visit: Visit, hunt: Hunt) -> None:
    """The card is the answer. Say more only if it is late, or not where they are looking."""
    placed = await visit.cards.placed(hunt.id, _CARD_WAIT_S)
    started = f"Hunt {hunt.id} has started: {code(hunt.text)}."
    if placed == "late":
        await visit.reply(say(f"{started} `{visit.command} status` shows it until Slack takes its card."))
    elif placed == "in a DM":
        await visit.reply(say(f"{started} I cannot post here, so it is in a DM. In a channel, `/invite` me."))
    elif visit.channel is None:
        await visit.reply(say(f"{started} Its card is in the Messages tab."))


async def plan(visit: Visit, text: str) -> Listing:
    hunts = visit.service.hunts
    request = hunts.parse(text, visit.actor)
    found = await hunts.plan(request, visit.actor)
    return view.plan(request, found, hunts.worst_case_usd(found))


async def status(visit: Visit, text: str) -> Listing:
    hunts, name = visit.service.hunts, visit.actor.name
    if text[-1:].isdecimal():
        snapshots = await hunts.get([words.hunt_id(text, f"{visit.command} status")])
    else:
        snapshots = await hunts.recent(None if words.is_all(text, f"{visit.command} status") else name, 5)
    return view.status(snapshots, visit.service.clock.now(), name, admin=visit.is_admin)


async def why(visit: Visit, text: str) -> Listing:
    hunts, hunt_id = visit.service.hunts, words.hunt_id(text, f"{visit.command} why")
    [snapshot] = await hunts.get([hunt_id])
    return view.why(snapshot, await hunts.attempts(hunt_id, _ATTEMPTS_SHOWN), visit.service.clock.now())


async def cancel(visit: Visit, text: str) -> None:
    await _cancel(visit, words.hunt_id(text, f"{visit.command} cancel"))


async def press_cancel(visit: Visit, value: str) -> None:
    await _cancel(visit, (await visit.hunt(value)).id)


async def _cancel(visit: Visit, hunt_id: int) -> None:
    hunt = await visit.service.hunts.cancel(hunt_id, visit.actor)
    if hunt.state is HuntState.CANCELLED:
        kept = f" It leaves {plural(hunt.won, 'machine')}: see `{visit.command} list`." if hunt.won else ""
        await visit.reply(say(f"Hunt {hunt.id} is cancelled.{kept}"))
    else:
        await visit.reply(say(f"Hunt {hunt.id} had already ended ({hunt.state.replace('_', ' ')})."))
