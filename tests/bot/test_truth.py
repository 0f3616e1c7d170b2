"""What the bot shows stays true as things change."""

import asyncio
import re

import pytest

from hunter.clouds.transport import Reply
from tests.bot.office import ZONE
from tests.bot.strict import Fault
from tests.simulated import network
from tests.world import ANN, virtual_time

pytestmark = virtual_time
DAY = 86400


async def test_home_follows_a_hunt_a_stop_and_a_start_and_goes_on_after_a_restart(office, world):
    async def shows(pattern):
        return await office.ann.home(pattern, timeout_s=200)

    async with office.bot():
        await office.ann.open_home()
        await office.ann.click(await shows("None under way"), "Start a hunt")
        await office.ann.submit({"Where": ZONE})
        await shows("Hunting.*2 attempts")
    world.stock([ZONE])
    async with office.bot() as service:
        home = await shows(r"about \$0.85/h.*ready.*None under way")
        await service.machines.stop(office.names()[0], service.me)
        await shows(r"none running.*stopped")
        world.stock([ZONE], 0)
        await office.ann.click(home, "Start")
        assert "Stop" in (await shows("· starting.*Hunting start")).buttons
        world.stock([ZONE])
        await shows(r"about \$0.85/h.*ready.*None under way")
        published = len(office.calls("views.publish"))
        await asyncio.sleep(600)
        assert len(office.calls("views.publish")) == published


async def test_home_warns_for_as_long_as_the_cloud_cannot_be_read(office, world):
    world.stock([ZONE])
    async with office.bot():
        await office.ann.win()
        await office.ann.open_home()
        home = await office.ann.home("Your machines")
        world.network.chaos = lambda kind: network.Fault(kind, "refuse")
        await office.ann.click(home, "Refresh")
        await office.ann.home("Not all could be checked", timeout_s=200)
        world.network.chaos = lambda kind: None
        await office.until(lambda: "Not all" not in home.text)


async def test_cancel_on_a_row_of_status_updates_that_row(office):
    async with office.bot():
        for zone in (ZONE, "us-east4-a"):
            await office.ann.type(f"/gpu l4 {zone}")
            await office.ann.sees(zone, button="Cancel")
        rows = await office.admin.ask("/gpu status all")
        assert await office.admin.press(rows, "Cancel", "Hunt 2 is cancelled") is rows
        assert re.search(f"1 hunt under way.*Hunting l4 {ZONE}.*Cancelled l4 us-east4-a", rows.text, re.S)
        assert rows.buttons == ["Cancel"]
        alone = (await office.ann.ask("/gpu status 2")).text
        assert "Cancelled" in alone and "under way" not in alone and ZONE not in alone


async def test_a_limit_that_deletes_says_so_after_a_stop_and_a_start_too(office, world):
    world.stock([ZONE])
    async with office.bot() as service:
        first, name = await office.ann.win(f"l4 {ZONE} for=4h then=delete")
        await service.machines.stop(name, service.me)
        await office.ann.type(f"/gpu start {name}")
        again = await office.ann.sees("running again")
        listed = await office.ann.ask("/gpu list")
    assert all("will be deleted" in each.text and "ends" not in each.text for each in (first, again, listed))


async def test_quota_is_read_afresh_and_a_hunt_that_waited_for_it_says_so(office, world):
    world.stock([ZONE])
    world.gce.settings.gpu_quota = 1
    async with office.bot():
        _, name = await office.ann.win()
        await office.bob.type(f"/gpu l4 {ZONE} timeout=1m")
        outcome = await office.bob.sees("ended after.*quota.*NVIDIA_L4_GPUS.*/gpu quota", pings="U0BOB")
        assert "spot" not in outcome.text
        assert "us-central1 · 0 of 1 free" in (await office.bob.ask("/gpu quota l4")).text
        world.gce.remove(name, world.now)
        assert "held by" not in (await office.bob.ask("/gpu quota l4")).text


