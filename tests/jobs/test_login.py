"""Against a real OpenSSH server on loopback."""

import asyncio
import getpass
import os
import shutil
import socket
import subprocess
import sys
import time
import weakref
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from hunter.errors import HunterError
from hunter.jobs import login
from hunter.model import Offering, Resource, Status
from hunter.support.clock import Clock
from tests.cli.project import script, until

SSHD = shutil.which("sshd", path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
pytestmark = pytest.mark.skipif(
    not (SSHD and shutil.which("ssh")), reason="needs OpenSSH's server and client"
)
AWKWARD = ["two words", "", "$HOME", "it's", "a;b", "*", "-n", "x\ny"]


class Server:
    def __init__(self, folder):
        self.folder, self.process = folder, None
        # Bound but not listening: sshd can have the port, and no other test is given it meanwhile.
        holder = socket.socket()
        weakref.finalize(self, holder.close)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        self.port = holder.getsockname()[1]
        if sys.platform != "linux":  # which alone lets the two share it
            holder.close()
        for name in ("host", "user"):
            self.new_key(name)
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nPidFile none\nStrictModes no\n"
            f"AuthorizedKeysFile {folder}/user.pub\nPasswordAuthentication no\n"
            "KexAlgorithms curve25519-sha256\n"
            f"KbdInteractiveAuthentication no\nPermitUserRC no\nSetEnv HOME={folder} TMPDIR={folder}\n"
        )
        (folder / "ssh_config").write_text(
            f"IdentityFile {folder}/user\nIdentityAgent none\nUserKnownHostsFile {folder}/known_hosts\n"
            f"GlobalKnownHostsFile /dev/null\nPort {self.port}\nUser {getpass.getuser()}\n"
        )
        offering = Offering("vast", "vast-1", "vast", "l4", "l4", 1)
        ssh = ("ssh", "-F", str(folder / "ssh_config"), "127.0.0.1")
        self.machine = Resource("box", "p", offering, "", status=Status.RUNNING, cloud_id="1", ssh=ssh)

    def new_key(self, name):
        (self.folder / name).unlink(missing_ok=True)
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.folder / name], check=True)

    def start(self):
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)  # which sshd insists on, as root
        log = self.folder / "sshd.log"
        log.write_text("")
        self.process = subprocess.Popen([SSHD, "-D", "-f", self.folder / "sshd_config", "-E", log])
        until(lambda: "Server listening" in log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log.read_text()

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait()

    def through_gcloud(self, monkeypatch, *words, first=":"):
        """The stand-in passes what follows `--` to ssh and, as gcloud does for a TPU, repeats a 255."""
        ssh = f'ssh -F {self.folder}/ssh_config -o StrictHostKeyChecking=no 127.0.0.1 "$@"'
        again = f"; code=$?; [ $code = 255 ] || exit $code; {ssh}" if "tpu-vm" in words else ""
        script(self.folder / "gcloud", f'{first}; until [ "$1" = -- ]; do shift; done; shift; {ssh}{again}')
        monkeypatch.setenv("PATH", f"{self.folder}{os.pathsep}{os.environ['PATH']}")
        offering = replace(self.machine.offering, provider="tpu" if "tpu-vm" in words else "gce")
        self.machine = replace(self.machine, offering=offering, ssh=("gcloud", *words, "box"))

    async def reach(self, on_wait=pytest.fail, timeout_s=120):
        async def look():
            return self.machine

        return await login.wait_until_open(look, Clock(), timeout_s, on_wait, prompts=False)

    def run(self, *words):
        argv = login.command_line(self.machine, words, prompts=False)
        return subprocess.run(argv, input="typed", capture_output=True, text=True, check=False)


@pytest.fixture
def server(tmp_path):
    started = Server(tmp_path)
    yield started
    started.stop()


@pytest.mark.parametrize("route", ["ssh", "compute ssh", "compute tpus tpu-vm ssh"])
async def test_a_command_runs_once_with_its_words_input_and_exit_code(server, monkeypatch, route):
    server.start()
    if route != "ssh":
        server.through_gcloud(monkeypatch, *route.split())
    await server.reach()
    done = server.run("sh", "-c", 'cat; printf "<%s>" "$@"; exit 255', "sh", *AWKWARD)
    assert (done.returncode, done.stdout) == (255, "typed" + "".join(f"<{word}>" for word in AWKWARD))


async def test_it_waits_for_a_boot_and_then_refuses_a_changed_host_key(server):
    reasons = []

    def boot(reason):
        reasons.append(reason)
        server.start()

    await server.reach(boot)
    assert len(reasons) == 1 and "Connection refused" in reasons[0]
    server.stop()
    server.new_key("host")
    server.start()
    with pytest.raises(HunterError, match=r"host key of box has changed.*ssh-keygen -R hunter\.box\.1"):
        await server.reach()
    server.machine = replace(server.machine, name="next-on-that-address")
    assert await server.reach() == server.machine


async def test_a_refused_key_is_waited_for_only_on_a_new_machine(server):
    (server.folder / "user.pub").write_text("")
    server.start()
    server.machine = replace(server.machine, offering=replace(server.machine.offering, provider="gce"))
    with pytest.raises(HunterError, match=r"log in to box: .*Permission denied"):
        await server.reach()
    server.machine = replace(server.machine, started_at=time.time())
    with pytest.raises(HunterError, match=r"log in to box in 0s: .*Permission denied"):
        await server.reach(timeout_s=0)


@pytest.mark.parametrize("provider", ["vast", "tpu"])
async def test_where_a_boot_can_take_long_a_key_is_waited_for_from_the_first_refusal(server, provider):
    (server.folder / "user.pub").write_text("")
    server.start()
    offering, waits = replace(server.machine.offering, provider=provider), []
    machine = replace(server.machine, offering=offering, created_at=time.time() - 3600)

    class Hurried(Clock):
        def now(self):
            return super().now() + 301 * len(waits)

    async def look():
        return machine

    with pytest.raises(HunterError, match=r"log in to box: .*Permission denied"):
        await login.wait_until_open(look, Hurried(), 120, waits.append, prompts=False)
    assert len(waits) == 1


async def test_gclouds_write_of_its_key_may_collide_with_the_mark(server, monkeypatch):
    server.start()
    said = "Could not add SSH key: Supplied fingerprint does not match current metadata fingerprint."
    first = f"mkdir {server.folder}/sent 2>/dev/null && echo '{said}' >&2 && exit 1"
    server.through_gcloud(monkeypatch, "compute", "ssh", first=first)
    reasons = []
    assert await server.reach(reasons.append) == server.machine and reasons == [said]


@pytest.mark.parametrize(
    ("said", "code", "fix"),
    [
        ("Permission denied (publickey).", 255, "ssh-add ~/.ssh/google_compute_engine"),
        ("Required compute.instances.getGuestAttributes permission", 1, "roles/compute.viewer"),
    ],
)
async def test_a_login_that_gcloud_cannot_make_names_its_fix(server, monkeypatch, said, code, fix):
    server.through_gcloud(monkeypatch, "compute", "ssh", first=f"echo '{said}' >&2; exit {code}")
    with pytest.raises(HunterError, match=f"Fix: .*{fix}"):
        await server.reach()


async def test_a_key_that_gcloud_is_still_spreading_is_waited_for_on_an_old_machine_too(server, monkeypatch):
    keys, reasons = server.folder / "user.pub", []
    key = keys.read_text()
    keys.write_text("")
    server.start()
    said = "Permission denied (publickey). ERROR: (gcloud.compute.ssh) Could not SSH into the instance."
    first = f"mkdir {server.folder}/sent 2>/dev/null && echo '{said}' >&2 && exit 1"
    server.through_gcloud(monkeypatch, "compute", "ssh", first=first)

    def wait(reason):
        reasons.append(reason)
        keys.write_text(key * (len(reasons) > 1))

    await server.reach(wait)
    assert reasons[0] == said and "Permission denied" in reasons[1]


async def test_another_error_from_gcloud_is_not_waited_out(server, monkeypatch):
    server.through_gcloud(monkeypatch, "compute", "ssh", first="echo 'ERROR: no active account' >&2; exit 1")
    with pytest.raises(HunterError, match="log in to box: ERROR: no active account"):
        await server.reach()


async def test_the_timeout_ends_a_try_that_hangs_and_its_children(server, monkeypatch):
    os.mkfifo(fifo := server.folder / "held")
    held = os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)
    server.through_gcloud(monkeypatch, "compute", "ssh", first=f"sleep 600 > {fifo}; exit 0")
    with pytest.raises(HunterError, match=r"log in to box in .*does not answer"):
        await server.reach(timeout_s=0.2)

    def has_no_writer():
        with suppress(BlockingIOError):
            return os.read(held, 1) == b""

    until(has_no_writer)
    os.close(held)


