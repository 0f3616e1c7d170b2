"""An nvidia-smi that answers from tables on disk, and a way to wait for other processes."""

import time

# In awk, which starts far sooner than Python. Like the real one, it refuses a field that it does not know.
SCRIPT = r"""#!/bin/sh
cd "$(dirname "$0")"
. ./fault
[ "$2" = --format=csv,noheader,nounits ] || exit 2
query=${1#--query-}
awk -F '|' -v fields="${query#*=}" '
    NR == 1 { for (i = 1; i <= NF; i++) column[$i] = i
              n = split(fields, wanted, ",")
              for (i = 1; i <= n; i++) if (!(wanted[i] in column)) exit 2
              next }
    { for (i = 1; i <= n; i++) printf "%s%s", $column[wanted[i]], (i < n ? ", " : "\n") }' \
    "${query%%=*}" || exit
exit "${code-0}"
"""
FREE = {
    "name": "NVIDIA A100",
    "memory.total": 40960,
    "memory.used": 0,
    "memory.free": 40960,
    "utilization.gpu": 0,
    "compute_mode": "Default",
    "mig.mode.current": "Disabled",
    "display_active": "Disabled",
    "persistence_mode": "Enabled",
    "temperature.gpu": 31,
    "pstate": "P8",
}
BUSY = {"memory.used": 30000, "memory.free": 10960}


class StandInSmi:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        (folder / "nvidia-smi").write_text(SCRIPT)
        (folder / "nvidia-smi").chmod(0o755)
        self.fault("")
        self.show({})

    def show(self, *gpus, processes=()):
        """Each GPU is the cells in which it differs from a free one."""
        rows = [{"index": i, "uuid": f"GPU-{i}a", **FREE, **gpu} for i, gpu in enumerate(gpus)]
        self._table("gpu", [["index", "uuid", *FREE], *(row.values() for row in rows)])
        named = [(*process, "python")[:3] for process in processes]
        self._table("compute-apps", [("gpu_uuid", "pid", "process_name"), *named])

    def fault(self, shell):
        self._write("fault", shell)

    def _table(self, name, rows):
        self._write(name, "".join("|".join(map(str, row)) + "\n" for row in rows))

    def _write(self, name, text):
        (self.folder / "next").write_text(text)
        (self.folder / "next").replace(self.folder / name)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
