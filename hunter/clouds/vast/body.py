"""The body of a create: its image, its startup script and the watcher."""

import base64
import gzip
import re
import shlex
import textwrap
from typing import Any

from hunter.clouds import watcher
from hunter.clouds.vast.instance import Label
from hunter.clouds.vast.offer import Row, number, text
from hunter.clouds.vast.settings import VastConfig
from hunter.config.schema import IdleConfig
from hunter.errors import CloudError, Kind, Scope
from hunter.model import Offering, Order, Request, Resource

# No single build of PyTorch drives every GPU on offer: builds for CUDA 12.8 have dropped the GTX 10 series.
DEFAULT = "pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime"
_FOR_BLACKWELL = "pytorch/pytorch:2.7.1-cuda12.8-cudnn9-runtime"
BLACKWELL_CUDA = 12.8
_BLACKWELL_COMPUTE_CAP = 1000
_BLACKWELL_NAME = re.compile(r"RTX 50[5-9]0|RTX PRO|G?B[1-3]0", re.IGNORECASE)
_CUDA = re.compile(
    r"cuda[-_:]?v?([0-9]{1,2})\.([0-9])|(?<![a-z0-9])cu(1[0-9])([0-9])(?![0-9])", re.IGNORECASE
)
_LONGEST_ONSTART = 4096
# A login gets none of the container's variables, but reads /etc/environment, which has no escapes.
_LOGIN_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*=[^\r\n#']*")
_LONGEST_VARIABLE = 1000
_EXPORT = """for k in {}; do printf "\\n%s='%s'\\n" $k "$(printenv $k)"; done >> /etc/environment"""
# For guest/launch.sh, which gives a job the container's environment.
_SAVE_ENVIRONMENT = "(umask 077; env -0 -u CONTAINER_API_KEY > /root/.gpu-hunter-container)"
_NOT_EXPORTED = (
    "On Vast.ai, some of the metadata reaches the startup script but not a login: a key that is no "
    f"variable's name, or a value with #, ', a line break or about {_LONGEST_VARIABLE} bytes or more."
)
_PIECE = 200  # characters in each variable
_LONGEST_ENV = 32768
_UNPACK = (
    "env | grep ^hunter_boot_ | sort | cut -d= -f2- | base64 -d | gzip -d > /run/gpu-hunter-boot; "
    "unset $(env | grep -o '^hunter_boot_[0-9]*'); bash /run/gpu-hunter-boot"
)


def cuda_of(image: str) -> float | None:
    """The CUDA version in an image's name, as in cuda12.4, nvidia/cuda:12.4.1 or cu124."""
    found = _CUDA.search(image)
    return float(".".join(filter(None, found.groups()))) if found else None


def is_blackwell(row: Row) -> bool:
    capability = number(row, "compute_cap") or 0
    return capability >= _BLACKWELL_COMPUTE_CAP or bool(_BLACKWELL_NAME.match(text(row, "gpu_name")))


def default_for(row: Row) -> str:
    return _FOR_BLACKWELL if is_blackwell(row) else DEFAULT


def suits(image: str, row: Row) -> bool:
    """A name that shows no CUDA version, and a host that shows none, are taken on trust."""
    if (cuda := cuda_of(image)) is None:
        return True
    driver_is_new_enough = cuda <= (number(row, "cuda_max_good") or cuda)
    return driver_is_new_enough and (cuda >= BLACKWELL_CUDA or not is_blackwell(row))


def rent_body(resource: Resource, order: Order, config: VastConfig) -> dict[str, Any]:
    """All but the bid."""
    request = order.request
    return {
        "client_id": "me",
        "image": request.image or config.image or dict(resource.offering.details).get("image", DEFAULT),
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


def public_keys(order: Order) -> list[str]:
    keys = [key.partition(":")[2] for key in order.ssh_keys]
    return [*keys, order.own_key] if order.own_key else keys


def _onstart(order: Order) -> str:
    keys = map(shlex.quote, public_keys(order))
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
    return f"{_SAVE_ENVIRONMENT}\n{script}"


def with_watcher(body: dict[str, Any], offering: Offering, idle: IdleConfig, endpoint: str) -> dict[str, Any]:
    """The watcher is too long for `onstart`, so it travels packed, in variables.

    The user's own `onstart` follows the watcher. If that leaves it no room, it is packed too.
    """
    script = watcher.script(offering, idle, "vast", url=f"{endpoint}/api/v0/instances")
    script = re.sub(r"(?m)^ *#.*\n", "", script)
    onstart = f"{_UNPACK}\n{body['onstart']}"
    if len(onstart) > _LONGEST_ONSTART:
        script, onstart = f"(\n{script})\n{body['onstart']}", _UNPACK
    packed = base64.b64encode(gzip.compress(script.encode(), mtime=0)).decode()
    pieces = {f"hunter_boot_{n:03}": piece for n, piece in enumerate(textwrap.wrap(packed, _PIECE))}
    env = body["env"] | watcher.limits(offering) | pieces
    if (over := sum(len(f"{key}={value}") for key, value in env.items()) - _LONGEST_ENV) > 0:
        message = f"With the watcher, the metadata is {over} characters too long for Vast.ai."
        raise CloudError(Kind.REJECTED, message, scope=Scope.PROVIDER, fix="put long values in the image.")
    return body | {"env": env, "onstart": onstart}
