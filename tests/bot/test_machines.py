import asyncio
import re

from hunter.model import Status
from tests.bot.office import ZONE
from tests.bot.strict import GPUS, Fault
from tests.memory import MemoryDisk
from tests.service.test_ssh_keys import ED25519
from tests.world import virtual_time

pytestmark = virtual_time
DAY = 86400


async def test_delete_asks_first_and_names_what_is_lost(office, world):
    world.stock([ZONE])
    async with office.bot() as service:
        outcome, name = await office.ann.win()
        assert "Only its owner" in (await office.bob.ask(f"/gpu delete {name}")).text
        await office.bob.press(outcome, "Delete", "Only its owner")
        dismissed = await office.ann.ask(f"/gpu Delete {name.upper()}")
        assert re.search(r"everything on its \d+ GB disk", dismissed.text)
        await office.ann.press(dismissed, "Dismiss", "Nothing was changed")
        await asyncio.sleep(60)
        assert office.names() == [name]
        await office.ann.press(await office.ann.ask(f"/gpu delete {name}"), "Delete", "is deleted")
        assert office.names() == []
        await office.ann.press(outcome, "Delete", "has been deleted")
        assert [(a.who, a.verb) for a in await service.upkeep.audit()][-1] == ("U0ANN", "delete")


async def test_a_message_records_who_deleted_its_machine(office, world):
    world.stock([ZONE])
    async with office.bot():
        outcome, name = await office.ann.win()
        assert name in str(outcome.button("Delete").confirm)
        await office.admin.press(outcome, "Delete", "is deleted")
    assert "@U0ADMIN asked to delete it" in outcome.text and not outcome.buttons


async def test_a_lost_journals_button_never_reaches_the_machine_that_has_its_id_now(office, world):
    world.stock([ZONE])
    async with office.bot():
        old, name = await office.ann.win()
    world.gce.remove(name, world.now)
    await asyncio.sleep(60)
    world.disk = MemoryDisk()
    async with office.bot():
        _, new = await office.ann.win()
        await office.ann.press(old, "Delete", "from before")
        await asyncio.sleep(60)
    assert office.names() == [new]


async def test_stop_warns_and_start_hunts_the_same_machine_back(office, world):
    world.stock([ZONE])
    async with office.bot():
        _, name = await office.ann.win()
        assert "Only its owner" in (await office.bob.ask(f"/gpu stop {name}")).text
        question = await office.ann.ask(f"/gpu stop {name}")
        assert "may not be there" in question.text
        stopped = await office.ann.press(question, "Stop", "is stopped")
        world.stock([ZONE], 0)
        await office.ann.click(stopped, "Start")
        await office.ann.sees(f"start {name}.*No capacity", button="Cancel")
        world.stock([ZONE])
        await office.ann.sees(f"{name} is running again", pings="U0ANN")
    assert [(m.name, m.status) for m in world.alive()] == [(name, Status.RUNNING)]


async def test_a_start_that_waits_can_be_made_a_move(office, world):
    world.stock([ZONE])
    async with office.bot() as service:
        _, name = await office.ann.win()
        assert "Stop it first" in (await office.ann.ask(f"/gpu move {name}")).text
        await service.machines.stop(name, service.me)
        world.stock([ZONE], 0)
        world.stock(["us-east4-a"])
        assert "Only its owner" in (await office.bob.ask(f"/gpu move {name} us")).text
        await office.ann.type(f"/gpu start {name}")
        await office.ann.click(await office.ann.sees(f"start {name}.*No capacity", button="Move"), "Move")
        await asyncio.sleep(60)
        [_, start, again] = [each.hunt for each in await service.hunts.recent()]
        assert start.state == "cancelled" and again.starts == start.starts
        await office.ann.type(f"/gpu cancel {again.id}")
        await asyncio.sleep(60)
        await office.ann.type(f"/gpu move {name} us-east4")
        await asyncio.sleep(1500)
        await office.ann.sees(f"It is a copy.*delete {name}", pings="U0ANN")
    assert sorted((m.zone, m.status) for m in world.alive()) == [(ZONE, "stopped"), ("us-east4-a", "running")]
    assert not world.gce.images(world.now)


