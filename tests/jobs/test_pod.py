"""A TPU pod's hosts, each a real OpenSSH server on loopback."""

from dataclasses import replace
from functools import partial

from hunter.jobs.link import Phase
from hunter.jobs.pod import PodLink
from hunter.jobs.ssh import SshLink
from hunter.model import Host, Job
from hunter.support.clock import Clock
from tests.jobs import sshd
from tests.jobs.test_guest import is_alive, pytestmark  # noqa: F401

FAILS = """echo "$HUNTER_INDEX of $HUNTER_NODES at $MASTER_ADDR $PET_NPROC_PER_NODE"
if [ $HUNTER_INDEX = 1 ]; then touch model; until [ -s {0}/pid ]; do sleep 0.02; done; exit 9; fi
echo $$ > pid; while :; do sleep 0.2; echo; done"""


async def test_one_hosts_failure_ends_the_others_and_results_come_from_all(tmp_path):
    output, got = bytearray(), tmp_path / "got"

    async def show(data):
        output.extend(data)

    with sshd.serving(tmp_path / "0") as first, sshd.serving(tmp_path / "1") as second:
        hosts = (Host("127.0.0.2", first.machine.ssh), Host("127.0.0.3", second.machine.ssh))
        connect = partial(SshLink, Job(("unused",), "unused", fetch=("model", "none")), clock=Clock())
        link = PodLink(replace(first.machine, hosts=hosts), connect)
        try:
            await link.start("1.1", ["bash", "-c", FAILS.format(first.folder)], {"HUNTER_INDEX": "7"}, 1, ())
            while (report := await link.follow("1.1", got / "log", show)).phase is Phase.RUNNING:
                pass
            assert not is_alive(int((first.folder / "pid").read_text()))
            found = await link.results("1.1")
            await link.fetch("1.1", got, found.size, lambda done, total: None)
        finally:
            await link.stop("1.1")
            await link.close()
    assert report.exit_code == 9 and (got / "2/model").exists() and found.missing == ["none"]
    assert output.startswith(b"0 of 2 at 127.0.0.2 \n") and output.endswith(
        b"failed]\n1 of 2 at 127.0.0.2 \n"
    )
    assert (got / "log").read_text() == (got / "1/log").read_text()
