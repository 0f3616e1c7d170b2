import pytest

from hunter.cli.app import COMMANDS
from tests.bot.office import ZONE
from tests.service.test_ssh_keys import ED25519
from tests.world import virtual_time

pytestmark = virtual_time


async def test_a_habit_is_understood_and_a_slip_gets_its_fix(office, world):
    world.set("slack", allow_vast=True)
    expected = {
        "machines": "No machines",
        "price h100": "a3-highgpu-8g",
        "gpus h200": "FLEX",
        "kill 3": "no hunt 3",
        "kill box": "stop or delete",
        "remove box": "no machine named 'box'",
        "stop 3": "/gpu cancel 3",
        "start l4 us": "leave out start",
        "stauts": "Did you mean /gpu status?",
        "banana": "I do not know 'banana'. /gpu help lists",
        "info": "No machines",
        "plan 8 h100": "Plan for h100:8",
        "l4 us plan": "Plan for l4 us:",
        "run l4 --dry-run us --name plan": "Plan for l4 us --name plan:",
        "l4 time=3h": "Did you mean --for?",
        "l4 --ownr me": "If you meant --owner: --owner is not allowed from Slack",
        "h1000:8 us count=2": "If you meant h100: That could cost",
        "cost last month": "Nothing ran in",
        "cost week": "last 7d",
        "stats month": "last 30d",
        "us l4": "Those come first",
        "\u201cplan l4 singapore --spot\u201d": "Plan for l4 singapore --spot",
        "cost 30 days": "last 30d",
        "stats l4 last 2 weeks": "last 14d",
        "stats 30": "Give a unit",
        "quota h100": "Google does not list the quota for h100",
        "l4 vast": "/gpu key ssh-ed25519",
        "key remove": "/gpu key clear",
        f"key add {ED25519}": "SHA256:",
        "plan l4 vast": "Plan for l4 vast",
    }
    async with office.bot():
        for text, words in expected.items():
            assert words in (await office.ann.ask(f"/gpu {text}")).text
    assert world.history() == []


async def test_no_command_of_the_command_line_is_taken_for_an_accelerator(office):
    async with office.bot():
        for name, _, _ in COMMANDS:
            answer = (await office.ann.ask(f"/gpu {name} 3")).text
            assert f"{name}'" not in answer, answer
        assert "attach is for the command line" in (await office.ann.ask("/gpu attach 3")).text


@pytest.mark.parametrize("text", [f"launch l4 {ZONE} spot", f"\u201cl4 {ZONE} --spot\u201d"])
async def test_a_request_runs_after_another_verb_or_in_quotes(office, text):
    async with office.bot():
        await office.ann.type(f"/gpu {text}")
        assert f"l4 {ZONE} --spot" in (await office.ann.sees(button="Cancel")).text


async def test_a_key_opens_a_tpu_without_gcloud(office, world):
    world.set("slack", service_account="default")
    world.tpu.set_stock(ZONE, 1, world.now)
    async with office.bot():
        await office.ann.ask(f"/gpu key {ED25519}")
        outcome, _ = await office.ann.win(f"tpu-v3-8 {ZONE}")
        assert "gcloud" not in (await office.ann.press(outcome, "Show SSH", r"ssh u0ann@\d+\.")).text
