"""The scripts that run on a machine, through a real OpenSSH server on loopback."""

import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from hunter.clouds.reading import load
from hunter.clouds.vast import body
from hunter.jobs import archive, workdir
from hunter.jobs.link import Phase, Sign
from hunter.jobs.ssh import SshLink
from hunter.model import Job
from hunter.support.clock import Clock
from tests.cli.project import script, until
from tests.jobs import sshd
from tests.jobs.test_login import pytestmark  # noqa: F401
from tests.jobs.test_options import write

WAIT = "until [ -e ~/go ]; do sleep 0.02; done"


class Box:
    """One machine, and a job on it."""

    def __init__(self, server, folder):
        self.server, self.home, self.folder = server, server.folder, folder
        self.here = self.home / "gpu-hunter/box"
        self.link, self.output = None, b""

    async def job(self, files=None, **options):
        await self.close()
        if files is not None:
            write(self.folder, {f"src/{name}": text for name, text in files.items()} | {"config.toml": ""})
            (self.folder / "src").mkdir(exist_ok=True)
            found = workdir.scan(self.folder / "src", load(self.folder / "config.toml"), ())
            path, at = archive.pack(found.root, found.entries, self.folder / "packed")
            options |= {"has_workdir": True, "archive": path, "manifest_at": at, "digest": found.digest}
        self.options = Job(("unused",), "unused", **options)
        await self.change()
        return await self.link.upload((), lambda done, total: None)

    async def change(self, **options):
        await self.close()
        self.options = replace(self.options, **options)
        self.link = SshLink(self.options, self.server.machine, Clock())

    async def start(self, name, text, unsafe=(), **env):
        await self.link.start(name, ["bash", "-c", text], env, int(name.partition(".")[0]), unsafe)

    async def run(self, name, text, unsafe=(), **env):
        await self.start(name, text, unsafe, **env)
        return await self.follow(name)

    async def set_up(self, **env):
        await self.link.start(self.options.setup_name, [self.options.setup], env, None, ())
        return await self.follow(self.options.setup_name)

    async def follow(self, name):
        self.output = b""

        async def show(data):
            self.output += data

        while (report := await self.link.follow(name, None, show)).phase is Phase.RUNNING:
            pass
        return report

    async def fetch(self, name):
        """What was found, and each file or link that came."""
        found, got = await self.link.results(name), self.folder / "got" / name
        await self.link.fetch(name, got, found.size, lambda done, total: None)
        return found, {
            str(path.relative_to(got)): f"-> {path.readlink()}"
            if path.is_symlink()
            else path.read_text().strip()
            for path in got.rglob("*")
            if path.is_symlink() or path.is_file()
        }

    def reboot(self, name):
        (self.here / name / "pid").write_text("99999999 another-boot\n")
        os.utime(self.here / name / "pid", (self.booted_at,) * 2)

    async def close(self):
        if self.link:
            await self.link.close()


@pytest.fixture
async def box(tmp_path, tmp_path_factory):
    with sshd.serving(tmp_path_factory.mktemp("machine")) as server:
        yield (box := Box(server, tmp_path))
        (box.home / "go").touch()
        await box.close()


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return False


# Between the user and the command


@pytest.mark.skipif(not shutil.which("zsh"), reason="needs zsh")
@pytest.mark.parametrize("file", [".bash_profile", ".bashrc"])
async def test_a_profile_that_starts_zsh_does_not_take_the_commands_place(box, file):
    with (box.home / file).open("a") as profile:
        profile.write("\nexport SEEN=yes\nexec zsh\nexit\n")
    await box.job()
    assert await box.link.has_driver()
    assert (await box.run("1.1", "echo $SEEN; exit 3")).exit_code == 3 and box.output == b"yes\n"


async def test_python_is_supplied_where_there_is_only_python3_and_gives_way_to_a_real_one(box):
    (box.home / "only").mkdir()
    for program in ("bash", "mkdir", "chmod", "cat", "diff"):
        (box.home / "only" / program).symlink_to(shutil.which(program))
    script(box.home / "only/python3", 'echo "python3 got $1"')
    (box.home / ".bash_profile").write_text("PATH=$HOME/only")
    await box.job()
    await box.link.start("1.1", ["python", "a b"], {}, 1, ())
    assert (await box.follow("1.1")).exit_code == 0 and box.output == b"python3 got a b\n"
    script(box.home / "only/python", "echo real")
    assert (await box.run("2.1", "python")).exit_code == 0 and box.output == b"real\n"


