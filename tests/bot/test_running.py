"""The whole bot over loopback sockets, on real time."""

import asyncio
import json
import os
import re
import signal
import sys
from contextlib import asynccontextmanager
from types import SimpleNamespace

import aiohttp
import pytest
from typer.testing import CliRunner

from bot.delivery.api import proxy_for
from bot.delivery.writer import Pace
from bot.running.bot import Bot
from bot.running.main import app, stand_in
from bot.running.socket import _CONNECT_S
from bot.running.tokens import Tokens
from hunter.clouds.reading import config_class
from hunter.errors import HunterError, UsageError
from hunter.journal.database import open_journal
from hunter.support.clock import Clock
from tests.bot.office import ZONE
from tests.bot.strict import Fault, Undelivered, User, Workspace, serve
from tests.simulated.compute import ComputeCloud, Delay
from tests.world import World

QUICK = Pace(channel_gap_s=0, card_gap_s=0, edits_per_second=100, retry_s=0.05)


@pytest.fixture
async def slack(world, monkeypatch):
    # Each is only an upper bound, which a busy machine could reach.
    monkeypatch.setattr("bot.running.bot._VERIFY_S", 30)
    monkeypatch.setattr("bot.running.bot._DRAIN_S", 30)
    monkeypatch.setattr("bot.running.socket._CONNECT_S", 30 / QUICK.retry_s)
    settings = world.gce.settings
    settings.stockout = settings.success = settings.delete = Delay(0.05)
    async with serve(Workspace()) as slack:
        slack.workspace.deadline_s = 30  # the machine may be busy
        world.set("slack", api_url=slack.api_url, port=0, stop_timeout="60s")
        yield slack
        assert slack.workspace.complaints == []


@asynccontextmanager
async def running(world, tokens):
    async with world.process(crash=True) as service:
        bot, stop = Bot(service, tokens, QUICK), asyncio.Event()
        task = asyncio.create_task(bot.run(stop))
        try:
            while not bot.started.is_set() and not task.done():
                await asyncio.sleep(0.01)
            if task.done():
                await task
            yield f"http://127.0.0.1:{bot.port}"
        finally:
            stop.set()
            await task


def socket_tokens(slack):
    return Tokens(slack.bot_token, slack.app_token)


async def fetch(url, method="GET", **request):
    async with aiohttp.request(method, url, **request) as response:
        return response.status, await response.text()


async def until_health(url, status):
    async with asyncio.timeout(30):
        while (await fetch(f"{url}/healthz"))[0] != status:
            await asyncio.sleep(0.02)


async def test_a_stopped_bot_pauses_its_hunt_and_the_next_one_wins_it(world, slack):
    you = User(slack)
    async with running(world, socket_tokens(slack)) as url:
        await slack.socket.connected()
        await you.type(f"/gpu l4 {ZONE}")
        card = await you.sees("No capacity", button="Cancel")
        assert 'gpu_hunter_hunts{state="hunting"} 1.0\n' in (await fetch(f"{url}/metrics"))[1]
        assert (await fetch(f"{url}/slack/events", "POST"))[0] == 404
        with pytest.raises(HunterError, match="Another bot"):
            async with running(world, socket_tokens(slack)):
                pass
        assert slack.socket.handshakes == 1
    await slack.workspace.until(lambda: "Paused" in card.text)
    world.stock([ZONE])
    world.clock.epoch += 3600
    async with running(world, socket_tokens(slack)):
        await you.sees("is yours")
        await slack.workspace.until(lambda: "Won" in card.text)


async def test_the_watchdog_replaces_a_socket_that_stays_down(world, slack, monkeypatch):
    async with running(world, socket_tokens(slack)) as url:
        await until_health(url, 200)
        monkeypatch.setattr("bot.running.socket._CONNECT_S", _CONNECT_S)  # which ends a refused try
        slack.socket.refuse_handshakes = True
        slack.socket.drop()
        await until_health(url, 503)
        await slack.workspace.until(lambda: slack.socket.handshakes > 1)
        slack.socket.expire_tickets()
        slack.socket.refuse_handshakes = False
        await until_health(url, 200)
        assert "cancel" in (await User(slack).ask("/gpu help")).text


async def trouble(url):
    await until_health(url, 503)
    return json.loads((await fetch(f"{url}/healthz"))[1])


async def test_health_names_a_deleted_journal_and_the_fix(world, slack, tmp_path):
    async with open_journal(path := tmp_path / "journal.db", Clock()) as journal:
        world.disk = SimpleNamespace(journal=lambda *_: asyncio.sleep(0, journal), locks=world.disk.locks)
        async with running(world, socket_tokens(slack)) as url:
            await until_health(url, 200)
            path.unlink()
            health = await trouble(url)
    assert (health["journal"], health["cloud"]) == (False, True)
    assert re.search("was deleted.*Restart the hunter", health["trouble"][0])


async def test_health_names_a_refused_delete_and_the_fix_until_it_goes_through(world, slack):
    world.stock([ZONE])
    world.gce.settings.denied = ["compute.instances.delete"]
    async with running(world, socket_tokens(slack)) as url, world.process() as service:
        [machine] = (await service.hunt(f"l4 {ZONE}")).machines
        await until_health(url, 200)
        with pytest.raises(HunterError):
            await service.delete(machine.name)
        health = await trouble(url)
        assert (health["journal"], health["cloud"]) == (True, False)
        assert re.search(rf"{machine.name}.*compute\.instances\.delete.*role", health["trouble"][0])
        world.gce.settings.denied = []
        await until_health(url, 200)


