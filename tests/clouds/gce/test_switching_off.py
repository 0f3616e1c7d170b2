"""When the real script switches its machine off, on a clock that moves ten seconds each time it is read."""

import asyncio

import pytest

from hunter.clouds.gce import mark
from hunter.model import Mark
from tests.clouds.gce.guest import guest_fixture

fixture = guest_fixture
BOOT = 1_800_000_000


def give(guest, items):
    guest.attributes |= {f"instance/attributes/{key}": value for key, value in items.items()}


def marked(instance="7", **fields):
    return mark.written({}, instance, Mark("ann b", **fields))


async def run(guest, for_s=70, step_s=10):
    """Boot with a limit of 20 s. Returns after how long it switched off and why; None if it is on."""
    time, off = guest.folder / "time", guest.folder / "off"
    guest.write("time", str(BOOT - step_s))
    guest.command(
        "date", f"echo $(($(cat {time}) + {step_s})) > {time}.new; mv {time}.new {time}; cat {time}"
    )
    await guest.boot(unclaimed_s=20)
    async with asyncio.timeout(60):
        while not (off.exists() and off.read_text()) and int(time.read_text()) < BOOT + for_s:
            await asyncio.sleep(0.01)
    await guest.shut_down()
    return (
        (int(off.read_text()) - BOOT, mark.why_off(guest.published["off"], "7", BOOT))
        if off.exists()
        else None
    )


@pytest.mark.parametrize(
    ("items", "ending"),
    [
        ({}, (20, "unclaimed")),
        (marked(), None),
        (marked("8"), (20, "unclaimed")),
        (mark.leased({}, "7", BOOT + 40), (40, "unclaimed")),
        (mark.leased({}, "8", BOOT + 40), (20, "unclaimed")),
        (marked(idle_stop_s=30), (30, "idle")),
        (marked(idle_stop_s=30, keep_until=BOOT + 50), (50, "idle")),
    ],
)
async def test_what_its_metadata_says_decides(guest, items, ending):
    give(guest, items)
    assert await run(guest) == ending


@pytest.mark.parametrize("items", [{}, marked(idle_stop_s=20)], ids=["unclaimed", "idle"])
@pytest.mark.parametrize(
    "tool",
    [
        ("nvidia-smi", "echo 90"),
        ("nvidia-smi", "exit 1"),
        ("nvidia-smi", "echo '[N/A]'"),
        ("who", "echo ann"),
        ("pgrep", 'case "$*" in *hunter*) ;; *) exit 1;; esac'),
    ],
    ids=["work", "no driver", "mig", "login", "job"],
)
async def test_in_use_or_in_doubt_it_stays_on(guest, items, tool):
    give(guest, items)
    guest.command(*tool)
    assert await run(guest, 40) is None


@pytest.mark.parametrize(
    "path", ["instance/id", "instance/attributes/hunter-mark", "instance/attributes/hunter-lease"]
)
async def test_it_stays_on_while_its_metadata_cannot_be_read(guest, path):
    guest.unreadable = path
    assert await run(guest, 40) is None


async def test_a_gap_in_sampling_starts_the_count_again(guest):
    assert await run(guest, 400, step_s=100) is None


async def test_the_load_of_booting_is_not_use(guest):
    guest.write("stat", "cpu 990 0 0 10 0 0 0 0")
    assert await run(guest) == (20, "unclaimed")


@pytest.mark.parametrize(("instance", "ending"), [("7", None), ("8", (20, None))])
async def test_it_remembers_across_a_reboot_that_it_was_used_but_a_copy_of_its_disk_does_not(
    guest, instance, ending
):
    guest.command("who", "echo ann")
    await run(guest, 30)
    guest.command("who", "true")
    guest.attributes["instance/id"] = instance
    assert await run(guest, 40) == ending


async def test_a_mark_that_arrives_at_the_last_moment_keeps_it_on(guest):
    guest.on_publish = lambda key: key == "off" and give(guest, marked())
    assert await run(guest, 50) is None
    assert mark.why_off(guest.published["off"], "7", BOOT) is None


def test_keep_changes_only_its_own_field_of_a_mark():
    there = {"colour": "blue", mark.MARK: "id=7 owner=ann%20b index=2 idle=60 later=x"}
    after = mark.written(there, "7", Mark("bob", keep_until=99))
    assert after == there | {mark.MARK: f"{there[mark.MARK]} keep=99"}
    assert mark.read(after, "7") == Mark("ann b", 2, None, 60, 99)
