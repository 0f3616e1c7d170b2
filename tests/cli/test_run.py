import asyncio
import os
import signal
import threading
from functools import partialmethod

import pytest

from hunter.service.hunts import Hunts
from hunter.service.upkeep import Upkeep
from tests.cli.project import result_of, until
from tests.simulated.compute import Delay
from tests.simulated.network import Fault
from tests.world import SINGAPORE


@pytest.fixture
def slow_creates(hunter, project):
    """Creates that never end. An earlier quick stockout shows the engine that none is worth waiting for."""
    assert hunter("run l4 us-west1-a --once").code == 3
    project.stock(*SINGAPORE)
    project.gce.settings.success = Delay(600)


@pytest.fixture
def dead_heat(project, monkeypatch):
    """Singapore has stock, and takes no create until each of its zones has been sent one."""
    project.stock(*SINGAPORE)
    send, creates, all_sent = project.network.send, [], asyncio.Event()

    async def held(call):
        if project.gce.kind(call) == "create":
            creates.append(call)
            if len(creates) == len(SINGAPORE):
                all_sent.set()
            await all_sent.wait()
        return await send(call)

    monkeypatch.setattr(project.network, "send", held)


def signal_me_once(condition, number):
    def send():
        until(condition)
        os.kill(os.getpid(), number)

    thread = threading.Thread(target=send)
    thread.start()
    return thread


def test_a_win_says_how_to_log_in_and_how_to_delete(hunter, project, dead_heat):
    run = hunter("run l4:2 asia-southeast1 --parallel all --config config.toml")
    [name] = project.alive()
    assert run.code == 0
    assert f"Won {name}\n  g2-standard-24 in asia-southeast1-" in run.out and "$2.47/h" in run.out
    assert f"  gcloud compute ssh {name} --zone" in run.out
    assert "The race: 3 attempts" in run.out
    assert run.out.endswith(f"hunter delete {name} --config config.toml\n")
    assert "imulated" not in run.out + run.err
    assert '"event": "attempt.won"' in run.err


def test_of_several_hunts_the_gravest_ending_is_the_exit_code(hunter, project):
    project.stock("us-east4-a")
    project.gce.settings.region_quota["europe-west4"] = 0
    rows = {"won": "l4 us-east4-a", "empty": "l4 us-west1-a --once", "no-quota": "l4 europe-west4"}
    project.set("hunt", [{"name": name, "request": request} for name, request in rows.items()])
    run = hunter("run --json")
    assert (run.code, [hunt["state"] for hunt in run.json["hunts"]]) == (4, ["won", "timed_out", "failed"])
    again = hunter("run --only WON --only e* --json")
    assert (again.code, [hunt["key"] for hunt in again.json["hunts"]]) == (3, ["won", "empty"])
    assert [machine["name"] for machine in again.json["hunts"][0]["machines"]] == project.alive()
    assert "won, empty, no-quota" in hunter("run --only nothing").err


def test_options_beside_only_apply_to_those_rows(hunter, project):
    rows = [{"name": name, "request": "l4 us-east4-a --count 2 --disk 200"} for name in ("a", "b")]
    project.set("hunt", rows)
    shown = hunter("run --only a --count 3 --spot --dry-run").out
    assert "a: l4 us-east4-a --count 3 --spot --name a --disk 200" in shown and "b: " not in shown
    for words, fix in {"t4": "not both", "--key k": "name is its key", "--dryrun": "--dry-run"}.items():
        assert fix in hunter(f"run --only a {words}").err


def test_a_dry_run_shows_the_cost_and_creates_nothing(hunter, project):
    project.gce.settings.region_quota["us-east4"] = 0
    line = "run l4:2 asia-southeast1 us-east4 --count 2 --for 10h --dry-run"
    text, [plan] = hunter(line).out, hunter(f"{line} --json").json["plans"]
    assert "2 machines from 3 zones: $4.94/h, at most $49.37 for 10h." in text
    assert "Skipped us-east4: the NVIDIA_L4_GPUS quota is 0" in text and "cannot read buckets" in text
    assert f"duplicates in flight cost ${plan['worst_case_usd']:.2f}." in text
    assert [offering["zone"] for offering in plan["offerings"]] == SINGAPORE
    assert not project.now(project.gce.history)