async def test_on_vast_a_job_gets_its_containers_environment(box):
    (box.home / "conda").mkdir()
    script(box.home / "conda/python", 'echo "the image has $LIBS, $FROM and ${CONTAINER_API_KEY-no key}"')
    container = {"PATH": f"{box.home}/conda:{os.defpath}", "LIBS": "a b\nc", "FROM": "container"}
    onstart = body._SAVE_ENVIRONMENT.replace("/root", str(box.home))
    subprocess.run(["/bin/sh", "-c", onstart], env=container | {"CONTAINER_API_KEY": "k"}, check=True)  # noqa: ASYNC221
    await box.job()
    assert (await box.run("1.1", "python")).exit_code == 0
    assert box.output == b"the image has a b\nc, profile and no key\n"


async def test_with_no_proof_of_a_start_there_is_no_exit_code(box):
    (box.home / ".bash_profile").write_text("builtin exec true")
    await box.job()
    report = await box.run("1.1", "true")
    assert (report.phase, report.exit_code) == (Phase.UNSTARTED, None)


async def test_the_users_ssh_config_neither_breaks_a_job_nor_leaves_a_connection(box):
    master = f"ControlMaster auto\nControlPersist 60\nControlPath {box.home}/master"
    with (box.home / "ssh_config").open("a") as config:
        config.write(f"RemoteCommand tmux new -A\nRequestTTY force\n{master}\n")
    await box.job()
    assert (await box.run("1.1", "echo ran")).exit_code == 0 and box.output == b"ran\n"
    assert not (box.home / "master").exists()


@pytest.mark.parametrize(("code", "works"), [(14, True), (9, False)])
async def test_a_warning_from_nvidia_smi_is_not_a_missing_driver(box, code, works):
    script(box.home / "bin/nvidia-smi", f"exit {code}")
    await box.job()
    assert await box.link.has_driver() == works


async def test_the_command_has_what_the_set_up_changed_and_no_secret_is_saved(box):
    (box.home / ".bashrc").write_text("[[ $- == *i* ]] || return\n")
    setup = f"""set -eu; {sys.executable} -m venv --without-pip env; . env/bin/activate; trap true EXIT
        export URL="https://$TOKEN@host" ODD="it's \\$x"; unset FROM; work=elsewhere; cd /
        echo 'export RC=added; exec zsh' >> ~/.bashrc"""
    await box.job({}, setup=setup)
    assert (await box.set_up(TOKEN="hush'hush")).exit_code == 0
    await box.run("1.1", 'command -v python; echo "$URL|$ODD|${FROM-unset}|$RC|$PWD"', TOKEN="new-secret")
    work = box.here / "work"
    assert (
        box.output.decode() == f"{work}/env/bin/python\nhttps://new-secret@host|it's $x|unset|added|{work}\n"
    )
    saved = [path.read_text() for path in box.here.glob("*/*") if path.is_file() and path.name != "log"]
    assert not [text for text in saved if "hush" in text or "new-secret" in text]


@pytest.mark.parametrize(
    ("setup", "phase"), [("touch file", Phase.EXITED), (f"({WAIT}) >&- 2>&- &", Phase.REBOOTED)]
)
async def test_a_set_up_is_repeated_after_a_boot_only_if_that_undid_it(box, setup, phase):
    await box.job({}, setup=setup)
    assert (await box.set_up()).exit_code == 0
    box.booted_at = 0
    box.reboot(box.options.setup_name)
    assert (await box.follow(box.options.setup_name)).phase is phase


# Its processes and its log


async def test_writing_to_dev_stderr_keeps_the_log_and_a_daemon_does_not_keep_the_try(box):
    await box.job()
    assert (await box.run("1.1", f"echo one; echo two > /dev/stderr; ({WAIT}) & echo three")).exit_code == 0
    assert box.output == b"one\ntwo\nthree\n"


