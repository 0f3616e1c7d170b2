"""`--via` through real OpenSSH on loopback: a second hand-over, and the memory of driving 50 workers."""

import fcntl
import os
import re
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

from tests.benchmarks.tables import table, verdicts
from tests.cli.project import Project, result_of, script, until
from tests.jobs import sshd
from tests.via.shell import kill_all, processes

_WORKERS, _ROUNDS = 50, 3
_RUN = "run l4 us-central1-a --via lab"


def main():
    with tempfile.TemporaryDirectory() as temporary:
        here, lab, worker = (Path(temporary, name) for name in ("here", "lab", "worker"))
        (here / "src").mkdir(parents=True)
        with Project(here).serving() as project, sshd.serving(lab) as host, sshd.serving(worker) as workers:
            route(project, host, workers)
            script(lab / "bin/hunter", f'exec {sys.executable} -P -m hunter "$@"')
            try:
                hand_over_s, mb = _hand_overs(project, lab), _memory(project, lab, worker)
            finally:
                kill_all(lab)
                kill_all(worker)
    rows = [
        ("A second hand-over, with a 50 MB folder", "under 5 s", f"{hand_over_s:.1f} s", hand_over_s < 5),
        (f"Resident memory of the host with {_WORKERS} workers", "under 1 GB", f"{mb:.0f} MB", mb < 1000),
    ]
    print(table(["Measure", "Target", "Measured", "Result"], verdicts(rows)))


def route(project, host, workers):
    """The host's logins reach the workers' server, and it has Google credentials of its own."""
    ssh = f"{shutil.which('ssh')} -o StrictHostKeyChecking=no -o LogLevel=ERROR"
    script(project.folder / "bin/ssh", f'exec {ssh} -F {host.folder}/ssh_config -o HostName=127.0.0.1 "$@"')
    to_worker = f'{ssh} -F {workers.folder}/ssh_config 127.0.0.1 "$last"'
    script(host.folder / "bin/ssh", f"for last; do :; done; exec {to_worker}")
    script(
        host.folder / "bin/gcloud", f"for last; do :; done; {to_worker}"
    )  # which stays, as the real one does
    (gcloud := host.folder / ".config/gcloud").mkdir(parents=True)
    shutil.copy(project.folder / "key.json", gcloud / "application_default_credentials.json")
    (host.folder / ".bashrc").write_text(
        "export PATH=$HOME/bin:$PATH NO_GCE_CHECK=true GOOGLE_CLOUD_PROJECT=acme-ml"
    )
    project.gce.settings.gpu_quota = 2 * _WORKERS
    project.stock("us-central1-a", machines=2 * _WORKERS)


def _hunter(project, line):
    done = result_of(project.spawn_hunter(line))
    assert done.code == 0, done.err
    return done


def _hand_overs(project, lab):
    seconds = []
    for _ in range(1 + _ROUNDS):
        for number in range(500):
            (project.folder / f"src/{number}.bin").write_bytes(os.urandom(100_000))
        began = time.monotonic()
        _hunter(project, f"{_RUN} --async --workdir src --rm -- true")
        seconds.append(time.monotonic() - began)
        until(lambda: not processes(lab))
        assert not project.alive(), [log.read_text() for log in lab.rglob("hunter.db.logs/*")]
    return median(seconds[1:])


def _memory(project, lab, worker):
    """The peak sum over its processes, which counts shared pages many times. The laptop follows meanwhile."""
    script(worker / "bin/job", f"touch {worker}/began.$HUNTER_ITEM; exec flock -s {worker}/gate true")
    with (worker / "gate").open("w") as gate, (project.folder / "said").open("w") as said:
        fcntl.flock(gate, fcntl.LOCK_EX)
        following = project.spawn_hunter(f"{_RUN} --count {_WORKERS} --rm -- job", stderr=said)
        peak, give_up_at = 0, time.monotonic() + 600
        while len(list(worker.glob("began.*"))) < _WORKERS:
            assert following.poll() is None and time.monotonic() < give_up_at
            time.sleep(1)
            peak = max(peak, _resident_mb(lab))
        running = processes(lab).values()
        assert sum("/ssh " in line for line in running) >= _WORKERS and "/gcloud " not in str(running)
    assert following.wait(600) == 0 and not project.alive(), (project.folder / "said").read_text()[-3000:]
    return peak


def _resident_mb(home):
    total = 0
    for pid in processes(home):
        with suppress(OSError, TypeError):
            total += int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
    return total / 1000


if __name__ == "__main__":
    main()