def test_a_stuck_duplicate_is_exit_5_and_the_winner_is_still_listed(hunter, project, dead_heat, monkeypatch):
    project.network.faults.append(Fault("delete", "refuse", 10_000))
    with monkeypatch.context() as patch:
        # Not limits.settle_timeout, which would also cut short the wait for the winner's mark.
        patch.setattr(Upkeep, "settle", partialmethod(Upkeep.settle, timeout_s=1))
        run = hunter("run l4 asia-southeast1 --parallel all --json --config config.toml")
    [hunt] = run.json["hunts"]
    assert (run.code, len(hunt["machines"])) == (5, 1)
    assert hunt["unsettled"] and all(each["name"] in run.json["error"] for each in hunt["unsettled"])
    assert "`hunter cleanup --config config.toml`" in run.err
    project.network.faults.clear()
    assert hunter("cleanup").code == 0
    assert project.alive() == [hunt["machines"][0]["name"]]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_settles_what_is_in_flight(hunter, project, slow_creates, number):
    thread = signal_me_once(lambda: len(project.alive()) == 3, number)
    run = hunter("run l4 asia-southeast1 --parallel all --json")
    thread.join()
    assert (run.code, run.json["hunts"][0]["state"], project.alive()) == (128 + number, "cancelled", [])


def test_a_fault_of_our_own_still_winds_down(hunter, project, slow_creates, monkeypatch):
    async def broken(self, hunt_ids):
        async for _ in real(self, hunt_ids):
            if project.alive():
                raise ZeroDivisionError("on purpose")
        yield

    real = Hunts.follow
    monkeypatch.setattr(Hunts, "follow", broken)
    run = hunter("run l4 asia-southeast1-a --json")
    assert (run.code, run.json["hunts"][0]["state"], project.alive()) == (1, "cancelled", [])
    assert "on purpose" in run.json["error"] and "Traceback" in run.err


def test_a_second_signal_quits_and_cancel_finishes_the_job(hunter, project, slow_creates):
    project.network.faults.append(Fault("delete", "refuse", 10_000))
    child = project.spawn_hunter("run l4 asia-southeast1-a --json")
    until(project.alive)
    child.send_signal(signal.SIGHUP)
    until(lambda: project.network.faults[0].times < 10_000)
    child.send_signal(signal.SIGINT)
    run = result_of(child)
    assert (run.code, len(run.json["hunts"]), len(project.alive())) == (130, 1, 1)
    assert "`hunter cleanup`" in run.json["error"]
    project.network.faults.clear()
    assert (hunter("cancel 2").code, project.alive()) == (0, [])


def test_keep_alive_stays_until_it_is_interrupted_and_keeps_its_machine(hunter, project):
    project.stock("us-east4-a")
    thread = signal_me_once((project.folder / "ready").exists, signal.SIGINT)
    run = hunter("run l4 us-east4-a --spot --keep-alive --json --on-ready 'touch ready; sleep 600'")
    thread.join()
    [hunt], [name] = run.json["hunts"], project.alive()
    assert (run.code, hunt["deadline"], hunt["machines"][0]["name"]) == (130, None, name)
    assert run.json["hooks"] == [{"name": name, "exit_code": 143}]


def test_a_failing_hook_is_reported_once_and_the_machine_stays(hunter, project):
    project.stock("us-east4-a")
    line = r"""run l4 us-east4-a --key job --on-ready 'printf "[bold]hi\a\n"; exit 7'"""
    run, again = hunter(line), hunter(line)
    [name] = project.alive()
    assert (run.code, again.code) == (0, 0)
    assert f"[{name}] [bold]hi\n[{name}] The hook ended with exit code 7." in run.err
    assert name in again.out and "[bold]hi" not in again.err
