"""Makes every machine of a `Project` a login to one real OpenSSH server on loopback."""

import shutil
from contextlib import contextmanager

from tests.cli.project import script
from tests.jobs.test_login import Server


@contextmanager
def serving(folder):
    """`folder` is the machines' home."""
    (folder / "bin").mkdir(parents=True)
    script(folder / "bin/nvidia-smi", "")
    (folder / ".bash_profile").write_text(
        "echo welcome; PATH=$HOME/bin:$PATH; export TOKEN=profile FROM=profile"
    )
    server = Server(folder)
    server.start()
    try:
        yield server
    finally:
        server.stop()


def route(project, server):
    """The last word is the remote command, for `ssh` and `gcloud` alike."""
    ssh = f"{shutil.which('ssh')} -F {server.folder}/ssh_config -o StrictHostKeyChecking=no -o LogLevel=ERROR"
    for name in ("ssh", "gcloud"):
        record = f'echo "$*" >> {project.folder}/logins; echo $$ > {project.folder}/login.pid'
        script(project.folder / "bin" / name, f'{record}; for last; do :; done; exec {ssh} 127.0.0.1 "$last"')
    project.stock("us-central1-a")
