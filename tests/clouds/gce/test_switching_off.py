"""When the real script switches its machine off, on a clock that moves ten seconds each time it is read."""

import pytest

from hunter.clouds.gce import mark
from hunter.model import Mark
from tests.clouds.gce.guest import BOOTED_AT, guest_fixture

fixture = guest_fixture
BOOT = BOOTED_AT
CONSOLE = "echo 'ann ttyS0'"


def give(guest, items):
    guest.attributes |= {f"instance/attributes/{key}": value for key, value in items.items()}


def marked(instance="7", **fields):
    return mark.written({}, instance, Mark("ann b", **fields))


async def run(guest, for_s=70, step_s=10, script=None, **how):
    """Boot with a limit of 20 s. Returns after how long it switched off and why; None if it is on."""
    after_s = await guest.run(guest.boot(script, **{"unclaimed_s": 20} | how), for_s, step_s)
    return after_s and (after_s, mark.why_off(guest.published["off"], "7", BOOT))


def load(guest, kind, since_s=0, until_s=10**6):
    """Counters that rise during that time, at a rate that is work unless the kind says otherwise."""
    cores = "".join(f"\\ncpu{n} 0" for n in range(96))
    lines = {
        "one thread": f'printf "cpu $((s * 100)) 0 0 0 0 0 0 0{cores}" 1<> stat',
        "disk": 'echo "8 0 nvme0n1 0 0 0 0 0 0 $((s * 2000))" 1<> diskstats',
        "network": "echo $((s * 100000)) 1<> net/eth0/statistics/rx_bytes",
        "loopback": "echo $((s * 100000)) 1<> net/lo/statistics/rx_bytes",
        "chores": "echo usage_usec $((s * 100000)) 1<> cgroup/system.slice/apt-daily.service/cpu.stat",
    }
    lines["updates"] = f"{lines['one thread']}; {lines['disk']}; {lines['chores']}"
    lines["agents"] = f"s=$((s / 10)); {lines['one thread']}; {lines['disk']}; {lines['network']}"
    seconds = f"s=$(($1 < {since_s} ? 0 : ($1 > {until_s} ? {until_s} : $1) - {since_s}))"
    guest.command("tick", f"cd {guest.folder}; {seconds}; {lines[kind]}")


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


both = pytest.mark.parametrize("items", [{}, marked(idle_stop_s=20)], ids=["unclaimed", "idle"])


@both
@pytest.mark.parametrize("smi", ["echo 90", "echo '[N/A]'"], ids=["work", "mig"])
async def test_with_its_gpus_busy_or_unseen_it_stays_on(guest, items, smi):
    give(guest, items)
    guest.command("nvidia-smi", smi)
    assert await run(guest, 40) is None


@pytest.mark.parametrize(("items", "ending"), [({}, (20, "unclaimed")), (marked(idle_stop_s=20), None)])
async def test_a_broken_driver_keeps_on_only_a_machine_that_was_claimed(guest, items, ending):
    give(guest, items)
    guest.command("nvidia-smi", "exit 9")
    assert await run(guest, 50) == ending


async def test_a_machine_with_no_gpu_needs_no_driver(guest):
    give(guest, marked(idle_stop_s=20))
    guest.command("nvidia-smi", "exit 127")
    assert await run(guest, accelerator="none", accelerator_count=0) == (20, "idle")


@both
async def test_a_job_keeps_it_on(guest, items):
    give(guest, items)
    assert await run(guest, 60, 5, guest.spawns("gpu-hunter-job")) is None


@pytest.mark.parametrize(
    ("kind", "after_s"),
    [("one thread", 60), ("disk", 60), ("network", 60), ("loopback", 40), ("agents", 40)],
)
async def test_work_is_load_above_the_background(guest, kind, after_s):
    give(guest, marked(idle_stop_s=40))
    load(guest, kind, until_s=20 if after_s > 40 else 99)
    assert await run(guest, 90) == (after_s, "idle")


async def test_work_that_has_only_just_begun_keeps_it_on(guest):
    give(guest, marked(idle_stop_s=130))
    load(guest, "network", since_s=120)
    assert await run(guest, 160) is None


async def test_the_images_updates_only_put_off_a_stop_until_they_end(guest):
    give(guest, marked(idle_stop_s=60))
    load(guest, "updates", 30, 90)
    assert await run(guest, 160) == (120, "idle")


@pytest.mark.parametrize(
    ("since_s", "until_s", "is_claimed"),
    [(0, 300, False), (420, 540, False), (420, 600, True)],
    ids=["booting", "a burst", "work"],
)
async def test_only_lasting_load_after_the_boot_claims_it(guest, since_s, until_s, is_claimed):
    load(guest, "disk", since_s, until_s)
    assert (await run(guest, 840, 60, unclaimed_s=720) is None) == is_claimed


@pytest.mark.parametrize(("who", "ending"), [("true", (20, "unclaimed")), (CONSOLE, None)])
async def test_only_a_login_claims_a_copy(guest, who, ending):
    guest.command("nvidia-smi", "echo 90")
    guest.command("who", who)
    load(guest, "disk")
    assert await run(guest, 40, is_copy=True) == ending


@pytest.mark.parametrize(("spares", "files", "stops"), [(True, 1, False), (True, 0, True), (False, 1, True)])
async def test_an_idle_stop_that_nobody_typed_spares_files_on_local_ssd(guest, spares, files, stops):
    give(guest, marked(idle_stop_s=20))
    (guest.folder / "ssd/lost+found").mkdir(parents=True)
    guest.command("lsblk", f"echo {guest.folder}/ssd")
    if files:
        guest.write("ssd/checkpoint", "1")
    assert bool(await run(guest, 40, spares_ssd=spares)) == stops


async def test_fields_of_a_later_release_are_passed_over(guest):
    give(guest, {mark.MARK: "ask=stop-1-x id=7 not-idle=5 idle=30 later=keep%3D9999999999"})
    assert await run(guest) == (30, "idle")


@pytest.mark.parametrize(
    "path", ["instance/id", "instance/attributes/hunter-mark", "instance/attributes/hunter-lease"]
)
async def test_it_stays_on_while_its_metadata_cannot_be_read(guest, path):
    guest.unreadable = path
    assert await run(guest, 40) is None


async def test_a_gap_in_sampling_starts_the_count_again(guest):
    assert await run(guest, 400, step_s=100) is None


@pytest.mark.parametrize(("instance", "ending"), [("7", None), ("8", (20, None))])
async def test_it_remembers_across_a_reboot_that_it_was_used_but_a_copy_of_its_disk_does_not(
    guest, instance, ending
):
    guest.command("who", CONSOLE)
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
