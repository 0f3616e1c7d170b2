"""Compute Engine's request rules and set-up."""

import re
from collections.abc import Sequence

from hunter import catalog
from hunter.clouds import Credentials, serving
from hunter.clouds.gce import mark
from hunter.clouds.gce.settings import GceConfig
from hunter.clouds.google import GoogleCloud
from hunter.clouds.provider import Check, Provider
from hunter.config import Config
from hunter.errors import UsageError
from hunter.model import NO_SERVICE_ACCOUNT, Choice, Request, Resource, Tier
from hunter.support.clock import Clock
from hunter.support.text import either

# A tag, a digest, a registry's host or a well-known publisher. A project's name may hold a dot and a colon.
_DOCKER_IMAGE = re.compile(
    r".*[:@][^/]*$|(?!.*global/images/)[^/:]*\.[^/:]*(:[0-9]+)?/"
    r"|(pytorch|nvidia|tensorflow|huggingface|vllm|vastai|runpod|rocm)/[^/]*$"
)


class ComputeEngine(GoogleCloud):
    name, title, settings = "gce", "Compute Engine", GceConfig
    enforces_for = True
    knows_boot_time = True

    def has(self, choice: Choice) -> bool:
        return catalog.gpu_of(choice.accelerator) is not None

    def tiers(self, request: Request, choice: Choice) -> Sequence[Tier]:
        shape = catalog.shape_for(choice, request.machine_type)
        if request.disk_type not in (None, *shape.disk_types):
            raise UsageError(
                f"{shape.machine_type} cannot boot from {request.disk_type}. "
                f"Use {either(shape.disk_types)}, or leave out --disk-type."
            )
        if request.reservation and not shape.reservable and not set(shape.tiers) & set(request.tiers):
            raise catalog.not_reservable(shape)
        return [*shape.tiers, Tier.ON_DEMAND] if request.reservation else shape.tiers

    def connect(self, config: Config, clock: Clock, credentials: Credentials) -> Provider:
        from hunter.clouds.gce.provider import GceProvider

        return GceProvider.connect(config, self.auth(credentials), clock)

    def check_request(self, request: Request) -> None:
        if request.reservation and Tier.ON_DEMAND not in request.tiers:
            raise UsageError("Only on-demand machines can use a reservation. Drop --reservation or the tier.")
        if taken := next((key for key, _ in request.metadata if key.lower() in mark.RESERVED), None):
            raise UsageError(f"The hunter sets the metadata {taken} itself. Choose another key.")
        if request.image and serving(request) == [self] and _DOCKER_IMAGE.match(request.image):
            raise UsageError(
                f"{request.image} is a Docker image, and Compute Engine boots disk images. To boot it, ask "
                "for the place vast alone. To run it here, leave out --image, install Docker with --setup, "
                f"and give the command `sudo docker run --gpus all {request.image}`.",
                field="image",
            )
        own = {"--machine-type": request.machine_type, "--disk-type": request.disk_type}
        for name, value in own.items():
            if value and not self.serves(request):
                raise UsageError(
                    f"{name} is for GPUs on Compute Engine, and this request has none. Leave it out."
                )

    def check_command(self, config: Config) -> None:
        if not GceConfig.of(config).reporter:
            raise UsageError(
                "A command needs the reporter, and gce.reporter is off. An admin can turn it on."
            )

    def job_note(self, config: Config, request: Request, text: str) -> str | None:
        account = request.service_account or GceConfig.of(config).service_account
        if "gs://" not in text or account not in (None, NO_SERVICE_ACCOUNT):
            return None
        return (
            "The job names gs://, but its machines get no service account, so they can read only public "
            "buckets. Add --service-account EMAIL, or set gce.service_account."
        )

    def check_config(self, config: Config) -> None:
        if config.demo and GceConfig.of(config).project:
            raise UsageError(
                "demo = true stands beside gce.project, so it is unclear whether to spend real money. "
                "Remove the demo line to hunt in that project; --demo still simulates."
            )

    def disk_usd_per_hour(self, machine: Resource) -> float:
        return catalog.disk_price(machine.disk_gb or 0, dict(machine.offering.details).get("disk_type"))

    def is_set_up(self, config: Config, credentials: Credentials) -> bool:
        return GceConfig.of(config).project is not None

    def why_not_checked(self, config: Config) -> Check:
        fix = "Set gce.project, or run `hunter init` if you have no config."
        return Check("Google Cloud", "unknown", "There is no gce.project.", fix)

    def is_stand_in(self, config: Config) -> bool:
        return GceConfig.of(config).is_stand_in

    def tunnel(self, machine: Resource) -> list[str]:
        where = ["--zone", machine.offering.zone, "--project", machine.project, "--verbosity", "warning"]
        return ["gcloud", "compute", "start-iap-tunnel", machine.name, "22", "--listen-on-stdin", *where]


CLOUD = ComputeEngine()
