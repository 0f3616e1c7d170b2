"""What a row of the account's instance list says."""

import ipaddress
import re
from dataclasses import dataclass, replace
from typing import Any, Self

from hunter.clouds import mark_labels
from hunter.clouds.provider import Usage
from hunter.clouds.vast import rows
from hunter.clouds.vast.label import Label
from hunter.clouds.vast.rows import NAME, Row, number, text
from hunter.model import JOURNAL_LABEL, Resource, Sighting, Status, Tier

_HOST_NAME = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9.-]{0,251}[A-Za-z0-9])?")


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
        """By its ID even if the label was edited, and by its label even if it is a second rental."""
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
        offering = rows.offering(self.row, Tier.SPOT if self.row.get("is_bid") else Tier.ON_DEMAND)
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
        """One that `resource.is_seen_in`, so that every rental under its label is destroyed in turn."""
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
        return ("ssh", "-p", str(port + ("jupyter" in text(self.row, "image_runtype"))), f"root@{host}")


def _port(value: Any) -> int | None:
    return int(value) if re.fullmatch("[0-9]{1,5}", str(value)) and 0 < int(value) < 65536 else None