async def test_http_mode_takes_only_a_good_and_fresh_signature(world, slack):
    you = User(slack)
    async with running(world, Tokens(slack.bot_token, signing_secret=slack.signing_secret)) as url:
        for signature in ("forged", "stale"):
            slack.use_http(f"{url}/slack/events", signature)
            with pytest.raises(Undelivered, match="401"):
                await you.type("/gpu l4")
        for junk in (b"{", b"[]", b"payload=1", b"\xff", b""):
            assert (await fetch(f"{url}/slack/events", "POST", data=junk))[0] in (400, 401)
        slack.use_http(f"{url}/slack/events")
        assert "No hunts" in (await you.ask("/gpu status")).text
        assert (await fetch(f"{url}/healthz"))[0] == 200


async def test_a_port_that_is_taken_is_named(world, slack):
    world.set("slack", port=int(slack.url.rpartition(":")[2]))
    with pytest.raises(HunterError, match="Cannot listen on"):
        async with running(world, socket_tokens(slack)):
            await asyncio.sleep(0)


@pytest.mark.parametrize(
    ("method", "variable"), [("auth.test", "SLACK_BOT_TOKEN"), ("apps.connections.open", "SLACK_APP_TOKEN")]
)
async def test_a_refused_token_is_named(world, slack, method, variable):
    slack.api.faults.append(Fault(method, times=9, error="invalid_auth"))
    with pytest.raises(HunterError, match=variable) as refusal:
        async with running(world, socket_tokens(slack)):
            await asyncio.sleep(0)
    assert refusal.value.exit_code == 1


@pytest.mark.parametrize(
    ("environment", "named"),
    [
        ({"SLACK_APP_TOKEN": "xapp-1"}, "SLACK_BOT_TOKEN is not set"),
        ({"SLACK_BOT_TOKEN": "xoxb-1"}, "Set SLACK_APP_TOKEN"),
        ({"SLACK_BOT_TOKEN": "xoxb-1", "SLACK_APP_TOKEN": "xapp\n1"}, "SLACK_APP_TOKEN holds"),
    ],
)
def test_missing_or_mangled_tokens_are_named(monkeypatch, environment, named):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(UsageError, match=named):
        Tokens.from_environment()


def test_a_proxy_is_for_slack_and_never_for_loopback(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:3128")
    assert proxy_for("https://slack.com/api/") == "http://127.0.0.1:3128"
    assert proxy_for("http://127.0.0.1:8081/api/") is None
    monkeypatch.setenv("NO_PROXY", "slack.com")
    assert proxy_for("https://hooks.slack.com/commands/1") is None


def test_the_manifest_follows_the_config_and_the_mode(tmp_path):
    (config := tmp_path / "config.toml").write_text('[slack]\ncommand = "/tpu"\n')
    arguments, url = ["manifest", "--config", str(config)], "https://bot.example/slack/events"
    socket, http = (
        json.loads(CliRunner().invoke(app, a).stdout) for a in (arguments, [*arguments, "--url", url])
    )
    assert socket["oauth_config"]["scopes"]["bot"] == ["commands", "chat:write"]
    assert socket["settings"]["socket_mode_enabled"] and not http["settings"]["socket_mode_enabled"]
    assert socket["features"]["slash_commands"][0]["command"] == "/tpu"
    assert json.dumps(http).count(url) == 3
    assert socket["features"]["app_home"]["messages_tab_read_only_enabled"] is False


async def test_the_demo_needs_no_tokens_reminds_at_once_and_ends_cleanly(tmp_path):
    pipe, environment = asyncio.subprocess.PIPE, os.environ | {"HTTPS_PROXY": "http://127.0.0.1:9"}
    bot = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "bot", "--demo"), cwd=tmp_path, env=environment, stdout=pipe, stderr=pipe
    )
    try:
        async with asyncio.timeout(60):
            page = re.search(r"http://\S+", (await bot.stdout.readline()).decode())[0]
            assert (await fetch(page))[0] == 200
            awaited = {"socket.connected", "notice.issued"}
            while awaited:
                awaited.discard(json.loads(await bot.stderr.readline())["event"])
            bot.send_signal(signal.SIGTERM)
            _, logs = await bot.communicate()
    finally:
        if bot.returncode is None:
            bot.kill()
            await bot.communicate()
    assert bot.returncode == 0 and b'"error"' not in logs


async def test_the_demo_keeps_the_configs_admins_and_has_quota_for_every_gpu(world):
    world.set("slack", users=["U0ELSE"])
    async with stand_in(config_class().model_validate(world.config)) as (config, _, _):
        assert config.slack.admins == ("U0ADMIN",) and not config.slack.users
    async with World(gce=ComputeCloud.demo(0, world.now)).process() as service:
        for gpu in ("h200", "b200"):
            plan = await service.hunts.plan(service.hunts.parse(f"{gpu}:8 spot", service.me), service.me)
            assert plan.offerings and not plan.error
