"""Cloud TPU's request rules, set-up and login."""

import secrets
from collections.abc import Sequence

from hunter import catalog
from hunter.clouds import Credentials
from hunter.clouds.gce.settings import GceConfig
from hunter.clouds.google import GoogleCloud
from hunter.clouds.provider import Check, Provider
from hunter.clouds.tpu.settings import TpuConfig
from hunter.config import Config
from hunter.errors import UsageError
from hunter.model import Choice, Request, Resource, Tier
from hunter.support.clock import Clock


class CloudTpu(GoogleCloud):
    name, title, settings = "tpu", "Cloud TPU", TpuConfig

    def has(self, choice: Choice) -> bool:
        return catalog.find_tpu(choice.accelerator) is not None

    def tiers(self, request: Request, choice: Choice) -> Sequence[Tier]:
        tpu = catalog.find_tpu(choice.accelerator)
        assert tpu is not None
        if choice.count != 1:
            raise UsageError(
                f"A TPU's size is in its name. For several, use {tpu.name} --count {choice.count}."
            )
        return tpu.tiers

    def connect(self, config: Config, clock: Clock, credentials: Credentials) -> Provider:
        from hunter.clouds.tpu.provider import TpuProvider

        return TpuProvider.connect(config, self.auth(credentials), clock)

    def is_set_up(self, config: Config, credentials: Credentials) -> bool:
        gce = GceConfig.of(config)
        # A config that points Compute Engine at a stand-in does not mean the real Cloud TPU.
        has_endpoint = "endpoint" in TpuConfig.of(config).model_fields_set
        return bool(gce.project) and (has_endpoint or not gce.is_stand_in)

    def why_not_checked(self, config: Config) -> Check | None:
        reason = Check(self.title, "unknown", "gce.endpoint is set, and tpu.endpoint is not.")
        return reason if GceConfig.of(config).project else None

    def why_not_stop(self, machine: Resource) -> str | None:
        if machine.offering.tier is Tier.SPOT:
            return f"{machine.name} is a Spot TPU, which Google cannot start again once it has stopped."
        tpu = catalog.find_tpu(machine.offering.accelerator)
        return f"{machine.name} is a TPU pod, which Google cannot stop." if tpu and tpu.pod else None

    def login(
        self, machine: Resource, remote: str | None, *, prompts: bool, options: Sequence[str] = ()
    ) -> list[str]:
        if remote is not None and machine.ssh[0] == "gcloud":
            # gcloud itself sends a TPU's command again, up to ten times, if it ends with 255.
            remote = f'mkdir "${{TMPDIR:-/tmp}}/hunter-{secrets.token_hex(8)}" || exit 255; {remote}'
        return super().login(machine, remote, prompts=prompts, options=options)


CLOUD = CloudTpu()