async def test_a_slack_that_hangs_delays_no_stop(office, world):
    world.stock([ZONE])
    async with office.bot():
        outcome, _ = await office.ann.win()
        office.api.faults.append(Fault("response_url", delay_s=500))
        await office.ann.click(outcome, "Stop")
        await asyncio.sleep(60)
        assert [machine.status for machine in world.alive()] == [Status.STOPPED]


async def test_keep_is_capped_and_cannot_extend_a_time_limit(office, world):
    world.stock([ZONE])
    async with office.bot():
        _, name = await office.ann.win(f"l4 {ZONE} for=4h")
        assert "at most 7d" in (await office.ann.ask(f"/gpu keep {name} 8d")).text
        assert "Only its owner" in (await office.bob.ask(f"/gpu keep {name} 2d")).text
        assert "cannot extend" in (await office.ann.ask(f"/gpu keep {name} 2d")).text


async def test_a_key_lets_its_owner_in_and_the_address_stays_out_of_the_channel(office, world):
    world.stock([ZONE])
    async with office.bot():
        assert "SHA256:" in (await office.ann.ask(f"/gpu key {ED25519} ann@laptop")).text
        outcome, name = await office.ann.win()
        assert ED25519 in str(world.gce.machine(name, world.now).body["metadata"])
        await office.bob.press(outcome, "Show SSH", "Only its owner")
        await office.ann.press(outcome, "Show SSH", r"ssh u0ann@\d+\.")
        assert "u0ann@" not in (await office.bob.ask("/gpu list all")).text
        cleared = (await office.ann.ask("/gpu key clear")).text
        assert "OS Login" in cleared and "getGuestAttributes" in cleared
        _, name = await office.bob.win()
        assert "getGuestAttributes" in (await office.bob.ask(f"/gpu ssh {name}")).text
    assert not office.public(r"\d+\.\d+\.\d+\.\d+")


async def test_a_private_key_is_neither_stored_nor_echoed(office, world):
    pasted = "-----BEGIN OPENSSH PRIVATE KEY-----\nhush\n-----END OPENSSH PRIVATE KEY-----"
    async with office.bot():
        for line in (f"/gpu key {pasted}", f"/gpu {pasted}"):
            answer = await office.ann.ask(line)
            assert "make a new pair" in answer.text and "BEGIN" not in answer.text
    assert "hush" not in "".join(world.disk.db.iterdump())


async def test_a_long_list_pages_and_home_stays_inside_its_limits(office, world):
    world.stock([ZONE], 40)
    async with office.bot():
        await office.ann.type(f"/gpu l4 {ZONE} count=35")
        await office.ann.sees("35 of 35 machines.*/gpu list", pings="U0ANN")
        page, seen = await office.ann.ask("/gpu list"), []
        while True:
            seen += re.findall(r"^(l4-\S+) ·", page.text, re.MULTILINE)
            if "Show next" not in page.buttons:
                break
            assert await office.ann.press(page, "Show next") is page
        assert sorted(seen) == office.names() and "Page 4 of 4" in page.text
        await asyncio.sleep(3700)
        await office.ann.press(page, "Show previous", "expired")
        await office.ann.open_home()
        await office.ann.home("And 17 more")


async def test_home_shows_what_is_mine_and_its_buttons_work(office, world):
    world.stock([ZONE])
    async with office.bot():
        _, name = await office.ann.win()
        await office.ann.type("/gpu l4 us-east4-a")
        await office.ann.sees(button="Cancel")
        await office.bob.open_home()
        assert name not in (await office.bob.home()).text
        await office.ann.open_home()
        home = await office.ann.home(f"a day.*{name}.*Hunting")
        await office.ann.click(home, "Cancel")
        await office.ann.home("is cancelled.*None under way")
        await office.ann.click(home, "Delete")
        await office.ann.home("is deleted", timeout_s=100)
        await office.ann.click(home, "Start a hunt")
        await office.ann.submit({"Where": ZONE})
        await office.ann.sees("is yours", channel=office.ann.dm)


