"""Gives a `Project` a host named lab, and workers: each a home folder, behind a stand-in for ssh."""

import os
import shlex
import signal
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.cli.project import script


@contextmanager
def lab_of(project):
    """Yields lab's home. Its commands find the programs in its own bin first."""
    lab, worker = (project.folder / name for name in ("lab", "worker"))
    for home in (lab, worker):
        (home / "bin").mkdir(parents=True)
    script(worker / "bin/nvidia-smi", "")
    path = project.env["PATH"]
    (worker / ".bash_profile").write_text(f"PATH={worker}/bin:{path}")
    names = ("NO_GCE_CHECK", "GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_PROJECT")
    google = shlex.join(f"{name}={project.env[name]}" for name in names)
    for name in ("ssh", "gcloud"):
        script(
            project.folder / "bin" / name,
            f'echo "$*" >> {project.folder}/logins; for last; do :; done\n'
            f'case "$*" in *" lab "*) home={lab}; set -- {google};; *) home={worker}; set --;; esac\n'
            "cd $home; exec 3<&0\n"
            # The command outlives the client, as under sshd.
            f'setsid -w env -i HOME=$home PATH=$home/bin:{path} "$@" bash -c "$last" <&3 3<&- & wait',
        )
    project.stock("us-central1-a")
    try:
        yield lab
    finally:
        kill_all(lab)
        kill_all(worker)


def processes(home):
    """The command line of each process that has this home folder, by its ID."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.fsencode(f"HOME={home}") in (entry / "environ").read_bytes().split(b"\0"):
                found[int(entry.name)] = (entry / "cmdline").read_text().replace("\0", " ")
    return found


def kill_all(home):
    while found := processes(home):
        for pid in found:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
