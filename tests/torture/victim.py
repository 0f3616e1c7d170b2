"""The real command line, killed with SIGKILL right after its Nth commit: `victim.py N ARGS...`."""

import itertools
import os
import signal
import sys

from hunter.cli import main
from hunter.journal import Journal


def arm(nth):
    write, commits = Journal.write, itertools.count(1)

    async def write_then_die(*args, **kwargs):
        result = await write(*args, **kwargs)
        if next(commits) == nth:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    Journal.write = write_then_die


if __name__ == "__main__":
    if os.path.exists("driver"):  # noqa: PTH110
        sys.executable = "./driver"  # which makes a victim of the background process too
    arm(int(sys.argv.pop(1)))
    main()
