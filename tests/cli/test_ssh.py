import pytest

from tests.cli.project import result_of, script

ZONE = "us-central1-a"


@pytest.fixture
def machines(hunter, project):
    """A running machine and a stopped one."""
    project.stock(ZONE)
    up, down = hunter(f"run l4 {ZONE} --count 2 --json").json["hunts"][0]["machines"]
    hunter(f"stop {down['name']}")
    return up, down


def test_running_machines_have_a_login_line_and_a_host_block(hunter, project, machines):
    up, down = machines
    for line in ("list", "status 1"):
        shown = hunter(line).out
        assert f"{up['name']}: {up['ssh']}\n" in shown and f"{down['name']}: " not in shown
    script(project.folder / "bin/gcloud", "echo ann_example_com")
    block = hunter("ssh-config").out
    assert block.startswith(f"Host {up['name']}\n  User ann_example_com\n  HostName {up['ip']}\n")
    assert block.count("Host ") == 1 and hunter(f"ssh-config {up['name']}").out == block
    refused = hunter(f"ssh-config {down['name']}")
    assert (refused.code, refused.out) == (2, "") and "is stopped" in refused.err


def test_with_no_terminal_a_port_is_forwarded_without_a_shell(project, machines):
    script(project.folder / "bin/gcloud", 'echo "$@"')
    sent = result_of(project.spawn_hunter(f"ssh {machines[0]['name']} -L 1:localhost:2 -L [::1]:3:db:4")).out
    assert "-- -L 1:localhost:2 -L [::1]:3:db:4 -o ExitOnForwardFailure=yes -N" in sent


@pytest.mark.parametrize("forward", ["8888", "0:localhost:1", "1:localhost:70000", "'1:a b:2'"])
def test_a_bad_forward_is_refused(hunter, forward):
    result = hunter(f"ssh box -L {forward}")
    assert result.code == 2 and "-L 8888:localhost:8888" in result.err


def test_exec_and_a_pods_worker_go_by_a_short_name(hunter):
    hunter("run tpu-v3-32 europe-west4-a --name pod --demo")
    assert hunter("ssh pod --worker 3 --demo").code == 0
    assert "Its last is 3" in hunter("ssh pod --worker 4 --demo").err
    ran = hunter("exec pod --demo -- train --demo")
    assert ran.code == 0 and "would run: train --demo" in ran.out
    for line in ("exec pod --demo", "exec pod --demo train", "exec pod --demo train -- more"):
        refused = hunter(line)
        assert refused.code == 125 and "after --" in refused.err


def test_the_plan_for_nodes_says_if_the_firewall_keeps_them_apart(hunter, project):
    project.stock(ZONE)
    project.gce.settings.ssh_from = None
    project.set("presets", two={"nodes": 2})
    shown = hunter(f"run l4 {ZONE} --preset two --dry-run -- torchrun --standalone train.py")
    assert shown.code == 0 and "2 machines from" in shown.out
    assert "reach each other" in shown.out and "does not span" in shown.out