@pytest.mark.parametrize("route", ["ssh", "compute ssh"])
def test_a_port_is_forwarded(server, monkeypatch, route):
    server.start()
    if route != "ssh":
        server.through_gcloud(monkeypatch, *route.split())
    near = server.folder / "near"
    options = ["-L", f"{near}:127.0.0.1:{server.port}"]
    argv = login.command_line(server.machine, ["cat"], prompts=False, options=options)
    with subprocess.Popen(argv, stdin=subprocess.PIPE), socket.socket(socket.AF_UNIX) as client:
        until(lambda: client.connect_ex(str(near)) == 0)
        assert client.recv(7) == b"SSH-2.0"


def by_name(server, *, log_in=True):
    """The machine's block, and how OpenSSH runs with that before the test's own key and port."""
    [host] = asyncio.run(login.hosts([server.machine], log_in=log_in, prompts=False))
    file = server.folder / "by_name"
    file.write_text("\n".join([*host.lines(), "Host *", (server.folder / "ssh_config").read_text()]))
    return host, ["ssh", "-F", file, "-o", "BatchMode=yes", "box"]


def test_openssh_logs_in_by_name(server):
    server.start()
    line = ("ssh", "-p", str(server.port), f"{getpass.getuser()}@127.0.0.1")
    server.machine = replace(server.machine, ssh=line)
    host, ssh = by_name(server)
    assert host.settings["Port"] == str(server.port)
    assert subprocess.check_output([*ssh, "echo in"], stdin=subprocess.DEVNULL) == b"in\n"
    assert "hunter.box.1" in (server.folder / "known_hosts").read_text()


