"""What a row of the account's instance list says."""

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self
from urllib.parse import quote, unquote

from hunter.clouds import mark_labels, watcher
from hunter.clouds.provider import Usage
from hunter.clouds.vast import offer
from hunter.clouds.vast.offer import NAME, Row, number, text
from hunter.errors import CloudError, Kind, Scope
from hunter.model import ASK_LABEL, HUNT_LABEL, JOURNAL_LABEL, MANAGED_BY, Resource, Sighting, Status, Tier

_LONGEST = 256
_OURS = re.compile(r"(?P<name>[a-z][-a-z0-9]*)(?P<pairs>(?: [\w.~%-]+=[\w.~%-]*)+)(?: \|(?P<note>.*))?", re.A)
_HOST_NAME = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9.-]{0,251}[A-Za-z0-9])?")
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


@dataclass(frozen=True, slots=True)
class Label:
    """An instance has no name and one free-text label, so that label holds our name and labels.

    NAME managed-by=gpu-hunter KEY=VALUE ... | whatever it said before it was adopted
    """

    name: str | None  # None on an instance made elsewhere
    labels: Mapping[str, str]
    note: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        if ours := _OURS.fullmatch(text):
            pairs = [pair.partition("=") for pair in ours["pairs"].split()]
            labels = {unquote(key): unquote(value) for key, _, value in pairs}
            if MANAGED_BY in labels.items():
                return cls(ours["name"], labels, (ours["note"] or "").strip())
        return cls(None, {}, text)

    def text(self) -> str:
        """Only the note may be cut short. A label that would not read back is refused."""
        labels = {**self.labels, MANAGED_BY[0]: MANAGED_BY[1]}
        pairs = (f"{quote(key, safe='')}={quote(value, safe='')}" for key, value in labels.items())
        text = f"{self.name} {' '.join(pairs)}"
        if len(text) > _LONGEST and ASK_LABEL in labels:
            # Only a restored journal reads the hunt's number. The ask gives way to all the rest.
            del labels[HUNT_LABEL if HUNT_LABEL in labels else ASK_LABEL]
            return replace(self, labels=labels).text()
        if len(text) > _LONGEST or not _OURS.fullmatch(text):
            message = f"The name and labels of {self.name} do not fit Vast.ai's {_LONGEST}-character label."
            raise CloudError(Kind.REJECTED, message, scope=Scope.PROVIDER, fix="use a shorter --name.")
        return f"{text} | {self.note}"[:_LONGEST] if self.note else text


@dataclass(frozen=True, slots=True)
class Instance:
    id: str
    label: Label
    row: Row

    @classmethod
    def of(cls, row: Row) -> Self:
        return cls(str(row["id"]), Label.parse(text(row, "label")), row)

    @property
    def name(self) -> str:
        return self.label.name or f"{NAME}-i{self.id}"

    def belongs_to(self, resource: Resource) -> bool:
        """The ID matches even if the label was edited. The label also matches a duplicate rental."""
        if self.id in (resource.cloud_id, resource.operation):
            return True
        journal = self.label.labels.get(JOURNAL_LABEL)
        return self.name == resource.name and journal == resource.labels.get(JOURNAL_LABEL)

    @property
    def has_gpus(self) -> bool:
        """Whether the contract holds its GPUs, whatever the container is doing."""
        return text(self.row, "cur_state") == "running"

    @property
    def status(self) -> Status:
        wanted_running = text(self.row, "intended_status") != "stopped"
        match text(self.row, "actual_status"):
            case "running" | "frozen":  # a frozen one is billed in full
                return Status.RUNNING if wanted_running else Status.STOPPING
            case "" | "created" | "loading" | "rebooting" | "scheduling":
                return Status.STARTING if wanted_running else Status.STOPPED
            case "stopped" | "exited" if wanted_running and self.has_gpus:
                return Status.STARTING
            case "stopped" | "exited":
                outbid = wanted_running and self.row.get("is_bid")  # nobody stopped it, yet its GPUs are gone
                return Status.PREEMPTED if outbid else Status.STOPPED
        return Status.UNKNOWN

    def sighting(self, project: str) -> Sighting:
        offering = offer.offering(self.row, Tier.SPOT if self.row.get("is_bid") else Tier.ON_DEMAND)
        env = {str(pair[0]): str(pair[-1]) for pair in self.row.get("extra_env") or () if pair}
        if watcher.LIMITS in env:
            offering = watcher.with_limits(replace(offering, stops_when_idle=True), env)
        return Sighting(
            name=self.name,
            project=project,
            offering=offering,
            status=self.status,
            cloud_id=self.id,
            labels=self.label.labels,
            mark=mark_labels.read(self.label.labels, self.id),
            created_at=number(self.row, "start_date"),
            started_at=number(self.row, "start_date"),  # later starts are not recorded
            expires_at=number(self.row, "end_date"),
            ip=self._ip,
            disk_gb=round(number(self.row, "disk_space") or 0) or None,
            ssh=self._ssh,
        )

    def sighting_of(self, resource: Resource) -> Sighting:
        """A sighting that passes `resource.is_seen_in`, so that duplicate rentals are destroyed in turn."""
        seen = self.sighting(resource.project)
        labels = seen.labels or ({} if resource.cloud_id else resource.labels)
        return replace(seen, name=resource.name, cloud_id=resource.cloud_id or self.id, labels=labels)

    def usage(self, now: float) -> Usage:
        gpu, cpu = number(self.row, "gpu_util"), number(self.row, "cpu_util")
        # The host gives one figure for all GPUs. If it is their mean, one busy GPU must not hide in it.
        count = int(number(self.row, "num_gpus") or 1)
        series = () if gpu is None else ((now, min(100.0, gpu * count)),)
        return Usage(
            gpus=(series,) * count if series else (),
            cpu=() if cpu is None else ((now, min(100.0, cpu)),),
            momentary=True,
            problem="Its host does not report its use." if gpu is None or cpu is None else None,
        )

    @property
    def _ip(self) -> str | None:
        address = text(self.row, "public_ipaddr")
        try:
            return None if "%" in address else str(ipaddress.ip_address(address))  # a zone ID is free text
        except ValueError:
            return None

    @property
    def _ssh(self) -> tuple[str, ...]:
        match self.row.get("ports"):
            case {"22/tcp": [{"HostPort": direct}, *_]} if self._ip and (port := _port(direct)):
                return ("ssh", "-p", str(port), f"root@{self._ip}")
        host, port = text(self.row, "ssh_host"), _port(self.row.get("ssh_port"))
        if not port or not _HOST_NAME.fullmatch(host):
            return ()
        if "jupyter" in text(self.row, "image_runtype"):
            port += 1
        return ("ssh", "-p", str(port), f"root@{host}")


def _port(value: Any) -> int | None:
    return int(value) if re.fullmatch("[0-9]{1,5}", str(value)) and 0 < int(value) < 65536 else None


def boot_failure(instance: Instance) -> CloudError | None:
    """For an instance that has not run yet. Only an error of the kind FAILED is the host's fault."""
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