async def test_a_command_that_saves_and_exits_0_at_a_shutdown_has_not_succeeded(box):
    await box.job({})
    await box.start("1.1", f"trap 'echo saving; touch ckpt; exit 0' TERM; echo $$ > ~/pid; {WAIT}")
    command = int(until(lambda: (box.home / "pid").exists() and (box.home / "pid").read_text()))
    box.booted_at = (box.here / "1.1/pid").stat().st_mtime - 1
    for pid in (int((box.here / "1.1/pid").read_text().split()[0]), command):
        os.kill(pid, signal.SIGTERM)
    until(lambda: not is_alive(command))
    assert (await box.follow("1.1")).phase is Phase.KILLED and box.output == b"saving\n"
    box.reboot("1.1")
    report = await box.follow("1.1")
    assert (report.phase, report.signs) == (Phase.REBOOTED, {Sign.WROTE})


@pytest.mark.parametrize("escape", ["env -i {} &", "setsid env -i {} &", "(setsid {} &)", "(env -i {} &)"])
async def test_stop_finds_a_process_by_its_session_its_parent_or_its_environment(box, escape):
    await box.job()
    child = f"sh -c 'echo $$ > {box.home}/pid; exec sleep 60'"
    await box.start("1.1", f"{escape.format(child)}\n{WAIT}")
    pid = int(until(lambda: (box.home / "pid").exists() and (box.home / "pid").read_text()))
    (box.here / "1.1/cgroup").unlink(missing_ok=True)
    await box.link.stop("1.1")
    assert not is_alive(pid) and (await box.follow("1.1")).phase is Phase.KILLED


async def test_a_full_disk_is_named(box):
    await box.job()
    assert (await box.run("1.1", "echo x > /dev/full")).signs == {Sign.DISK_FULL}


# Results


async def test_patterns_and_links(box):
    await box.job({}, fetch=("out/*.pt", "run[1].csv", "best", "deep", "none*"))
    await box.run(
        "1.1",
        """mkdir -p out ckpt/90 deep; echo w > ckpt/90/w
        for f in out/{1,"a b"}.pt out/x run{"[1]",1}.csv; do echo x > "$f"; done
        ln -s ../out/1.pt deep/in; ln -s "$PWD/ckpt/90/w" out/abs.pt; ln -s x out/near.pt; ln -s ckpt/90 best
        ln -s ../ckpt deep/all; ln -s .. deep/up; ln -s gone deep/broken""",
    )
    found, got = await box.fetch("1.1")
    plain = dict.fromkeys(["out/1.pt", "out/a b.pt", "out/near.pt", "run[1].csv"], "x")
    assert got == plain | {"deep/in": "-> ../out/1.pt"} | dict.fromkeys(
        ["out/abs.pt", "best/w", "deep/all/90/w"], "w"
    )
    assert found.missing == ["none*"] and "ckpt/90/w" in found.written and found.size == 14
    assert [text.rpartition(": ")[2] for text in found.left_out] == ["deep/broken.", "deep/up."]


async def test_each_item_of_a_list_finds_the_folder_as_the_set_up_left_it(box):
    await box.job({"seen": "", "data/a": "a", "same": "x"}, each=True, setup="echo base > cache")
    await box.set_up()
    look = "find . -printf '%p %m %s\\n' -type f -exec cat {} + | grep -v '^. ' | sort"
    work = "echo $1 >> seen; rm -r data cache; mkdir -p runs/$1; echo $1 > runs/$1/w"
    work += "; chmod 500 runs/$1; echo l > log"
    outputs = []
    for number in (1, 2):
        await box.run(f"{number}.1", f"set -- {number}; {look}; {work}")
        outputs.append(box.output)
        _, got = await box.fetch(f"{number}.1")
        assert got == {"seen": str(number), f"runs/{number}/w": str(number), "log.fetched": "l"}
    assert outputs[0] == outputs[1] and b"base" in outputs[1]
    await box.run("2.2", "cat runs/2/w")
    assert box.output == b"2\n"  # an item that runs again finds its own files