async def test_a_keep_alive_hunt_counts_what_runs(office, world):
    world.stock([ZONE])
    async with office.bot() as service:
        await office.ann.type(f"/gpu l4 {ZONE} spot count=2 keep-alive for=4h")
        card = await office.ann.sees("2 of 2 machines running", button="Cancel")
        stopped, deleted = [machine.name for machine in (await service.machines.list()).machines]
        await service.machines.stop(stopped, service.me)
        await service.delete(deleted)
        await office.until(lambda: "0 of 2 machines running" in card.text)
        assert "0 of 2 machines running" in (await office.ann.ask("/gpu status")).text


@pytest.mark.parametrize(("error", "most_tries"), [("app_access_restricted", 1), ("never_heard_of", 10)])
async def test_a_reminder_that_no_dm_can_carry_goes_to_the_team(office, world, error, most_tries):
    world.set("idle", channel="C0TEAM")
    office.workspace.add_channel("C0TEAM", "team")
    office.workspace.unreachable["U0ANN"] = error
    [name] = await reminder_of(office, world, 1)
    async with office.bot():
        await office.bob.sees(f"{name}.*cannot message @U0ANN", channel="C0TEAM")
        await office.until(lambda: not office.owed())
    assert "DM" not in office.public("digest.*@U0ANN")[0].text
    assert len([call for call in office.calls("chat.postMessage") if call.error]) == most_tries


async def test_a_reminder_whose_blocks_are_refused_comes_as_text(office, world):
    [name] = await reminder_of(office, world, 1)
    office.api.faults.append(Fault("chat.postMessage", error="msg_blocks_too_long"))
    async with office.bot():
        reminder = await office.ann.sees(f"idle.*{name}.*under 5%", channel=office.ann.dm)
    assert not reminder.blocks


async def reminder_of(office, world, count):
    """Call it before the bot starts. Returns the machines' names."""
    world.stock([ZONE])
    world.set("idle", remind_at="00:00")
    names = [each.name for each in (await world.hunt(f"l4 {ZONE} --owner U0ANN --count {count}")).machines]
    for name in names:
        office.make_idle(name, DAY)
    return names


async def test_keeps_at_once_are_all_shown_and_a_button_shortens_none(office, world):
    longer, other = await reminder_of(office, world, 2)
    async with office.bot() as service:
        reminder = await office.ann.sees("2 machines are idle")
        await office.ann.ask(f"/gpu keep {longer} 7 days")
        office.api.faults.append(Fault("response_url", times=2, delay_s=2))
        first, second = reminder.button("Keep", 0), reminder.button("Keep", 1)
        await office.ann.click(reminder, first)
        await asyncio.sleep(0.8)
        await office.ann.click(reminder, second)
        await asyncio.sleep(30)
        left = [
            ((await service.machines.get(name)).quiet_until - world.now) / DAY for name in (longer, other)
        ]
        assert left == pytest.approx([7, 2], abs=0.01)
        assert len(set(re.findall("No reminders until (.*)", reminder.text))) == 2
        assert "up to 7d" in (await office.ann.ask(f"/gpu keep {longer} forever")).text
        await office.ann.ask(f"/gpu keep {longer} 1h")
        assert (await service.machines.get(longer)).quiet_until < world.now + 3601


async def test_a_slow_rewrite_does_not_wipe_a_later_note(office, world):
    await reminder_of(office, world, 2)
    async with office.bot():
        reminder = await office.ann.sees("2 machines are idle")
        office.api.faults += [
            Fault("response_url"),
            Fault("response_url", delay_s=5),
        ]  # an answer, then the note
        await office.ann.click(reminder, reminder.button("Keep", 0))
        await asyncio.sleep(0.8)
        await office.ann.click(reminder, reminder.button("Keep", 1))
        await asyncio.sleep(30)
    assert reminder.text.count("asked to keep") == 2


