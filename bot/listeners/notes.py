"""Who pressed what, written into the reminder or outcome that they pressed it in.

A click carries the message as that person saw it, which may lack a note that is on its way. So every note
is made afresh from the journal, and one message is rewritten by one click at a time.
"""

from contextlib import suppress

from bot.listeners.interaction import Interaction
from bot.views import machines
from bot.views.blocks import say
from bot.views.text import code
from hunter.errors import UsageError
from hunter.model import Resource

_CLOCKS_DIFFER_S = 5  # Slack's and ours


async def acknowledge(interaction: Interaction, machine: Resource, doing: str) -> None:
    """Show that a slow thing has begun."""
    if interaction.shared is None:
        await interaction.replace(say(f"{doing} {code(machine.name)}…"))
    else:
        await update(interaction)


async def update(interaction: Interaction) -> None:
    if (message := interaction.shared) is None:
        return
    service, blocks = interaction.service, message.get("blocks", [])
    async with interaction.turn:
        found, since = [], float(message["ts"]) - _CLOCKS_DIFFER_S
        for value in machines.handles(blocks):
            with suppress(UsageError):  # from another journal
                machine = await interaction.resource(value)
                if asked := await service.messages.asked_of(machine, since):
                    under_way = await service.hunts.recent(machine.owner, limit=0)
                    found.append((machines.as_asked(machine, under_way), asked))
        if found:
            await interaction.rewrite(machines.noted(blocks, found, service.clock.now()))
