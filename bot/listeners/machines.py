"""A machine's life: list, stop, start, move, keep and delete. Stop and delete ask first."""

import asyncio
from contextlib import suppress

from bot.listeners.hunts import point_to_card
from bot.listeners.interaction import Interaction, is_all, machine_name
from bot.views import machines as view
from bot.views import use
from bot.views.blocks import Pages, Press, context, handle, say, say_plainly
from bot.views.help import OS_LOGIN
from bot.views.text import code, lines, when
from hunter.errors import HunterError, UsageError
from hunter.model import Resource
from hunter.service.deleting import Selection
from hunter.support.logs import redact
from hunter.support.units import find_duration, format_duration, parse_duration
from hunter.watch.idle.wording import after_stop
from hunter.watch.reports.wording import fate

_JOURNALLED_S = 0.5  # by then the journal, from which notes and rows are drawn, has the stop
_CLOCKS_DIFFER_S = 5  # Slack's and ours


async def listing(interaction: Interaction, text: str) -> Pages:
    name = interaction.actor.name
    owner = None if is_all(text, f"{interaction.command} list") else name
    found = await interaction.service.machines.list(owner)
    under_way = await interaction.service.hunts.recent(owner, limit=0)
    boots = await interaction.service.idle.readiness(found.machines)
    now = interaction.service.clock.now()
    return view.listing(
        found.billing, boots, under_way, found.problems, name, now, admin=interaction.is_admin
    )


async def ask_to_stop(interaction: Interaction, text: str) -> None:
    machine = await _named(interaction, text, "stop")
    interaction.service.machines.require_stoppable(machine)
    await interaction.reply(view.question("Stop", Press.STOP, machine, view.stop_warning(machine)))


async def press_stop(interaction: Interaction, value: str) -> None:
    machine = await interaction.machine(value, "stop")
    interaction.service.machines.require_stoppable(machine)

    async def say_so() -> None:
        await asyncio.sleep(_JOURNALLED_S)
        await _acknowledge(interaction, machine, "Stopping")

    stopped, _ = await asyncio.gather(  # side by side, so that a slow Slack delays no stop
        interaction.service.machines.stop(machine.name, interaction.actor),
        say_so(),
        return_exceptions=True,
    )
    if isinstance(stopped, HunterError):  # in place of "Stopping", with Stop again if it still runs
        machine = await interaction.resource(value)
        again = [] if machine.gone_at else [view.buttons(machine)]
        await interaction.replace(say_plainly(f"⚠️ {redact(str(stopped))}", *again))
    elif isinstance(stopped, BaseException):
        raise stopped
    else:
        text = f"{code(stopped.name)} is stopped. {after_stop(stopped)}"
        await interaction.replace(say(text, view.buttons(stopped)))


async def start(interaction: Interaction, text: str) -> None:
    await _start(interaction, await _named(interaction, text, "start"))


async def press_start(interaction: Interaction, value: str) -> None:
    await _start(interaction, await interaction.machine(value, "start"))


async def _start(interaction: Interaction, machine: Resource) -> None:
    hunt = await interaction.service.machines.start(
        machine.name, interaction.actor, reply_to=interaction.reply_to, resumable=True
    )
    if interaction.in_private:
        await interaction.replace(say(f"Hunt {hunt.id} is starting {code(machine.name)}."))
    await point_to_card(interaction, hunt)


async def move(interaction: Interaction, text: str) -> None:
    name, _, places = text.partition(" ")
    await _move(interaction, await _named(interaction, name, "move"), places.split())


async def press_move(interaction: Interaction, value: str) -> None:
    hunt = await interaction.hunt(value)
    machine = await interaction.service.machines.by_id(hunt.starts or 0)
    if machine is None or hunt.state.ended:
        raise UsageError(f"Hunt {hunt.id} is over. Write {interaction.command} move NAME.")
    await _move(interaction, machine, [])


async def _move(interaction: Interaction, machine: Resource, places: list[str]) -> None:
    hunt = await interaction.service.machines.move(
        machine.name, interaction.actor, places, reply_to=interaction.reply_to, resumable=True
    )
    await point_to_card(interaction, hunt)


async def keep(interaction: Interaction, text: str) -> None:
    name, _, duration = text.partition(" ")
    duration = duration.lower().removeprefix("for=").removeprefix("for ")
    if not find_duration(duration):
        most = format_duration(interaction.service.config.caps.max_keep)
        raise UsageError(
            f"Name a machine and a time of up to {most}, as in {interaction.command} keep NAME {most}."
        )
    machine = await _named(interaction, name, "keep")
    kept = await interaction.service.machines.keep(machine.name, parse_duration(duration), interaction.actor)
    await _kept(interaction, kept)


async def press_keep(interaction: Interaction, value: str) -> None:
    machine = await interaction.machine(value, "keep")
    for_s, machines = view.keep_s(interaction.service.config), interaction.service.machines
    await _kept(interaction, await machines.keep(machine.name, for_s, interaction.actor, may_shorten=False))


async def ssh(interaction: Interaction, text: str) -> None:
    await _show_ssh(interaction, (await _named(interaction, text, "ssh")).name)


