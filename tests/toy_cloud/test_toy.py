import pytest

from hunter import Hunter, HunterError, UsageError, clouds
from hunter.catalog.accelerators import table
from hunter.jobs import login
from tests.toy_cloud.cloud import MACHINES


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setattr(clouds, "PACKAGES", [*clouds.PACKAGES, "tests.toy_cloud"])  # its line in the wiring
    monkeypatch.setitem(table("places.toml"), "clouds", ["vast", "toy"])
    (tmp_path / "config.toml").write_text("[toy]\nquota = 2\n")
    return tmp_path / "config.toml"


async def test_it_wins_a_hunt_and_its_machine_can_be_used_and_deleted(config):
    async with Hunter.open(config) as hunter:
        [machine] = (await hunter.hunt("l4 toy")).machines
        assert (machine.offering.zone, list(MACHINES)) == ("full", [machine.name])
        assert login.command_line(machine, ["ls"]) == ["toysh", machine.name, "ls"]
        assert (await hunter.idle.review()).assessments[0].use == "unknown"
        with pytest.raises(HunterError, match="cannot stop"):
            await hunter.machines.stop(machine.name, hunter.me)
        await hunter.delete(machine.name)
    assert not MACHINES


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("l4 toy --disk 50", "Toys have no disks"),
        ("l4 toy --spot", "not sold as Spot"),
        ("t4 toy", "no t4 in toy"),
    ],
)
async def test_its_own_rules_judge_requests(config, text, error):
    async with Hunter.open(config) as hunter:
        with pytest.raises(UsageError, match=error):
            await hunter.hunt(text)


async def test_its_own_advice_on_quota_is_given(config):
    async with Hunter.open(config) as hunter:
        assert (await hunter.hunt("l4 toy --count 3")).hunt.error.endswith("Buy more shoes.")


async def test_its_section_is_checked_like_any_other(config):
    config.write_text("[toy]\nrakcs = []\n")
    with pytest.raises(UsageError, match=r"Did you mean toy\.racks"):
        async with Hunter.open(config):
            pass
