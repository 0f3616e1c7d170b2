"""The real command.sh, in the reporter's sandbox."""

import asyncio
import base64
import time

import pytest

from hunter.clouds.gce import mark
from hunter.clouds.google import reporter
from hunter.model import CommandState, Mark, Offering, Resource
from tests.clouds.gce.guest import guest_fixture

fixture = guest_fixture
MACHINE = Resource("box", "p", Offering("gce", "z", "r", "g2-standard-4", "l4", 1), "", cloud_id="7")


def hand_over(guest, text, instance="7"):
    items = mark.written({}, instance, Mark("ann", 2, command=text))
    guest.attributes |= {f"instance/attributes/{key}": value for key, value in items.items()}
    guest.attributes["instance/name"] = "box"


async def until(condition):
    async with asyncio.timeout(60):
        while not (found := condition()):
            await asyncio.sleep(0.01)
    return found


async def reaches(guest, state):
    def run():
        found = reporter.parse_command(guest.published.get(reporter.COMMAND_KEY, ""), MACHINE)
        return found if found and found.state is state else None

    return await until(run)


async def reboot(guest):
    await guest.shut_down()
    guest.published.clear()
    await guest.boot(with_command=True)


async def test_it_runs_once_when_marked_and_after_the_startup_script(guest):
    text = "echo ran >> order; echo \"$HUNTER_NAME $HUNTER_INDEX\" '$x' >&2; exit 77"
    hand_over(guest, text, instance="8")  # as on a copy of another machine
    await guest.boot(with_command=True)
    assert [(await guest.report()).cpu_busy_at for _ in range(2)] == [None, None]  # waiting is not work
    assert reporter.COMMAND_KEY not in guest.published and not (guest.folder / "order").exists()
    await guest.shut_down()
    hand_over(guest, text)
    script = "cd; until [ -e go ]; do sleep 0.01; done; echo booted >> order"
    booting = asyncio.create_task(guest.boot(script, with_command=True))
    await until(lambda: reporter.COMMAND_KEY in guest.published)
    (guest.folder / "go").touch()
    await booting
    run = await reaches(guest, CommandState.FAILED)
    assert (run.exit_code, run.output) == (77, "box 2 $x\n")
    del guest.attributes["instance/attributes/hunter-startup-script"]
    await reboot(guest)
    assert await reaches(guest, CommandState.FAILED) == run
    assert (guest.folder / "order").read_text() == "booted\nran\n"


async def test_it_waits_for_the_driver_counts_as_work_and_is_not_repeated_after_a_reboot(guest):
    guest.command("nvidia-smi", "exit 9")
    hand_over(guest, "echo ran >> order; echo half; sleep 600")
    await guest.boot(with_command=True)
    await reaches(guest, CommandState.WAITING)
    await guest.report(lambda report: report.cpu_busy_at)
    assert not (guest.folder / "order").exists()
    guest.command("nvidia-smi", "echo 0")
    await reaches(guest, CommandState.RUNNING)
    log = guest.folder / "disk/gpu-hunter/7.command/1/log"
    await until(lambda: log.exists() and log.read_text())
    await reboot(guest)
    run = await reaches(guest, CommandState.FAILED)
    assert (run.exit_code, run.output, (guest.folder / "order").read_text()) == (None, "half\n", "ran\n")


@pytest.mark.parametrize("began", [True, False])
async def test_a_cancel_ends_it_with_its_children_or_keeps_it_from_starting(guest, began):
    child = "trap 'touch ended; exit' TERM; touch began; while :; do sleep 0.01; done"
    hand_over(guest, f'echo half; setsid sh -c "{child}" & sleep 600')
    if began:
        await guest.boot(with_command=True)
        await until((guest.folder / "began").exists)
    key = f"instance/attributes/{mark.MARK}"
    items = mark.written({mark.MARK: guest.attributes[key]}, "7", Mark("", cancel=True))
    guest.attributes[key] = items[mark.MARK]
    if not began:
        await guest.boot(with_command=True)
    run = await reaches(guest, CommandState.CANCELLED)
    assert run.output.startswith("half") == (guest.folder / "ended").exists() == began
    await reboot(guest)
    assert await reaches(guest, CommandState.CANCELLED) == run


async def test_a_talkative_command_stays_within_the_limit_on_writes(guest):
    writes, began = [], time.monotonic()
    guest.on_publish = writes.append
    hand_over(guest, "for i in $(seq 30); do seq $i 1000; sleep 0.01; done; echo last")
    await guest.boot(with_command=True)
    assert (await reaches(guest, CommandState.DONE)).output.endswith("1000\nlast\n")
    assert writes.count(reporter.COMMAND_KEY) <= 3 + (time.monotonic() - began) // 20


def test_only_a_new_mark_brings_a_command():
    first = mark.written({}, "7", Mark("ann", command="one"))
    assert mark.written(first, "7", Mark("ann", command="two"))[mark.COMMAND] == "one"
    assert mark.COMMAND not in mark.written(first, "8", Mark("bob"))


@pytest.mark.parametrize(
    "text", ["", "8 0 ", "7 over ", "7 0 !!!!", "7 0 =AAA", "7 1234 ", "7 0 " + "A" * 9000], ids=len
)
def test_what_is_no_record_of_this_machines_is_ignored(text):
    assert reporter.parse_command("7 0 " + base64.b64encode(b"\xffok").decode(), MACHINE).output == "\ufffdok"
    assert reporter.parse_command(text, MACHINE) is None
