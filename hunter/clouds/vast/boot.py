"""Whether a new instance will never run, and whether its host or its image is at fault."""

import re

from hunter.clouds.vast.instance import Instance
from hunter.clouds.vast.rows import text
from hunter.errors import CloudError, Kind, Scope
from hunter.model import Status

_LONGEST_STATUS = 4000
_IMAGE_FIX = "name a public image, with a tag that exists, in --image or vast.image."
# The registry's own answers, which every host would get.
_BAD_IMAGE = re.compile(
    r"pull access denied|repository does not exist|requested access to the resource is denied"
    r"|manifest unknown|manifest for \S+ not found|invalid reference format|name unknown"
    r"|failed to resolve (reference|source metadata for) \S+ \S+ not found"
    r"|/manifests/\S+ (denied|unauthorized(?!: incorrect))|daemon: (denied|unauthorized(?!: incorrect))",
    re.IGNORECASE,
)
# The status also shows the build's output, with packages such as liberror-perl and fetches that are retried.
_BAD_HOST = re.compile(
    r"^(#[0-9]+ ([0-9.]+ )?)?(error|failed(?! to fetch))[: ]|error response from daemon"
    r"|OCI runtime \w+ failed|nvidia-container-cli: .*error|failed to start container|no matching manifest"
    r"|docker_build\(\) error|no space left on device|toomanyrequests|exec format error",
    re.IGNORECASE,
)


def failure(instance: Instance) -> CloudError | None:
    """For an instance that has not run yet. Only a FAILED one is its host's fault."""
    whole = instance.row.get("status_msg")
    lines = whole[-_LONGEST_STATUS:].splitlines() if isinstance(whole, str) else []
    said = [text({"line": line}, "line", 500) for line in lines]
    if line := next(filter(_BAD_IMAGE.search, said), None):
        message = f"Vast.ai's host could not pull the image. Docker said: {line}"
        return CloudError(Kind.REJECTED, message, scope=Scope.PROVIDER, fix=_IMAGE_FIX)
    actual = text(instance.row, "actual_status")
    if line := next(filter(_BAD_HOST.search, said), None):
        return _broken(instance, f"could not start: {line}")
    if actual in ("exited", "unknown", "offline"):
        return _broken(instance, f"is {actual}: {said[-1]}" if any(said[-1:]) else f"is {actual}.")
    if instance.status is Status.PREEMPTED:
        return CloudError(Kind.STOCKOUT, f"Instance {instance.id} was outbid before it ran.")
    if instance.status is Status.STOPPED:
        return _broken(instance, "was stopped before it ran.")
    return None


def _broken(instance: Instance, how: str) -> CloudError:
    return CloudError(Kind.FAILED, f"Instance {instance.id} {how}")
