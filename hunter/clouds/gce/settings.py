"""The `[gce]` section. Its project, places, network and identity serve Cloud TPU as well."""

from typing import Annotated

from pydantic import AfterValidator, Field, field_validator

from hunter import catalog, clouds
from hunter.config.base import DurationOrNever, Section, ServiceAccount, endpoint_of, like
from hunter.errors import UsageError
from hunter.model import HUNT_LABEL, JOURNAL_LABEL, KEEP_LABEL, MANAGED_BY, MARK_LABEL, OWNER_LABEL

GoogleEndpoint = Annotated[str, endpoint_of("googleapis.com")]

_NAME = r"[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?"
_PROJECT = r"(?:[a-z0-9][-a-z0-9.]*:)?[a-z0-9][-a-z0-9]{0,62}"
_URL = r"(?:https://(?:www|compute)\.googleapis\.com/compute/\w+/)?"
_OURS = (MANAGED_BY[0], JOURNAL_LABEL, HUNT_LABEL, OWNER_LABEL, MARK_LABEL, KEEP_LABEL)


def _not_ours(key: str) -> str:
    if key in _OURS:
        raise ValueError(f"the hunter sets the label {key} itself; choose another key")
    return key


def _place(text: str) -> str:
    try:
        place = catalog.canonical_place(text)
    except UsageError as error:
        raise UsageError(f"gce.places: {error}") from None
    if place in clouds.places():
        raise UsageError(f"gce.places holds Google's places only. Name {place} in a request.")
    return place


def _scope(scope: str) -> str:
    return scope if scope.startswith("https://") else f"https://www.googleapis.com/auth/{scope}"


Project = Annotated[str, like(_PROJECT, "write the project's ID, such as my-project-123, not its name")]
Name = Annotated[str, like(_NAME, "use up to 63 letters, digits and hyphens, starting with a letter")]
Network = Annotated[
    str,
    like(
        rf"{_URL}(?:global/networks/)?(?P<value>(?:projects/{_PROJECT}/global/networks/)?{_NAME})",
        "write a network's name, or projects/HOST/global/networks/NAME for Shared VPC",
    ),
]
Subnet = Annotated[
    str,
    like(
        rf"{_URL}(?P<value>(?:projects/{_PROJECT}/regions/{_NAME}/subnetworks/)?{_NAME})",
        "write a subnet's name, or projects/HOST/regions/REGION/subnetworks/NAME",
    ),
]
LabelKey = Annotated[
    str,
    like(
        r"[a-z][a-z0-9_-]{0,62}", "a label's key is up to 63 letters, digits, - and _, starting with a letter"
    ),
    AfterValidator(_not_ours),
]
LabelValue = Annotated[str, like(r"[a-z0-9_-]{0,63}", "a label's value is up to 63 letters, digits, - and _")]
SshKey = Annotated[
    str,
    like(
        r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,31}:(?:ssh|ecdsa|sk)-\S+ [A-Za-z0-9+/=]+(?: [^\r\n]*)?",
        "write a user name and a public key on one line, as in USER:ssh-ed25519 AAAA...",
        fold=False,
    ),
]


class GceConfig(Section):
    project: Project | None = None
    places: tuple[str, ...] = ()
    network: Network = "default"
    subnets: dict[Name, Subnet] = {}  # by region; found by itself where not given
    external_ip: bool = True
    secure_boot: bool = False
    os_login: bool | None = None  # None follows the project
    image: str | None = None
    disk_gb: int = Field(100, ge=10, le=65536)
    disk_type: Name | None = None
    service_account: ServiceAccount | None = None
    scopes: tuple[Annotated[str, AfterValidator(_scope)], ...] = (_scope("cloud-platform"),)
    tags: tuple[Name, ...] = Field((), max_length=64)
    labels: dict[LabelKey, LabelValue] = Field({}, max_length=60)
    ssh_keys: tuple[SshKey, ...] = ()
    reservation: str | None = None
    reporter: bool = True
    unclaimed_after: DurationOrNever = 900
    endpoint: GoogleEndpoint = "https://compute.googleapis.com"
    monitoring_endpoint: GoogleEndpoint = "https://monitoring.googleapis.com"
    quotas_endpoint: GoogleEndpoint | None = None

    @property
    def is_stand_in(self) -> bool:
        return self.endpoint != GceConfig().endpoint

    @property
    def cloud_quotas_url(self) -> str | None:
        """Google's own is never asked on behalf of a stand-in."""
        return self.quotas_endpoint or (None if self.is_stand_in else "https://cloudquotas.googleapis.com")

    @field_validator("places")
    @classmethod
    def _canonical_places(cls, places: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(_place(part) for text in places for part in text.split(",")))
