import asyncio

import pytest

from hunter.demo.compute.guest import metadata
from tests.bot.office import ZONE
from tests.world import ADMIN, SINGAPORE, virtual_time

pytestmark = virtual_time

TEXT = "./train.sh --secret-sauce"


@pytest.fixture(autouse=True)
async def allowed(world):
    world.set("slack", allow_commands=True)
    world.stock([ZONE])


def on(world, name):
    return metadata(world.gce.machine(name, world.now))


def in_channels(office, pattern):
    return [message for message in office.public(pattern) if not message.channel.startswith("D")]


async def test_the_card_shows_how_it_goes_and_only_the_owner_sees_more(office, world):
    settings = world.gce.settings
    settings.command_s, settings.command_code = 120, 7
    settings.command_output = "&" * 900 + "\n\x1b[1m10%\r99%\x1b[0m\r\n<!channel> `x` xoxb-123\n"
    async with office.bot():
        _, name = await office.ann.win(f"l4 {ZONE} -- {TEXT}")
        card = await office.ann.sees("Command: running")
        assert "\n99%\n<!channel> 'x' [redacted]" in (await office.ann.ask("/gpu logs 1")).text
        assert "99%" in (await office.admin.ask("/gpu logs 1")).text
        assert "Only its owner or an admin" in (await office.bob.ask("/gpu logs 1")).text
        told = await office.ann.sees("hunt 1 has ended: failed, exit code 7")
        await office.until(lambda: not office.owed())
        await asyncio.sleep(120)
    assert "99%" in told.text and "10%" not in told.text and office.public("has ended") == [told]
    assert "Command: failed, exit code 7" in card.text and not in_channels(office, "99%|secret-sauce")
    items = on(world, name)
    assert items["hunter-command"] == TEXT and "idle=3600" in items["hunter-mark"]
    assert "gpu-hunter/command" in items["startup-script"]


async def test_a_duplicate_is_never_sent_it_even_if_adopted(office, world):
    world.stock(SINGAPORE)
    async with office.bot():
        await office.ann.type(f"/gpu l4 asia-southeast1 parallel=all -- {TEXT}")
        await asyncio.sleep(20)
    await asyncio.sleep(2 * 3600)
    async with office.bot() as service:
        await office.ann.sees("has ended: done")
        doubtful = (await service.upkeep.find_others()).doubtful
        adopted, _ = await service.machines.adopt(doubtful[0].name, "U0ANN", ADMIN)
    assert "hunter-mark" in on(world, adopted.name)
    assert len([name for name in office.names() if "hunter-command" in on(world, name)]) == 1
    assert "hunter-command" not in on(world, adopted.name)


async def test_the_command_and_a_presets_script_outlast_a_restart(office, world, tmp_path):
    (tmp_path / "boot.sh").write_text("echo hush-script")
    train = {"startup_script": str(tmp_path / "boot.sh"), "metadata": {"token": "hush-value"}, "slack": True}
    world.set("presets", train=train)
    async with office.bot():
        await office.ann.type(f"/gpu l4 us-east4-a preset=train -- {TEXT}")
        await office.ann.sees("Command: waiting for a machine")
    async with office.bot():
        await asyncio.sleep(30)
        world.stock(["us-east4-a"])
        await office.ann.sees("Command: running")
    async with office.bot():
        await office.ann.sees("has ended: done, exit code 0.*nothing was executed")
        await office.ann.sees("Command: done")
    items = on(world, *office.names())
    assert (items["hunter-startup-script"], items["token"]) == ("echo hush-script", "hush-value")
    assert "hush" not in "".join(world.disk.db.iterdump())


async def test_a_preset_that_is_closed_meanwhile_ends_the_hunt(office, world):
    world.set("presets", train={"metadata": {"a": "b"}, "slack": True})
    async with office.bot():
        await office.ann.type("/gpu l4 us-east4-a preset=train")
        await office.ann.sees("Hunting")
    world.set("presets", train={"metadata": {"a": "b"}})
    async with office.bot():
        await office.ann.sees("slack = true")


@pytest.mark.parametrize("fate", ["stopped", "deleted"])
async def test_a_machine_that_goes_away_ends_it_with_the_last_lines(office, world, fate):
    world.gce.settings.command_s = 10**6
    async with office.bot() as service:
        _, name = await office.ann.win(f"l4 {ZONE} -- {TEXT}")
        await office.ann.sees("Command: running")
        await (service.machines.stop(name, ADMIN) if fate == "stopped" else service.delete(name))
        await office.ann.sees(f"failed, no exit code.*was {fate} before.*nothing was executed")
        await office.until(lambda: not office.owed())


async def test_a_cancel_ends_the_command_and_keeps_the_machine(office, world):
    world.gce.settings.command_s = 10**6
    async with office.bot() as service:
        _, name = await office.ann.win(f"l4 {ZONE} -- {TEXT}")
        await office.ann.sees("Command: running")
        assert "Only its owner" in (await office.bob.ask("/gpu cancel 1")).text
        assert "being ended on 1 machine" in (await office.ann.ask("/gpu cancel 1")).text
        await office.ann.sees("has ended: cancelled")
        await office.ann.sees("Command: cancelled")
        await service.machines.keep(name, 60, ADMIN)
        assert "already ended" in (await office.ann.ask("/gpu cancel 1")).text
    assert "cancel=1" in on(world, name)["hunter-mark"] and office.names() == [name]


