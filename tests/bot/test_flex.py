import asyncio
import re

from tests.bot.office import ZONE
from tests.world import virtual_time

pytestmark = virtual_time


async def test_a_flex_start_hunt_is_queued_and_leaves_the_queue(office, world):
    async with office.bot():
        await office.ann.type(f"/gpu l4 {ZONE} us-central1-b flex for=4h parallel=all")
        card = await office.ann.sees(f"Queued: {ZONE}, us-central1-b")
        await office.ann.click(card, "Cancel")
        await office.ann.sees(f"Left the queue: {ZONE}, us-central1-b")
        await asyncio.sleep(300)
        why = await office.ann.ask("/gpu why 1")
        assert "No attempts" in (await office.ann.ask("/gpu stats")).text
    assert "Left the queue" in why.text and not re.search("late|duplicate", card.text + why.text)
    assert not world.alive()