async def test_cleanup_deletes_only_what_was_shown_and_is_idle_still(office, world):
    world.stock([ZONE])
    async with office.bot():
        idle, woken, unseen = [(await office.ann.win())[1] for _ in range(3)]
        _, bobs = await office.bob.win()
        for name in (idle, woken, bobs):
            office.make_idle(name, DAY)
        assert "2 of 3 running machines idle" in (await office.ann.ask("/gpu idle")).text
        assert "Only an admin" in (await office.ann.ask("/gpu cleanup all")).text
        preview = await office.ann.ask("/gpu cleanup")
        assert "Deleting 2 idle machines would save $" in preview.text
        world.gce.set_use(woken, world.now, gpu_percent=90, cpu_percent=50)
        office.make_idle(unseen, DAY)
        await asyncio.sleep(300)
        await office.ann.press(preview, "Delete", f"Deleted {idle}.*Spared {woken}")
    assert office.names() == sorted([woken, unseen, bobs])


async def test_strays_are_for_admins_and_a_namesake_is_spared(office, world):
    def plant():
        world.gce.plant(ZONE, "lost-box", {"managed-by": "gpu-hunter"}, world.now)
        world.gce.backdate("lost-box", DAY, world.now)

    plant()
    async with office.bot():
        for line in ("/gpu cleanup", "/gpu idle all"):
            assert "lost-box" not in (await office.ann.ask(line)).text
            assert "lost-box" in (await office.admin.ask(line)).text
        assert "no machine named" in (await office.ann.ask("/gpu delete lost-box")).text
        question = await office.admin.ask("/gpu delete lost-box")
        world.gce.remove("lost-box", world.now)
        plant()
        await office.admin.press(question, "Delete", "no longer the stray")
        await office.admin.press(await office.admin.ask("/gpu delete lost-box"), "Delete", "is deleted")
    assert office.names() == []


async def test_the_reports_have_slack_forms(office, world):
    world.stock([ZONE])
    async with office.bot():
        assert "Nothing ran" in (await office.bob.ask("/gpu cost")).text
        assert "no odds yet" in (await office.bob.ask("/gpu stats")).text
        await office.ann.win()
        await asyncio.sleep(3600)
        expected = {
            "cost --since 2d": r"last 2d: \$0.8\d.*@U0ANN.*l4",
            "quota l4": "us-central1 · 63 of 64 free · held by @U0ANN 1",
            "stats L4 1d": f"last 1d.*1 hit in 1 attempt.*{ZONE}",
            "gpus": "a100-80gb +80 GB",
            "gpus l4:2 singapore": r"g2-standard-24.*asia-southeast1.*\$2.47",
        }
        for text, pattern in expected.items():
            assert re.search(pattern, (await office.bob.ask(f"/gpu {text}")).text, re.DOTALL)


async def test_stop_in_app_home_ends_in_its_answer(office, world):
    world.stock([ZONE])
    async with office.bot():
        _, name = await office.ann.win()
        await office.ann.open_home()
        await office.ann.click(await office.ann.home(name), "Stop")
        await asyncio.sleep(200)
        assert f"{name} is stopped" in (await office.ann.home()).text


async def test_start_heeds_the_channels_and_tells_whoever_asked_if_the_owner_is_not_in_slack(office, world):
    world.stock([ZONE])
    world.set("slack", channels=[GPUS])
    office.workspace.add_channel("C0OTHER", "other")
    name = (await world.hunt(f"l4 {ZONE} --owner carol")).machines[0].name
    async with office.bot() as service:
        await service.machines.stop(name, service.me)
        await office.admin.type(f"/gpu start {name}", "C0OTHER")
        await office.admin.sees("cannot be started here", private=True)
        office.workspace.refusals[GPUS] = "not_in_channel"
        await office.admin.type(f"/gpu start {name}")
        outcome = await office.admin.sees("running again", channel=office.admin.dm)
    assert "@U0ADMIN" in outcome.text
    assert "carol" not in {call.channel for call in office.calls("chat.postMessage")}
