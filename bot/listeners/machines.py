"""A machine's life: list, stop, start and keep. Stop asks first."""

import asyncio
from dataclasses import replace

from bot.listeners import words
from bot.listeners.hunts import point_to_card
from bot.listeners.visit import Visit
from bot.views import machines as view
from bot.views.blocks import say
from bot.views.paging import Listing
from bot.views.text import code, lines, when, who
from hunter.errors import UsageError
from hunter.model import Resource, Status
from hunter.units import parse_duration


async def listing(visit: Visit, text: str) -> Listing:
    name = visit.actor.name
    found = await visit.service.machines.list(None if words.is_all(text, f"{visit.command} list") else name)
    boots = await visit.service.idle.readiness(found.machines)
    return view.listing(found.machines, boots, found.problems, name, admin=visit.is_admin)


async def ask_to_stop(visit: Visit, text: str) -> None:
    await visit.reply(view.stop_question(await _named(visit, text, "stop")))


async def press_stop(visit: Visit, value: str) -> None:
    machine = await visit.machine(value, "stop")
    stopped, _ = await asyncio.gather(  # side by side, so that a slow Slack delays no stop
        visit.service.machines.stop(machine.name, visit.actor),
        acknowledge(visit, replace(machine, status=Status.STOPPING), "stop", "Stopping"),
        return_exceptions=True,
    )
    if isinstance(stopped, BaseException):
        raise stopped
    await visit.replace(say(f"{code(stopped.name)} is stopped. Its disk stays.", view.buttons(stopped)))


async def start(visit: Visit, text: str) -> None:
    machine = await _named(visit, text, "start")
    hunt = await visit.service.machines.start(machine.name, visit.actor, reply_to=visit.reply_to)
    await point_to_card(visit, hunt)


async def press_start(visit: Visit, value: str) -> None:
    machine = await visit.machine(value, "start")
    hunt = await visit.service.machines.start(machine.name, visit.actor, reply_to=visit.reply_to)
    await _note(visit, replace(machine, status=Status.STARTING), "start")
    await point_to_card(visit, hunt)


async def keep(visit: Visit, text: str) -> None:
    name, _, duration = text.partition(" ")
    if not duration:
        raise UsageError(f"Name a machine and a time, as in {visit.command} keep NAME 2d.")
    for_s = parse_duration(duration.lower().removeprefix("for").lstrip(" ="))
    await _keep(visit, await _named(visit, name, "keep"), for_s)


async def press_keep(visit: Visit, value: str) -> None:
    machine = await visit.machine(value, "keep")
    await _keep(visit, machine, view.keep_s(visit.service.config))
    await _note(visit, machine, "keep")


async def press_ssh(visit: Visit, value: str) -> None:
    name = (await visit.machine(value, "log in to")).name
    machine = await visit.service.machines.get(name, check=True)  # a restart changes the address
    await visit.reply(say(view.ssh_line(machine) or f"{code(name)} is {machine.status}."))


async def _named(visit: Visit, text: str, verb: str) -> Resource:
    machine = await visit.service.machines.get(words.machine_name(text, f"{visit.command} {verb}"))
    visit.require_owner(machine, verb)
    return machine


async def _keep(visit: Visit, machine: Resource, for_s: float) -> None:
    machine = await visit.service.machines.keep(machine.name, for_s, visit.actor)
    until, ends = machine.quiet_until or 0, machine.expires_at
    warning = f"The cloud still ends it {when(ends)}: keep cannot extend `for`." if ends else None
    await visit.reply(say(lines(f"No reminders about {code(machine.name)} until {when(until)}.", warning)))


async def acknowledge(visit: Visit, machine: Resource, verb: str, doing: str) -> None:
    """Show that a slow thing has begun."""
    if not await _note(visit, machine, verb):
        await visit.replace(say(f"{doing} {code(machine.name)}…"))


async def _note(visit: Visit, machine: Resource, verb: str) -> bool:
    """In a message that stays, record who pressed what. False if the click came from no such message."""
    if visit.shared is None:
        return False
    note = f"{who(visit.actor.name)} asked to {verb} it {when(visit.service.clock.now())}."
    await visit.rewrite(view.noted(visit.shared.get("blocks", []), machine, note, gone=verb == "delete"))
    return True
