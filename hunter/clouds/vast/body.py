"""The body of a create."""

import re
import shlex
from typing import Any

from hunter.clouds.vast import image
from hunter.clouds.vast.label import Label
from hunter.clouds.vast.settings import VastConfig
from hunter.errors import CloudError, Kind, Scope
from hunter.model import Order, Request, Resource

_LONGEST_ONSTART = 4096
# A login gets none of the container's variables, but reads /etc/environment, which has no escapes.
_LOGIN_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*=[^\r\n#']*")
_LONGEST_VARIABLE = 1000
_EXPORT = """for k in {}; do printf "\\n%s='%s'\\n" $k "$(printenv $k)"; done >> /etc/environment"""
_NOT_EXPORTED = (
    "On Vast.ai, some of the metadata reaches the startup script but not a login: a key that is no "
    f"variable's name, or a value with #, ', a line break or about {_LONGEST_VARIABLE} bytes or more."
)


def rent_body(resource: Resource, order: Order, config: VastConfig) -> dict[str, Any]:
    """All but the bid."""
    request = order.request
    return {
        "client_id": "me",
        "image": request.image or config.image or dict(resource.offering.details).get("image", image.DEFAULT),
        "disk": float(request.disk_gb or config.disk_gb),
        "label": Label(resource.name, resource.labels).text(),
        "env": dict(request.metadata),
        "onstart": _onstart(order),
        "runtype": "ssh_direc ssh_proxy",
        "cancel_unavail": True,  # otherwise a taken offer leaves a stopped instance that pays for its disk
    }


def metadata_notes(request: Request) -> list[str]:
    return [_NOT_EXPORTED] if len(_exported(request)) < len(request.metadata) else []


def _exported(request: Request) -> list[str]:
    """The keys of the metadata that a login can be given."""
    lines = {key: f"{key}={value}" for key, value in request.metadata}
    return [
        key
        for key, line in lines.items()
        if _LOGIN_VARIABLE.fullmatch(line) and len(line.encode()) <= _LONGEST_VARIABLE
    ]


def _onstart(order: Order) -> str | None:
    keys = (shlex.quote(key.partition(":")[2]) for key in order.ssh_keys)
    lines = [f"mkdir -p /root/.ssh && printf '\\n%s\\n' {key} >> /root/.ssh/authorized_keys" for key in keys]
    if names := _exported(order.request):
        lines.insert(0, _EXPORT.format(" ".join(names)))
    script = "\n".join(filter(None, [*lines, order.script]))
    if len(script) > _LONGEST_ONSTART:
        raise CloudError(
            Kind.REJECTED,
            f"With the lines for SSH keys and metadata, the startup script has {len(script)} characters; "
            f"Vast.ai takes {_LONGEST_ONSTART}.",
            scope=Scope.PROVIDER,
            fix="put the long part in the image, or have the script download it.",
        )
    return script or None
