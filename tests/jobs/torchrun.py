"""A real torchrun across two loopback nodes that the hunter starts, of which one is then preempted.

    python3 -m venv ~/torch && ~/torch/bin/pip install torch
    .venv/bin/python -m tests.jobs.torchrun ~/torch

PyTorch is large, so `make test` leaves this out. The cloud is simulated; OpenSSH, torchrun and gloo are real.
"""

import argparse
import os
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

from hunter.demo.compute import wire
from tests.cli.project import Project, result_of, until
from tests.jobs import sshd

_STEPS = 40
_TRAIN = f"""
import os, time
import torch
import torch.distributed as dist

dist.init_process_group("gloo")
state = torch.load("ckpt") if os.path.exists("ckpt") and dist.get_rank() == 0 else torch.zeros(2)
dist.broadcast(state, 0)
print(f"rank {{dist.get_rank()}} of {{dist.get_world_size()}} begins at step {{int(state[0])}}")
while state[0] < {_STEPS}:
    part = torch.tensor(dist.get_rank() + 1.0)
    dist.all_reduce(part)
    state += torch.tensor([1, part])
    if dist.get_rank() == 0:
        torch.save(state, "ckpt.new")
        os.replace("ckpt.new", "ckpt")
        print("step", int(state[0]))
    time.sleep(0.25)
print("total", int(state[1]))
dist.destroy_process_group()
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("venv", type=Path, help="a virtual environment that has PyTorch")
    venv = parser.parse_args().venv.resolve()
    use_loopback()
    with tempfile.TemporaryDirectory() as temporary:
        (source := Path(temporary, "here/src")).mkdir(parents=True)
        (source / "train.py").write_text(_TRAIN)
        with Project(source.parent).serving() as project, sshd.serving(Path(temporary, "machine")) as server:
            sshd.route(project, server)
            project.env["GLOO_SOCKET_IFNAME"] = "lo"
            check(project, server, venv)


def use_loopback():
    """For the simulated machines' internal addresses, which the nodes connect to."""
    interface = wire._interface
    wire._interface = lambda machine: interface(machine) | {"networkIP": "127.0.0.1"}


def check(project, server, venv):
    # The flag stands in for GPUs: without it, torchrun starts a worker for each.
    command = f"{venv}/bin/torchrun --nproc-per-node=1 train.py"
    options = "--spot --nodes 2 --workdir src --env GLOO_SOCKET_IFNAME --fetch ckpt --output got --rm"
    job = project.spawn_hunter(f"run l4 us-central1-a {options} -- {command}")
    log = project.folder / "got/1/log"
    until(lambda: job.poll() is not None or (log.exists() and "step 10\n" in log.read_text()))
    assert job.poll() is None, result_of(job)
    [victim] = server.folder.glob("gpu-hunter/*-*-*/2.1")
    project.now(project.gce.preempt, victim.parent.name)
    _cut_power(victim)
    result = result_of(job)
    logs = [(project.folder / f"got/{n}/log").read_text() for n in (1, 2)]
    assert result.code == 0 and not project.alive(), result
    step = int(logs[0].partition("rank 0 of 2 begins at step ")[2].split()[0])
    assert 10 <= step < _STEPS and f"rank 1 of 2 begins at step {step}\n" in logs[1], logs
    assert (
        all(f"total {3 * _STEPS}\n" in each for each in logs) and (project.folder / "got/1/ckpt").exists()
    ), logs
    print(f"Two nodes all-reduced, lost one, went on from step {step}, and both reached {3 * _STEPS}.")


def _cut_power(attempt):
    """End the try's runner and processes, and make it one of an earlier boot."""
    pids = [int((attempt / "pid").read_text().split()[0])]
    (attempt / "pid").write_text("99999999 another-boot\n")
    for file in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if f"HUNTER_TRY={attempt}\0".encode() in file.read_bytes():
                pids.append(int(file.parent.name))
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


if __name__ == "__main__":
    main()