@pytest.mark.parametrize("files", [{}, None], ids=["workdir", "home"])
async def test_what_was_not_fetched_is_set_aside_for_a_later_fetch(box, files):
    await box.job(files, each=True, fetch=("modle",))
    for number in (1, 2):
        text = f'echo {number} > model; ln -sf "$PWD/model" best'
        await box.run(f"{number}.1", text, unsafe=["1.1"])
    await box.change(fetch=("best",))
    assert [(await box.fetch(f"{number}.1"))[1] for number in (1, 2)] == [{"best": "1"}, {"best": "2"}]


async def test_without_a_folder_the_homes_new_files_come_back_and_only_they_go(box):
    write(box.home, {"mine/old": "old"})
    await box.job(each=True)
    await box.run("1.1", "echo 1 > mine/new; mkdir .cache; touch .cache/x")
    assert {name: text for name, text in (await box.fetch("1.1"))[1].items() if name != "sshd.log"} == {
        "mine/new": "1"
    }
    await box.run("2.1", "ls mine .cache")
    assert box.output.split() == [b".cache:", b"x", b"mine:", b"old"]


async def test_a_link_that_an_item_makes_never_leads_to_a_delete(box):
    write(box.home, {"dataset/a": "a"})
    await box.job({}, each=True, fetch=("out", "data/*"))
    await box.run("1.1", "ln -s ~/dataset out; ln -s ~/dataset data")
    await box.run("2.1", "ls; cat ~/dataset/a")
    assert box.output == b"a"


async def test_the_home_folder_is_not_emptied_through_a_link(box):
    await box.job({}, each=True, fetch=("up",), setup="ln -s ~ up")
    await box.set_up()
    await box.run("1.1", "touch ~/made")
    assert b"up is shared" in box.output
    assert (await box.run("2.1", "test -e ~/made")).exit_code == 0


async def test_a_pattern_in_the_home_folder_does_not_reach_what_was_set_aside(box):
    await box.job(each=True, fetch=("**/*.pt",))
    for number in (1, 2):
        await box.run(f"{number}.1", f"echo {number} > m.pt", unsafe=["1.1"])
    assert [(await box.fetch(f"{number}.1"))[1] for number in (1, 2)] == [{"m.pt": "1"}, {"m.pt": "2"}]


@pytest.mark.parametrize("fetch", [(), ("*/m.pt",)])
async def test_what_is_written_through_the_set_ups_link_is_that_items_alone(box, fetch):
    await box.job({}, each=True, fetch=fetch, setup="mkdir ~/scratch; ln -s ~/scratch out")
    await box.set_up()
    await box.run("1.1", "echo 1 > out/m.pt")
    assert (await box.fetch("1.1"))[1] == {"out/m.pt": "1"}
    await box.run("2.1", "true")
    assert (await box.fetch("2.1"))[1] == {}


async def test_what_is_set_aside_has_the_files_that_its_links_led_to(box):
    await box.job({"cfg": "c"}, each=True, fetch=("out",))
    for number in (1, 2):
        text = f"mkdir out; echo {number} > ~/m; ln -s ~/m ../cfg out; ln -s m out/best"
        await box.run(f"{number}.1", text, unsafe=["1.1"])
    assert (await box.fetch("1.1"))[1] == {"out/m": "1", "out/cfg": "c", "out/best": "-> m"}


async def test_a_file_that_a_new_version_lacks_is_not_left_to_be_run(box):
    await box.job({"old/helper": "x", "same": "x"})
    shutil.rmtree(box.folder / "src/old")
    await box.job({})
    await box.run("1.1", "find . -mindepth 1")
    assert box.output == b"./same\n"


@pytest.mark.parametrize("end", ["", "exit 0", "exec true"])
async def test_a_set_up_keeps_its_own_trap_however_it_ends(box, end):
    await box.job({}, setup=f"trap 'touch cleaned' EXIT; export URL=u:$P@h; {end}")
    await box.set_up(P="pw")
    await box.run("1.1", "echo $URL; ls", P="new")
    assert box.output.split() == [b"u:new@h"] + [b"cleaned"] * (end != "exec true")
