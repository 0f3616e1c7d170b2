"""Reading what guest/command.sh publishes.

metadata hunter-command              the text, written together with the mark
guest attribute gpu-hunter/command   INSTANCE STATE BASE64_OF_THE_LOG'S_END

STATE is waiting, running, interrupted, cancelled (once the mark has asked for that) or an exit code.
"""

import base64
import re

from hunter.model import CommandRun, CommandState, Resource

KEY = "command"

_PUBLISHED = re.compile(
    r"([0-9]+) (waiting|running|interrupted|cancelled|[0-9]{1,3}) ?((?:[\w+/=]{4}){0,2000})", re.ASCII
)


def parse(text: str, machine: Resource) -> CommandRun | None:
    """None unless `text` is a sound record of this machine's. Any process in the machine can write it."""
    found = _PUBLISHED.fullmatch(text)
    if not found or found[1] != machine.cloud_id:
        return None
    try:
        state, output = found[2], base64.b64decode(found[3], validate=True).decode(errors="replace")
    except ValueError:
        return None
    if state == "interrupted":
        return CommandRun(
            machine.name, CommandState.FAILED, None, output, "The machine restarted while it ran."
        )
    if state.isdigit():
        return CommandRun(
            machine.name, CommandState.FAILED if int(state) else CommandState.DONE, int(state), output
        )
    return CommandRun(machine.name, CommandState(state), None, output)
