"""A fresh CI runner, and what an earlier one left."""

from tests.simulated.network import Fault

ZONE = "us-central1-a"


def test_a_new_journal_names_and_deletes_what_another_made(hunter, project):
    project.stock(ZONE)
    assert hunter(f"run l4 {ZONE} --name ci-41 --key ci-41 --owner ci").code == 0
    [name] = project.alive()
    project.set("database", "fresh.db")
    by_prefix = hunter("delete --prefix ci-41- --yes")
    assert by_prefix.code == 0 and name in by_prefix.out
    assert hunter("list --json").json["machines"] == []
    assert [(m["name"], m["team"]) for m in hunter("list --team --unmanaged --json").json["machines"]] == [
        (name, True)
    ]
    assert "Other journals handed over 1 " in hunter("list --team").out
    assert "add --owner" in hunter("delete --key ci-41 --yes").out
    assert hunter(f"delete {name} --owner ci --yes").code == hunter("delete --key '' --yes").code == 2
    project.network.faults.append(fault := Fault("list", "refuse", times=99))
    assert (hunter("delete --key ci-41 --owner ci --yes").code, project.alive()) == (5, [name])
    fault.times = 0
    assert hunter("delete --key ci-41 --owner ci --yes --json").json["deleted"] == [name]
    assert project.alive() == []
