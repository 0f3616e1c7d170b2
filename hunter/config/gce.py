"""The `[gce]` section. Its project, places, network and identity serve Cloud TPU as well."""

from typing import Annotated

from hunter.config.base import Section, endpoint_of

GoogleEndpoint = Annotated[str, endpoint_of("googleapis.com")]


class GceConfig(Section):
    project: str | None = None
    places: tuple[str, ...] = ()
    network: str = "default"
    subnets: dict[str, str] = {}  # by region; found by itself where not given
    external_ip: bool = True
    secure_boot: bool = False
    os_login: bool | None = None  # None follows the project
    image: str | None = None
    disk_gb: int = 100
    disk_type: str | None = None
    service_account: str | None = None
    scopes: tuple[str, ...] = ("https://www.googleapis.com/auth/cloud-platform",)
    tags: tuple[str, ...] = ()
    labels: dict[str, str] = {}
    ssh_keys: tuple[str, ...] = ()
    reservation: str | None = None
    reporter: bool = True
    endpoint: GoogleEndpoint = "https://compute.googleapis.com"
    monitoring_endpoint: GoogleEndpoint = "https://monitoring.googleapis.com"
