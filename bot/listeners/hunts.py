"""Starting, watching and cancelling hunts."""

import asyncio
from dataclasses import replace

from bot.listeners.interaction import Interaction, is_all, read_hunt_id
from bot.views import commands
from bot.views import hunts as view
from bot.views.blocks import Pages, say
from bot.views.text import code, lines
from hunter.errors import RepeatedRequestError
from hunter.model import Hunt, HuntState
from hunter.request import describe
from hunter.support.units import plural, some_of
from hunter.watch.reports.wording import hourly_cost

_CARD_WAIT_S = 10.0
_ATTEMPTS_SHOWN = 300


async def begin(
    interaction: Interaction, text: str, confirmation: str | None = None, *, command: str | None = None
) -> None:
    hunts = interaction.service.hunts
    try:
        async with hunts.trying_guesses(text, interaction.actor):
            request = replace(hunts.parse(text, interaction.actor), command=command)
            [hunt], found = await asyncio.gather(  # side by side, so that they share one plan
                hunts.begin(
                    [request],
                    interaction.actor,
                    reply_to=interaction.reply_to,
                    resumable=True,
                    confirmation=confirmation,
                ),
                hunts.survey(request, interaction.actor),
            )
    except RepeatedRequestError as error:
        token = await interaction.ask(text=text, command=command)
        await interaction.reply(view.repeat_question(describe(request), error.hunt_id, token))
        return
    if confirmation:
        await interaction.replace(say(f"Started hunt {hunt.id} as well."))
    await point_to_card(interaction, hunt, view.left_out(found))


async def begin_again(interaction: Interaction, token: str) -> None:
    asked = await interaction.recall(token)
    await begin(interaction, asked["text"], token, command=asked.get("command"))


async def point_to_card(interaction: Interaction, hunt: Hunt, note: str | None = None) -> None:
    """The card is the answer. Say more only with a `note`, or if it is late or not where they are looking."""
    placed = await interaction.cards.placed(hunt.id, _CARD_WAIT_S)
    where = ""
    if placed == "late":
        where = f" `{interaction.command} status` shows it until Slack takes its card."
    elif placed == "in a DM":
        where = " I cannot post here, so it is in a DM. In a channel, `/invite` me."
    elif interaction.channel is None:
        where = " Its card is in the Messages tab."
    if where or note:
        await interaction.reply(say(lines(f"Hunt {hunt.id} has started: {code(hunt.text)}.{where}", note)))


async def plan(interaction: Interaction, text: str, command: str | None = None) -> Pages:
    hunts = interaction.service.hunts
    async with hunts.trying_guesses(text, interaction.actor):
        request = replace(hunts.parse(text, interaction.actor), command=command)
        found = await hunts.plan(request, interaction.actor, reply_to=interaction.reply_to)
    return view.plan(request, found, hunts.worst_case_usd(found))


async def status(interaction: Interaction, text: str) -> Pages:
    hunts, name = interaction.service.hunts, interaction.actor.name
    usage, now = f"{interaction.command} status", interaction.service.clock.now()
    if text[-1:].isdecimal():
        [snapshot] = await hunts.get([read_hunt_id(text, usage)])
        return view.one(snapshot, now, name, admin=interaction.is_admin)
    snapshots = await hunts.recent(None if is_all(text, usage) else name, 5)
    return view.status(snapshots, now, name, admin=interaction.is_admin)


async def why(interaction: Interaction, text: str) -> Pages:
    hunts, hunt_id = interaction.service.hunts, read_hunt_id(text, f"{interaction.command} why")
    [snapshot] = await hunts.get([hunt_id])
    return view.why(snapshot, await hunts.attempts(hunt_id, _ATTEMPTS_SHOWN), interaction.service.clock.now())


async def logs(interaction: Interaction, text: str) -> Pages:
    hunt_id = read_hunt_id(text, f"{interaction.command} logs")
    return commands.logs(hunt_id, *await interaction.service.commands.logs(hunt_id, interaction.actor))


async def cancel(interaction: Interaction, text: str) -> None:
    await _cancel(interaction, read_hunt_id(text, f"{interaction.command} cancel"))


async def press_cancel(interaction: Interaction, value: str) -> None:
    await _cancel(interaction, (await interaction.hunt(value)).id)


async def _cancel(interaction: Interaction, hunt_id: int) -> None:
    hunt = await interaction.service.hunts.cancel(hunt_id, interaction.actor)
    [snapshot] = await interaction.service.hunts.get([hunt_id])
    if ending := sum(not run.state.ended for run in snapshot.commands):
        text = f"The command of hunt {hunt.id} is being ended on {plural(ending, 'machine')}."
    elif hunt.state is not HuntState.CANCELLED:
        text = f"Hunt {hunt.id} had already ended ({hunt.state.replace('_', ' ')})."
    else:
        text = f"Hunt {hunt.id} is cancelled."
    if left := snapshot.machines:
        names, command = some_of([code(machine.name) for machine in left], 5), interaction.command
        text += f" It leaves {plural(len(left), 'machine')}, {hourly_cost(left)}: {names}."
        text += f" `{command} delete {left[0].name if len(left) == 1 else 'NAME'}` ends one."
    await interaction.replace(say(text))
