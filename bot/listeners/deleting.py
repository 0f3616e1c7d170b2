"""Deleting a machine, a stray, or all that is idle. Each shows what would go, and deletes only that."""

from bot.listeners import words
from bot.listeners.machines import acknowledge
from bot.listeners.visit import Visit, resource_of
from bot.views import machines as view
from bot.views import use
from bot.views.blocks import handle, say
from bot.views.text import code
from hunter.errors import UsageError
from hunter.service import rules
from hunter.service.deleting import Selection


async def ask(visit: Visit, text: str) -> None:
    name = words.machine_name(text, f"{visit.command} delete")
    selection = await visit.service.deleting.named([name], visit.actor)
    if selection.resources:
        await visit.reply(view.delete_question(selection.resources[0]))
    else:
        [stray] = selection.strays
        await visit.reply(view.stray_question(stray, await visit.ask(name=name, cloud_id=stray.cloud_id)))


async def press_delete(visit: Visit, value: str) -> None:
    machine, deleting = await visit.machine(value, "delete"), visit.service.deleting
    if not (doomed := await deleting.delete(Selection((machine,)), visit.actor)):
        raise UsageError(f"{machine.name} has just been adopted, so it was spared.")
    await acknowledge(visit, machine, "delete", "Deleting")
    await deleting.confirm(doomed)
    await visit.replace(say(f"{code(machine.name)} is deleted."))


async def press_delete_stray(visit: Visit, token: str) -> None:
    shown, deleting = await visit.recall(token), visit.service.deleting
    selection = await deleting.named([shown["name"]], visit.actor)
    if [stray.cloud_id for stray in selection.strays] != [shown["cloud_id"]]:
        raise UsageError(f"{shown['name']} is no longer the stray that you were shown. Nothing was changed.")
    doomed = await deleting.delete(selection, visit.actor)
    await visit.replace(say(f"Deleting {code(shown['name'])}…"))
    await deleting.confirm(doomed)
    await visit.replace(say(f"{code(shown['name'])} is deleted."))


async def preview(visit: Visit, text: str) -> None:
    service, name = visit.service, visit.actor.name
    if everyone := words.is_all(text, f"{visit.command} cleanup"):
        rules.require_admin(service.config, visit.actor, "clean up the whole team's machines")
    found = await service.idle.preview(None if everyone else name)
    strays = (await service.upkeep.look_around()).strays if visit.is_admin else []
    shown = [handle(each.machine) for each in found.idle[: use.CLEANED_AT_ONCE]]
    token = await visit.ask(machines=shown) if shown else ""
    await visit.reply(use.cleanup(found, strays, name, token, visit.command))


async def press_clean_up(visit: Visit, token: str) -> None:
    service, shown = visit.service, (await visit.recall(token))["machines"]
    machine_ids = await service.journal.read(lambda tx: [resource_of(tx, value).id for value in shown])
    result = await service.idle.delete(machine_ids, visit.actor)
    await visit.replace(use.cleaned(result, "Deleting"))
    if result.doomed:
        await service.deleting.confirm(result.doomed)
        await visit.replace(use.cleaned(result, "Deleted"))
