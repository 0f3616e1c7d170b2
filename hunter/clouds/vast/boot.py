"""Fitting the watcher into a create. It is too long for `onstart`, so it travels packed, in variables."""

import base64
import gzip
import re
import textwrap
from typing import Any

from hunter.clouds import watcher
from hunter.clouds.vast.body import LONGEST_ONSTART
from hunter.config.schema import IdleConfig
from hunter.errors import CloudError, Kind, Scope
from hunter.model import Offering

_PIECE = 200  # characters in each variable
_LONGEST_ENV = 32768
_UNPACK = (
    "env | grep ^hunter_boot_ | sort | cut -d= -f2- | base64 -d | gzip -d > /run/gpu-hunter-boot; "
    "unset $(env | grep -o '^hunter_boot_[0-9]*'); bash /run/gpu-hunter-boot"
)


def with_watcher(body: dict[str, Any], offering: Offering, idle: IdleConfig, endpoint: str) -> dict[str, Any]:
    """The user's own `onstart` follows the watcher. If that leaves it no room, it is packed too."""
    script = watcher.script(offering, idle, "vast", url=f"{endpoint}/api/v0/instances")
    script = re.sub(r"(?m)^ *#.*\n", "", script)
    onstart = f"{_UNPACK}\n{body['onstart']}"
    if len(onstart) > LONGEST_ONSTART:
        script, onstart = f"(\n{script})\n{body['onstart']}", _UNPACK
    packed = base64.b64encode(gzip.compress(script.encode(), mtime=0)).decode()
    pieces = {f"hunter_boot_{n:03}": piece for n, piece in enumerate(textwrap.wrap(packed, _PIECE))}
    env = body["env"] | watcher.limits(offering) | pieces
    if (over := sum(len(f"{key}={value}") for key, value in env.items()) - _LONGEST_ENV) > 0:
        message = f"With the watcher, the metadata is {over} characters too long for Vast.ai."
        raise CloudError(Kind.REJECTED, message, scope=Scope.PROVIDER, fix="put long values in the image.")
    return body | {"env": env, "onstart": onstart}
