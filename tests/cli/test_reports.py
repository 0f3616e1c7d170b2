import csv
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from hunter.cli.app import invoke
from hunter.errors import UsageError
from hunter.wiring import Hunter


@pytest.fixture
def hunter(capsys, tmp_path, monkeypatch, own_logs):
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        assert invoke([*line.split(), "--demo"]) == code
        out, err = capsys.readouterr()
        return err if code else json.loads(out) if "--json" in line else out

    return run


@pytest.fixture
def posted(monkeypatch):
    texts = []

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            texts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Webhook) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("SLACK_WEBHOOK_URL", f"http://127.0.0.1:{server.server_port}/hook")
        yield texts
        server.shutdown()


def test_from_an_idle_machine_to_its_deletion(hunter):
    assert hunter("list --json")["machines"] == []
    [machine] = hunter("idle --json")["machines"]
    name = machine["name"]
    assert (machine["use"], machine["idle_hours"]) == ("idle", pytest.approx(24, abs=0.1))
    assert " ready " in hunter("list")
    assert "92%" in hunter("cost")
    assert f"{machine['owner']} 2" in hunter("quota")
    preview = hunter("cleanup")
    assert name in preview and "save $48.02 a day" in preview
    assert "add --yes" in hunter("cleanup --idle", code=2)
    assert hunter("cleanup --idle --yes --json")["deleted"] == [name]
    assert "No simulated machine is running." in hunter("idle")


def test_notify_posts_only_when_there_is_something_to_fix(hunter, posted):
    [machine] = hunter("idle --notify --json")["machines"]
    hunter(f"keep {machine['name']} 2d")
    assert "Kept until" in hunter("idle --notify")
    [text] = posted
    assert all(words in text for words in ("simulated", machine["name"], "Idle for 1d", "$48.02 a day"))


def test_csv_keeps_text_as_text(hunter, monkeypatch):
    monkeypatch.setenv("LOGNAME", '=1+1,"x"')
    for line, column in (("idle", "owner"), ("cost", "owner"), ("quota l4", "held_by")):
        [cell] = filter(None, (row[column] for row in csv.DictReader(io.StringIO(hunter(f"{line} --csv")))))
        assert cell.startswith('\'=1+1,"x"')


def test_stats_are_shaded(hunter):
    assert hunter("stats --csv").startswith("by,accelerator,zone,hour,tries,hits,hit_rate,wait_s,simulated")
    hunter("run l4 asia-southeast1-a --once", code=3)
    assert hunter("stats --json")["by_zone"] == [
        {
            "accelerator": "l4",
            "zone": "asia-southeast1-a",
            "tries": 1,
            "hits": 0,
            "hit_rate": 0,
            "wait_s": None,
        }
    ]
    assert "·" in hunter("stats").splitlines()[4] and "HOUR (UTC)" in hunter("stats l4")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("idle --notify", "SLACK_WEBHOOK_URL is not set"),
        ("cost --csv --json", "not both"),
        ("cost --since 7", "not a duration"),
        ("stats l5", "Unknown accelerator"),
    ],
)
def test_mistakes(hunter, line, words):
    assert words in hunter(line, code=2)


async def test_the_demo_reminds_a_newcomer_at_any_hour(tmp_path):
    (config := tmp_path / "config.toml").write_text('[idle]\nremind_at = "23:59:59"')
    async with Hunter.open(config, demo=True) as service:
        assert await service.notices.issue_due() == []
        machine = await service.plant_idle_machine("U0ANN")
        assert len(await service.notices.issue_due()) == 1
        assert await service.plant_idle_machine("U0ANN") is None  # as at a second start
        [reminder] = await service.notices.issue_due()
        await service.deleting.delete(await service.deleting.named([machine.name], service.me), service.me)
        assert await service.plant_idle_machine("U0ANN") is None
    assert [each.machine.name for each in reminder.findings.idle] == [machine.name]


async def test_only_the_demo_plants(tmp_path):
    (config := tmp_path / "config.toml").write_text("")
    async with Hunter.open(config) as service:
        with pytest.raises(UsageError, match="Only the demo"):
            await service.plant_idle_machine("ann")
