"""Runs the live check against the simulated cloud, a real sshd and a stand-in for PyTorch.

`python -m tests.live.rehearsal` takes a few minutes, and shows that the check itself works.
"""

import sys
import tempfile
import threading
from pathlib import Path

from tests.cli.project import Project, result_of
from tests.jobs import sshd

_ZONES = [f"us-central1-{letter}" for letter in "abc"]
_TORCH = """\
from types import SimpleNamespace as _Object
__version__ = "stand-in"
cuda = _Object(get_device_name=lambda: "no GPU")
def ones(size, device):
    return _Object(sum=lambda: _Object(item=lambda: float(size)))
"""


def _play_the_cloud(project, done, sells_out):
    """Machines do no work, and the zone of one that has stopped may sell out, so that it has to move."""
    seen = set()
    while not done.wait(0.2):
        for machine in project.now(project.gce.alive):
            if machine.status == "stopped" and sells_out:
                project.stock(machine.zone, machines=0)
            elif machine.status == "running" and machine.name not in seen:
                seen.add(machine.name)
                project.now(_rest, project.gce, machine.name)


def _rest(cloud, name, now):
    cloud.set_use(name, now, gpu_percent=0, cpu_percent=0)


def rehearse(folder, sells_out):
    (folder / "laptop").mkdir()
    with Project(folder / "laptop").serving() as project, sshd.serving(folder / "machine") as server:
        sshd.route(project, server)
        project.stock(*_ZONES)
        project.gce.settings.guest_script = True
        project.gce.settings.image = project.gce.settings.delete  # as quick
        project.env["PYTHONPATH"] = str(Path(__file__).parents[2])
        (server.folder / "torch.py").write_text(_TORCH)
        (server.folder / ".bash_profile").write_text("export PATH=$HOME/bin:$PATH PYTHONPATH=$HOME")
        done = threading.Event()
        cloud = threading.Thread(target=_play_the_cloud, args=(project, done, sells_out))
        cloud.start()
        try:
            check = [sys.executable, "-m", "tests.live.check", "--idle-s", "30"]
            unasked = result_of(project.spawn(*check))
            assert unasked.code == 2 and "--yes" in unasked.err, unasked.err
            assert not project.now(project.gce.history)
            code = project.spawn(*check, "--yes", stdout=None, stderr=None).wait()
        finally:
            done.set()
            cloud.join()
        report = (project.folder / "live-check.md").read_text()
        assert code == 0 and report.count("| ok |") == 6, report
        assert ("Its disk booted in" in report) == sells_out
        assert project.alive() == [] and not project.now(project.gce.images)
        assert "acme-ml" not in report and "PRIVATE KEY" not in report


if __name__ == "__main__":
    for sells_out in (True, False):
        with tempfile.TemporaryDirectory() as temporary:
            rehearse(Path(temporary), sells_out)
    print("Simulated: the live check passes against the stand-ins.")
