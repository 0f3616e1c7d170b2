"""Output that nobody reads holds nothing up."""

import os
import select
import subprocess
import sys

FLOOD = """
import sys
from hunter.support import streams
streams.start()
for number in range(3000):
    streams.write(sys.stderr, "x" * 999 + "\\n")
    streams.write(sys.stdout, f"{number:099}\\n")
open(int(sys.argv[1]), "w").close()
streams.drain()
"""


def test_unread_pipes_block_no_write_and_only_stderr_is_dropped():
    done, told = os.pipe()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", FLOOD, str(told)], pass_fds=[told], **pipes) as child:
        os.close(told)
        wrote_all = select.select([done], [], [], 30)[0]
        os.close(done)
        out, err = child.communicate()
    assert wrote_all and list(map(int, out.split())) == list(range(3000))
    assert len(err) < 2_000_000 and b"Some output was dropped" in err
