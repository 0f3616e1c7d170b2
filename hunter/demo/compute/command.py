"""A model of what command.sh publishes. Nothing is executed."""

import base64

from hunter.demo.compute.state import Machine, State


def published(state: State, machine: Machine, now: float) -> str | None:
    if (sent_at := machine.command_at) is None:
        return None
    settings, stopped_at = state.settings, machine.stopped_at or 0
    up_s = (stopped_at if stopped_at > sent_at else now) - sent_at
    needs_s = settings.driver_s + settings.command_s
    if machine.cancel_at and machine.cancel_at - sent_at < min(needs_s, up_s):
        word = "cancelled"
    elif up_s >= needs_s:
        word = str(settings.command_code)
    elif up_s < settings.driver_s:
        return f"{machine.id} waiting "
    else:
        word = "interrupted" if (machine.started_at or 0) > sent_at else "running"
    return f"{machine.id} {word} {base64.b64encode(settings.command_output.encode()).decode()}"
