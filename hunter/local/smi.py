"""Reads the GPUs from nvidia-smi: unlike a call into the driver, a process can be abandoned when it hangs."""

import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from hunter.errors import HunterError, UsageError
from hunter.local.gpus import Client, Figures, Gpu

# The name comes last because cells are not quoted, and it may hold a comma.
_GPU_FIELDS = (
    "index,uuid,memory.total,memory.used,memory.free,utilization.gpu,"
    "compute_mode,mig.mode.current,display_active,persistence_mode,temperature.gpu,pstate,name"
)
_BY_DESIGN = ("N/A", "Not Supported", "Insufficient Permissions")  # unlike "Unknown Error", these never pass
_NO_DEVICES = 6  # nvidia-smi's exit code
_NEEDS_RESET = "requires reset"
_LOST = re.compile(r"Unable to determine the device handle|GPU is lost|fallen off the bus", re.IGNORECASE)
_WARNS = 14  # its exit code for a damaged infoROM, on a card that works
_BUSY_FOR_S = (4, 0, 6, 2)
_BUSY = Figures(total_mib=40960, used_mib=31000, free_mib=9960, utilisation_percent=97)
_FREE = Figures(total_mib=40960, used_mib=0, free_mib=40960, utilisation_percent=0)


class ReadError(HunterError):
    """The GPUs could not be read this time."""


class Smi:
    """The nvidia-smi on the PATH."""

    def __init__(self) -> None:
        if not shutil.which("nvidia-smi"):
            raise UsageError(
                "There is no nvidia-smi on the PATH, so no GPU to wait for. "
                "Install NVIDIA's driver, or try --demo."
            )
        self._killed: subprocess.Popen[str] | None = None

    def read(self, timeout_s: float) -> list[Gpu]:
        """Every GPU, in PCI order. `timeout_s` is for each of the two queries."""
        rows = self._query("gpu", _GPU_FIELDS, timeout_s)
        processes = self._query("compute-apps", "gpu_uuid,pid,process_name", timeout_s) if rows else []
        return [_gpu(row, processes) for row in rows]

    def _query(self, subject: str, fields: str, timeout_s: float) -> list[list[str]]:
        done = self._run([f"--query-{subject}={fields}", "--format=csv,noheader,nounits"], timeout_s)
        if done.returncode == _NO_DEVICES and subject == "gpu":
            return []
        commas = fields.count(",")
        lines = [line for line in done.stdout.splitlines() if line.strip() and not _is_remark(line)]
        # A card that is lost must not hide the others. Their processes may rightly be none.
        has_lost_one = _LOST.search(done.stdout + done.stderr) and (lines or subject != "gpu")
        if done.returncode not in (0, _WARNS) and not has_lost_one:
            said = _printable(f"{done.stderr} {done.stdout}")[:300]
            raise ReadError(f"nvidia-smi failed with exit code {done.returncode}: {said!r}.")
        if subject == "gpu" and not lines and done.stdout.strip():
            raise ReadError(f"nvidia-smi printed {_printable(done.stdout)[:200]!r} in place of its figures.")
        if odd := [line for line in lines if line.count(",") < commas]:
            raise ReadError(f"nvidia-smi printed {odd[0][:200]!r} in place of its figures.")
        return [[_printable(cell) for cell in line.split(",", commas)] for line in lines]

    def _run(self, arguments: list[str], timeout_s: float) -> subprocess.CompletedProcess[str]:
        # On a wedged card it outlives SIGKILL; a new one at every poll would fill the process table.
        if self._killed:
            try:
                self._killed.wait(min(1, timeout_s))
            except subprocess.TimeoutExpired:
                raise ReadError("nvidia-smi is stuck in the driver.") from None
        process = _start(arguments)
        try:
            output, errors = process.communicate(timeout=timeout_s)
        except subprocess.TimeoutExpired:
            raise ReadError("nvidia-smi did not answer in time.") from None
        finally:
            if process.returncode is None:
                self._killed = process
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        return subprocess.CompletedProcess(arguments, process.returncode, output, errors)


def _start(arguments: list[str]) -> subprocess.Popen[str]:
    try:
        return subprocess.Popen(
            ["nvidia-smi", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
            start_new_session=True,  # it may be a wrapper script, whose children must die with it
        )
    except OSError as error:
        raise ReadError(f"nvidia-smi cannot be run: {error.strerror}.") from None


def _is_remark(line: str) -> bool:
    return line.startswith("WARNING") or bool(_LOST.search(line.partition(",")[0]))


def _gpu(row: list[str], processes: list[list[str]]) -> Gpu:
    index, uuid, total, used, free, load, compute_mode, mig, display, persistence, *health, name = row
    if not index.isdecimal():
        raise ReadError(f"nvidia-smi printed {index[:200]!r} in place of a GPU's index.")
    memory = [total, used, free]
    sound = _is_uuid(uuid) and all(_is_number(cell) or _by_design(cell) for cell in [*memory, load])
    figures = _figures(memory, load) if sound else None
    return Gpu(
        index=int(index),
        uuid=uuid,
        name=name,
        figures=figures,
        # A process on an unreadable GPU could be on any of them.
        clients=tuple(
            Client(pid, command)
            for owner, pid, command in processes
            if owner == uuid or owner.startswith(("[", "N/A"))
        ),
        mig=mig == "Enabled",
        compute_mode=compute_mode,
        never_readable=sound and not figures,
        has_display=display == "Enabled",
        persistent=persistence == "Enabled",
        needs_reset=any(_NEEDS_RESET in cell for cell in health),
    )


def _figures(memory: list[str], load: str) -> Figures | None:
    percent = float(load) if _is_number(load) else None
    if all(map(_is_number, memory)):
        total, used, free = map(float, memory)
        return Figures(total, used, free, percent)
    if all(map(_by_design, memory)) and percent is not None:  # it shares the host's memory, as a GB10 does
        host = dict(re.findall(r"(\w+): +(\d+) kB", Path("/proc/meminfo").read_text()))
        return Figures(int(host["MemTotal"]) / 1024, None, int(host["MemAvailable"]) / 1024, percent)
    return None


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[0-9]+(\.[0-9]+)?", cell))


def _by_design(cell: str) -> bool:
    return cell.strip("[]") in _BY_DESIGN


def _is_uuid(text: str) -> bool:
    """Strict, since it becomes part of a file's name."""
    return bool(re.fullmatch(r"GPU-[0-9A-Za-z-]{1,100}", text))


def _printable(text: str) -> str:
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())


class SimulatedGpus:
    def __init__(self) -> None:
        self._began = time.monotonic()

    def read(self, _timeout_s: float) -> list[Gpu]:
        age_s = time.monotonic() - self._began
        return [
            Gpu(index, f"GPU-simulated-{index}", "Simulated A100", _BUSY if age_s < busy_s else _FREE)
            for index, busy_s in enumerate(_BUSY_FOR_S)
        ]
