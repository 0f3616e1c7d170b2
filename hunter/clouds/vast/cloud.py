"""Vast.ai's request rules and set-up."""

import os
from collections.abc import Sequence

from hunter import catalog
from hunter.clouds import Cloud, Credentials
from hunter.clouds.provider import Check, Provider
from hunter.clouds.vast.settings import PLACE, VastConfig
from hunter.config import Config
from hunter.errors import NotAllowedError, UsageError
from hunter.model import Choice, Request, Tier
from hunter.support.clock import Clock


class VastAi(Cloud):
    name, title, settings, place = "vast", "Vast.ai", VastConfig, PLACE

    def has(self, choice: Choice) -> bool:
        return catalog.find_tpu(choice.accelerator) is None

    def tiers(self, request: Request, choice: Choice) -> Sequence[Tier]:
        return Tier.ON_DEMAND, Tier.SPOT

    def connect(self, config: Config, clock: Clock, credentials: Credentials) -> Provider:
        from hunter.clouds.vast.provider import VastProvider

        return VastProvider.connect(config, _key(credentials), clock)

    def check_request(self, request: Request) -> None:
        named = PLACE in request.places
        if (request.query or request.order) and not named:
            raise UsageError("--query and --order choose Vast.ai offers. Add the place vast.")
        if request.reservation and request.places == (PLACE,):
            raise UsageError("Vast.ai has no reservations. Leave out --reservation, or name a Google place.")
        for choice in request.choices:
            if choice.accelerator == catalog.ANY and not (named and request.query):
                raise UsageError(
                    "The accelerator any is for Vast.ai, with a query: any vast --query 'gpu_ram >= 24'."
                )
            if request.places == (PLACE,) and not self.has(choice):
                raise UsageError(f"Vast.ai has no {choice.accelerator}. Name a Google place, or none.")
        if named and not self.serves(request):
            raise UsageError("Vast.ai has no TPUs. Drop the place vast.")

    def check_restricted(self, config: Config, *, has_key: bool) -> None:
        if not config.slack.allow_vast:
            raise NotAllowedError(
                "Vast.ai is off in Slack. An admin can set `slack.allow_vast = true`.", field="places"
            )
        if not has_key:
            raise UsageError(
                "Only your own SSH key lets you into a Vast.ai machine. "
                f"Add it first: {config.slack.command} key ssh-ed25519 AAAA...",
                field="places",
            )

    def job_note(self, config: Config, request: Request, text: str) -> str | None:
        if "gs://" not in text:
            return None
        return "The job names gs://, but Vast.ai's machines have no service account. Pass a key with --env."

    def is_set_up(self, config: Config, credentials: Credentials) -> bool:
        # A key alone may be there for other tools.
        return bool(_key(credentials)) and super().is_set_up(config, credentials)

    def why_not_checked(self, config: Config) -> Check | None:
        if _key(Credentials()) and not config.demo:
            detail = "The key is set, but the config has no [vast] section."
            return Check("Vast.ai key", "unknown", detail, "add one, even empty, if you hunt there.")
        if self.name in config.model_fields_set:
            return Check("Vast.ai key", "unknown", "VAST_API_KEY is not set.")
        return None


def _key(credentials: Credentials) -> str | None:
    return credentials.demo_token or os.environ.get("VAST_API_KEY")


CLOUD = VastAi()