@pytest.mark.parametrize(
    ("route", "setting"),
    [
        ("compute ssh", "hostname 192.0.2.7"),
        ("compute ssh --tunnel-through-iap", "proxycommand gcloud compute start-iap-tunnel box 22 --listen"),
        ("compute tpus tpu-vm ssh --tunnel-through-iap", "iap box --quiet -- -W localhost:22"),
    ],
)
def test_a_block_has_gclouds_user_key_and_tunnel(server, monkeypatch, route, setting):
    server.start()
    server.through_gcloud(monkeypatch, *route.split(), first="echo Generating a key pair.")
    server.machine = replace(server.machine, ip="192.0.2.7")
    host, ssh = by_name(server)
    read = subprocess.check_output([*ssh, "-G"], stdin=subprocess.DEVNULL, text=True)
    assert (host.settings["User"], host.problem) == (getpass.getuser(), None)
    assert setting in read and "identityfile ~/.ssh/google_compute_engine" in read


def test_a_block_without_a_login_says_what_it_lacks(server, monkeypatch):
    server.through_gcloud(monkeypatch, "compute", "ssh", first="echo nobody; echo Refused. >&2; exit 1")
    server.machine = replace(server.machine, ip="192.0.2.7")
    host, _ = by_name(server)
    assert "User" not in host.settings and "no User, as logging in failed: Refused." in host.problem
    assert by_name(server, log_in=False)[0].problem is None


@pytest.mark.parametrize("line", [(), ("ssh", "root@a\n  ProxyCommand b"), ("ssh", "%d x@a")])
def test_a_missing_or_odd_address_is_left_out(server, line):
    server.machine = replace(server.machine, ssh=line)
    host, _ = by_name(server)
    assert not host.settings and "left out" in host.problem
