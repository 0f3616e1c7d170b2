"""A named reservation: where it is, and what a machine must be like to use it."""

import re
from dataclasses import dataclass

from hunter import catalog
from hunter.clouds.gce.api import Api, Json, relative
from hunter.clouds.gce.sighting import accelerators
from hunter.clouds.google import leaf
from hunter.errors import UsageError
from hunter.model import Choice, Offering

ANY = "any"
# In an offering's details. The last two are lists, with spaces between.
BOUND, CPU_PLATFORM, LOCAL_SSDS, POLICIES = "reservation_bound", "cpu_platform", "local_ssds", "policies"

_PATH = re.compile(
    r"(?:projects/([^/]+)/)?(?:zones/[^/]+/)?(?:reservations/)?([-a-z0-9]+)"
    r"(?:/reservationblocks/([-a-z0-9]+)(?:/reservationsubblocks/([-a-z0-9]+))?)?"
)


@dataclass(frozen=True, slots=True)
class Target:
    owner: str | None  # the project, if it is a shared one
    name: str
    block: str | None
    sub_block: str | None

    def __str__(self) -> str:
        """As a create must spell it."""
        path = f"projects/{self.owner}/reservations/{self.name}" if self.owner else self.name
        path += f"/reservationBlocks/{self.block}" if self.block else ""
        return path + (f"/reservationSubBlocks/{self.sub_block}" if self.sub_block else "")


def target(text: str) -> Target:
    if not (match := _PATH.fullmatch(relative(text.lower()))):
        raise UsageError(
            f"{text[:100]!r} is not a reservation. Write NAME or projects/OWNER/reservations/NAME, "
            "with /reservationBlocks/BLOCK after it for one block."
        )
    return Target(*match.groups())


@dataclass(frozen=True, slots=True)
class Reserved:
    """What a reservation holds in one zone, as far as that could be read."""

    zone: str
    machine_type: str | None = None
    choice: Choice | None = None
    details: tuple[tuple[str, str], ...] = ()

    def __str__(self) -> str:
        if not (self.machine_type and self.choice):
            return self.zone
        gpus = f" ({self.choice.accelerator}:{self.choice.count})" if self.choice.count else ""
        return f"{self.zone}, for {self.machine_type}{gpus}"

    def fits(self, offering: Offering) -> bool:
        return (
            self.zone == offering.zone
            and self.machine_type in (None, offering.machine_type)
            and self.choice in (None, Choice(offering.accelerator, offering.accelerator_count))
        )


async def read(api: Api, project: str, name: str) -> list[Reserved]:
    found = await api.aggregate(project, "reservations", f'name = "{name}"')
    listed = [_reserved(zone, row) for zone, row in found.rows if row.get("name") == name]
    return listed or [Reserved(zone) for zone in sorted(found.unreachable)]


def _reserved(zone: str, row: Json) -> Reserved:
    machine = row.get("specificReservation", {}).get("instanceProperties", {})
    machine_type = leaf(machine.get("machineType", ""))
    shape, platform = catalog.find_shape(machine_type), machine.get("minCpuPlatform", "")
    ssds = () if shape and shape.local_ssd_gb else machine.get("localSsds", ())  # bundled ones come unasked
    details = {
        BOUND: "yes" if row.get("deploymentType") == "DENSE" else "",  # calendar mode and capacity blocks
        CPU_PLATFORM: "" if platform.lower() in ("automatic", "any cpu platform") else platform,
        LOCAL_SSDS: " ".join(ssd.get("interface", "SCSI") for ssd in ssds),
        POLICIES: " ".join(map(relative, row.get("resourcePolicies", {}).values())),
    }
    choice = accelerators(machine, machine_type) if machine_type else None
    return Reserved(zone, machine_type or None, choice, tuple(item for item in details.items() if item[1]))