async def press_ssh(interaction: Interaction, value: str) -> None:
    await _show_ssh(interaction, (await interaction.machine(value, "log in to")).name)


async def _show_ssh(interaction: Interaction, name: str) -> None:
    machine = await interaction.service.machines.get(name, check=True)  # a restart changes the address
    advice = [context(OS_LOGIN)] if machine.ssh[:3] == ("gcloud", "compute", "ssh") else []
    await interaction.reply(say(view.ssh_line(machine) or f"{code(name)} is {machine.status}.", *advice))


async def _named(interaction: Interaction, text: str, verb: str) -> Resource:
    machines, name = interaction.service.machines, machine_name(text, f"{interaction.command} {verb}")
    machine = await machines.get(await machines.full_name(name, interaction.actor))
    interaction.require_owner(machine, "log in to" if verb == "ssh" else verb)
    return machine


async def _kept(interaction: Interaction, machine: Resource) -> None:
    until, ends = machine.quiet_until or 0, machine.expires_at
    warning = f"It {fate(machine)} {when(ends)} all the same: keep cannot extend `for`." if ends else None
    text = f"No reminders about {code(machine.name)} until {when(until)}."
    await interaction.replace(say(lines(text, warning)))


async def ask(interaction: Interaction, text: str) -> None:
    name = machine_name(text, f"{interaction.command} delete")
    selection = await interaction.service.deleting.named([name], interaction.actor)
    if selection.resources:
        machine = selection.resources[0]
        await interaction.reply(view.question("Delete", Press.DELETE, machine, view.delete_warning(machine)))
    else:
        [stray] = selection.strays
        token = await interaction.ask(name=name, cloud_id=stray.cloud_id)
        await interaction.reply(view.stray_question(stray, token))


async def press_delete(interaction: Interaction, value: str) -> None:
    machine, deleting = await interaction.machine(value, "delete"), interaction.service.deleting
    if not (to_delete := await deleting.delete(Selection((machine,)), interaction.actor)):
        raise UsageError(f"{machine.name} has just been adopted, so it was spared.")
    await _acknowledge(interaction, machine, "Deleting")
    await deleting.confirm(to_delete)
    await interaction.replace(say(f"{code(machine.name)} is deleted."))


async def press_delete_stray(interaction: Interaction, token: str) -> None:
    shown, deleting = await interaction.recall(token), interaction.service.deleting
    selection = await deleting.named([shown["name"]], interaction.actor)
    if [stray.cloud_id for stray in selection.strays] != [shown["cloud_id"]]:
        raise UsageError(f"{shown['name']} is no longer the stray that you were shown. Nothing was changed.")
    to_delete = await deleting.delete(selection, interaction.actor)
    await interaction.replace(say(f"Deleting {code(shown['name'])}…"))
    await deleting.confirm(to_delete)
    await interaction.replace(say(f"{code(shown['name'])} is deleted."))


async def preview(interaction: Interaction, text: str) -> None:
    service, name = interaction.service, interaction.actor.name
    if everyone := is_all(text, f"{interaction.command} cleanup"):
        service.rules.require_admin(interaction.actor, "clean up the whole team's machines")
    found = await service.idle.preview(None if everyone else name)
    strays = (await service.upkeep.find_others()).untracked if interaction.is_admin else []
    shown = [handle(each.machine) for each in found.idle[: use.CLEANED_AT_ONCE]]
    token = await interaction.ask(machines=shown) if shown else ""
    await interaction.reply(use.cleanup(found, strays, name, token, interaction.command))


async def press_clean_up(interaction: Interaction, token: str) -> None:
    service, shown = interaction.service, (await interaction.recall(token))["machines"]
    machine_ids = [(await interaction.resource(value)).id for value in shown]
    result = await service.idle.delete(machine_ids, interaction.actor)
    await interaction.replace(use.cleaned(result, "Deleting"))
    if result.doomed:
        await service.deleting.confirm(result.doomed)
        await interaction.replace(use.cleaned(result, "Deleted"))


async def _acknowledge(interaction: Interaction, machine: Resource, doing: str) -> None:
    """Show that a slow thing has begun."""
    if interaction.shared is None:
        await interaction.replace(say(f"{doing} {code(machine.name)}…"))
    else:
        await update_notes(interaction)


async def update_notes(interaction: Interaction) -> None:
    """Write who pressed what into the reminder or outcome that they pressed it in.

    A click carries the message as that person saw it, which may lack a note that is on its way. So every note
    is made afresh from the journal, and one message is rewritten by one click at a time.
    """
    if (message := interaction.shared) is None:
        return
    service, blocks = interaction.service, message.get("blocks", [])
    async with interaction.turn:
        found, since = [], float(message["ts"]) - _CLOCKS_DIFFER_S
        for value in view.handles(blocks):
            with suppress(UsageError):  # from another journal
                machine = await interaction.resource(value)
                if asked := await service.messages.asked_of(machine, since):
                    under_way = await service.hunts.recent(machine.owner, limit=0)
                    found.append((view.as_asked(machine, under_way), asked))
        if found:
            await interaction.rewrite(view.noted(blocks, found, service.clock.now()))