async def test_a_refused_stop_is_called_that_and_can_be_tried_again(office, world):
    [name] = await reminder_of(office, world, 1)
    denied = Reply(403, {"error": {"code": 403, "message": "Required 'compute.instances.stop' permission"}})
    world.network.faults.append(network.Fault("stop", "refuse", reply=denied))
    async with office.bot():
        reminder = await office.ann.sees("1 machine is idle")
        assert "Stop" in (await office.ann.press(reminder, "Stop", f"{name} was not stopped")).buttons
        await office.until(lambda: "It was not stopped" in reminder.text)
        assert reminder.buttons == ["Keep 2d", "Stop", "Delete"]
        await office.ann.press(reminder, "Stop", "is stopped")
        await asyncio.sleep(5)
    assert "not stopped" not in reminder.text and "Start" in reminder.buttons


async def test_a_press_on_a_row_of_list_updates_that_row_and_keeps_the_others(office, world):
    world.stock([ZONE])
    async with office.bot():
        (_, first), (_, second) = await office.ann.win(), await office.ann.win()
        assert f"gcloud compute ssh {first}" in (await office.ann.ask(f"/gpu ssh {first}")).text
        assert "may log in" in (await office.bob.ask(f"/gpu ssh {first}")).text
        rows = await office.ann.ask("/gpu list")
        stale = rows.button("Stop", 1)
        await office.ann.press(rows, "Stop", f"{first} · stopping")
        await office.ann.sees(f"is stopped.*{first} · stopped.*{second}")
        world.stock([ZONE], 0)
        assert await office.ann.press(rows, "Start", f"{first} · starting.*{second}") is rows
        await office.ann.press(rows, rows.button("Delete", 1), f"{second} is deleted.*1 machine.*{first}")
        assert await office.ann.press(rows, stale, f"has been deleted.*{first}") is rows


async def test_a_reminder_with_nowhere_else_to_go_waits_out_an_error_that_may_pass(office, world):
    await reminder_of(office, world, 1)
    office.api.faults.append(Fault("chat.postMessage", times=12, error="internal_error"))
    async with office.bot():
        await office.ann.sees("1 machine is idle", channel=office.ann.dm)


async def test_a_card_follows_its_machine_across_restarts_of_the_bot(office, world):
    world.stock([ZONE])
    async with office.bot():
        _, name = await office.ann.win()
        first = await office.ann.sees(f"Won.*{name}.*Hunt 1")
        await asyncio.sleep(7200)
    async with office.bot() as service:
        await service.machines.stop(name, ANN)
        await asyncio.sleep(5)
        assert f"{name} · {ZONE} · stopped" in first.text
        await office.ann.type(f"/gpu start {name}")
        second = await office.ann.sees(f"Won start.*{name} · ")
        await asyncio.sleep(1200)
        assert "stopped" not in first.text
        await service.deleting.delete(await service.deleting.named([name], ANN), ANN)
        await asyncio.sleep(5)
        assert all("being deleted" in card.text and "spare" not in card.text for card in (first, second))
        await asyncio.sleep(60)
        assert all("1 machine deleted" in card.text for card in (first, second))
    assert world.disk.db.execute("SELECT * FROM cards").fetchall() == []


async def test_a_cancel_that_comes_too_late_names_the_machine_that_bills(office, world):
    world.stock([ZONE])
    async with office.bot():
        _, name = await office.ann.win()
        answer = (await office.ann.ask("/gpu cancel 1")).text
    assert "already ended" in answer and "$0.85/h" in answer and f"/gpu delete {name}" in answer


async def test_cleanup_names_a_kept_idle_machine_and_list_prices_stopped_disks(office, world):
    world.stock([ZONE])
    async with office.bot() as service:
        _, name = await office.ann.win(f"l4 {ZONE} disk=200")
        office.make_idle(name, DAY)
        await service.machines.keep(name, DAY, ANN)
        answer = await office.ann.ask("/gpu cleanup")
        assert f"idle but under keep: {name}" in answer.text and not list(answer.controls())
        await service.machines.stop(name, ANN)
        assert "none running, about $0.66 a day for stopped disks" in (await office.ann.ask("/gpu list")).text