async def test_a_machine_that_says_nothing_is_reported_and_its_exit_code_still_counts(office, world):
    async with office.bot():
        _, name = await office.ann.win(f"l4 {ZONE} -- {TEXT}")
        machine = world.gce.machine(name, world.now)
        await office.until(lambda: machine.command_at)
        sent_at, machine.command_at = machine.command_at, None
        await asyncio.sleep(1100)
        assert not office.public("has ended")
        await office.ann.sees("has ended: failed.*said nothing")
        machine.command_at = sent_at
        assert "done, exit code 0" in (await office.ann.ask("/gpu logs 1")).text
        await office.ann.sees("has ended: done")


async def test_a_refused_dm_is_not_forwarded_to_a_channel(office, world):
    world.set("idle", channel="C0TEAM")
    office.workspace.add_channel("C0TEAM", "team")
    office.workspace.unreachable["U0ANN"] = "user_disabled"
    async with office.bot():
        await office.ann.win(f"l4 {ZONE} -- {TEXT}")
        await office.ann.sees("Command: done")
        await office.until(lambda: not office.owed())
    assert not office.public("nothing was executed")


async def test_a_repeat_keeps_its_command_and_another_command_is_no_repeat(office, world):
    async with office.bot() as service:
        for command in ("./a", "./b"):
            await office.ann.type(f"/gpu run l4 us-east4-a -- {command}")
        question = await office.ann.ask("/gpu l4 us-east4-a -- ./a")
        await office.ann.press(question, question.buttons[0], "Started hunt 3")
        commands = [each.hunt.request.command for each in await service.hunts.recent()]
    assert commands == ["./a", "./b", "./a"]


@pytest.mark.parametrize(
    ("section", "keys", "text", "cause"),
    [
        ("slack", {"allow_commands": None}, "l4 us", "slack.allow_commands = true"),
        ("slack", {"allow_commands": None}, "plan l4 us", "slack.allow_commands = true"),
        ("slack", {"allow_vast": True}, "l4 us vast", "cannot run on Vast.ai"),
        ("slack", {}, "tpu-v3-8", "cannot run on Cloud TPU"),
        ("gce", {"reporter": False}, "l4 us", "gce.reporter is off"),
        ("slack", {}, "l4 us --workdir .", "for a job on the command line"),
        ("slack", {}, "", "Start with an accelerator"),
        ("slack", {}, "start box", "Only a request can have a command"),
    ],
)
async def test_where_it_could_not_run_nothing_is_rented(office, world, section, keys, text, cause):
    world.set(section, **keys)
    async with office.bot():
        assert cause in (await office.ann.ask(f"/gpu {text} -- {TEXT}")).text
    assert not world.history()


async def test_logs_of_a_hunt_without_a_command(office):
    async with office.bot():
        await office.ann.win()
        assert "was sent no command" in (await office.ann.ask("/gpu logs 1")).text


@pytest.mark.parametrize(("setting", "answer"), [(None, "Command: waiting"), (False, "allow_commands")])
async def test_the_demo_allows_commands_unless_told_not_to(office, world, setting, answer):
    world.config["demo"] = True
    world.set("slack", allow_commands=setting)
    async with office.bot():
        await office.ann.type(f"/gpu l4 {ZONE} -- {TEXT}")
        await office.ann.sees(answer)


async def test_a_running_command_is_under_way_everywhere_and_can_be_cancelled_there(office, world):
    world.gce.settings.command_s = 10**6
    async with office.bot():
        await office.ann.win(f"l4 {ZONE} -- {TEXT}")
        card = await office.ann.sees("Command: running", button="Cancel")
        status = await office.ann.ask("/gpu status")
        assert "1 hunt under way" in status.text and status.button("Cancel")
        assert "No hunts under way" in (await office.bob.ask("/gpu status")).text
        await office.ann.open_home()
        await office.ann.click(await office.ann.home("Command: running"), "Cancel")
        await office.ann.home("None under way", timeout_s=600)
        await office.until(lambda: "Command: cancelled" in card.text)
    assert not list(card.controls())


async def test_the_plan_the_card_and_the_list_say_that_it_stops_after_an_idle_hour(office, world):
    words = "switches itself off after 1h with no work or login"
    async with office.bot():
        assert words in (await office.ann.ask(f"/gpu plan l4 {ZONE} -- nvidia-smi")).text
        outcome, _ = await office.ann.win(f"l4 {ZONE} -- nvidia-smi")
        assert words in outcome.text and "no time limit" not in outcome.text
        await office.ann.sees(f"Won.*{words}")
        assert words in (await office.ann.ask("/gpu list")).text


async def test_every_view_of_a_commands_machine_says_that_it_stops_after_an_idle_hour(office):
    async with office.bot():
        outcome, _ = await office.ann.win("t4 us -- nvidia-smi")
        await office.ann.open_home()
        views = [outcome, await office.ann.sees("Command: running"), await office.ann.home("t4-1")]
        views += [
            await office.ann.ask(f"/gpu {text}") for text in ("list", "idle", "plan t4 us -- nvidia-smi")
        ]
    for view in views:
        assert "switches itself off after 1h" in view.text and "no time limit" not in view.text
