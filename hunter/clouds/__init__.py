"""Which clouds there are, and what the rest of the hunter must know of one before it connects.

A cloud is one package with a `cloud` module, and one line in `PACKAGES`. That module is read for every
config and request, so it should import its provider only in `connect`.
"""

import importlib
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from hunter.clouds.provider import Check, Provider
from hunter.errors import UsageError
from hunter.model import Choice, Request, Resource, Tier
from hunter.support.clock import Clock

if TYPE_CHECKING:
    from hunter.config import Config
    from hunter.config.base import Section

PACKAGES = [
    "hunter.clouds.gce",
    "hunter.clouds.tpu",
    "hunter.clouds.vast",
]

KEEP_ALIVE = {"ServerAliveInterval": "15"}  # or ssh waits for ever on a machine that has gone


@dataclass(frozen=True, slots=True)
class Credentials:
    demo_token: str | None = None  # if set, it stands in for every real credential
    shared: dict[str, Any] = field(default_factory=dict)  # for clouds that use one login


class Cloud(ABC):
    name: str  # of its provider, and of its section of the config
    title: str  # as people know it
    settings: "type[Section]"
    # Its name among a request's places. A cloud without one is tried unless every place names another cloud.
    place: str | None = None
    has_network = False  # whether machines in one zone have a private network between them
    enforces_for = False  # whether it can itself end a machine after --for
    knows_boot_time = False  # whether a machine's `started_at` is when it last booted

    @abstractmethod
    def has(self, choice: Choice) -> bool:
        """Whether it could ever have this accelerator."""

    @abstractmethod
    def tiers(self, request: Request, choice: Choice) -> Sequence[Tier]:
        """How it sells an accelerator that it has. Raises `UsageError` if it cannot, as it is asked for."""

    @abstractmethod
    def connect(self, config: "Config", clock: Clock, credentials: Credentials) -> Provider:
        """Must open nothing until the provider's first call."""

    def check_request(self, request: Request) -> None:
        """Raise `UsageError` for a misuse of this cloud's own options, whichever clouds the request names."""

    def check_restricted(self, config: "Config", *, has_key: bool) -> None:
        """Raise `UsageError` if someone in Slack, with or without an SSH key, may not hunt here."""

    def check_command(self, config: "Config") -> None:
        """Raise `UsageError` unless its machines can run a request's `command` by themselves."""
        raise UsageError(
            f"A command from Slack cannot run on {self.title}. Ask for GPUs on Compute Engine alone, "
            "or use `hunter run` on the command line."
        )

    def check_config(self, config: "Config") -> None:
        """Raise `UsageError` if its section does not go with the rest."""

    def is_set_up(self, config: "Config", credentials: Credentials) -> bool:
        """Whether to look for our label here, and run its checks, before anything is made here."""
        return self.name in config.model_fields_set

    def why_not_checked(self, config: "Config") -> Check | None:
        """For `doctor`, if it is not set up and that is worth saying."""
        return None

    def is_stand_in(self, config: "Config") -> bool:
        """Whether the config points it at a test server, so that no other real service should be called."""
        return False

    def disk_usd_per_hour(self, machine: Resource) -> float:
        """What its disks cost for as long as it exists, on top of its offering's price."""
        return 0

    def why_not_stop(self, machine: Resource) -> str | None:
        """A sentence, if machines of its kind can only be deleted."""
        return None

    def login(
        self, machine: Resource, remote: str | None, *, prompts: bool, options: Sequence[str] = ()
    ) -> list[str]:
        """The command that runs the shell text `remote` on a machine, or with None opens a shell there.

        `options` are OpenSSH's.
        """
        program, *rest = machine.ssh
        settings = host_key_settings(machine) | session_settings(remote) | {"ConnectTimeout": "15"}
        if not prompts:
            settings["BatchMode"] = "yes"
        command = [program, *options, *as_options(settings), *rest]
        return command if remote is None else [*command, "--", remote]

    def asks_to_try_later(self, said: str) -> bool:
        """Whether the program that `login` runs says so, with whatever exit code."""
        return False

    def login_fix(self, machine: Resource, said: str) -> str | None:
        """For a login that has failed for good."""
        return None

    def job_note(self, config: "Config", request: Request, text: str) -> str | None:
        """What would keep a job with this text from working on its machines, and the fix."""
        return None

    def ssh_settings(self, machine: Resource) -> dict[str, str]:
        """OpenSSH's settings for reaching a machine. Without `User`, that is learned by logging in."""
        user, _, host = machine.ssh[-1].rpartition("@")
        port = dict(pairwise(machine.ssh)).get("-p")
        address = {"HostName": host, "User": user, "Port": port}
        known = {key: value for key, value in address.items() if value}
        return known | host_key_settings(machine) | KEEP_ALIVE

    def how_to_install(self, program: str) -> str:
        """For the program that `login` runs."""
        return "Install OpenSSH's client."

    def is_asked_for(self, request: Request, choice: Choice) -> bool:
        if self.place:
            return self.place in request.places and self.has(choice)
        only_other_clouds = request.places and set(request.places) <= set(places())
        return not only_other_clouds and self.has(choice)

    def serves(self, request: Request) -> bool:
        return any(self.is_asked_for(request, choice) for choice in request.choices)


def every() -> list[Cloud]:
    return [importlib.import_module(f"{package}.cloud").CLOUD for package in PACKAGES]


def named(name: str) -> Cloud:
    return next(cloud for cloud in every() if cloud.name == name)


def serving(request: Request) -> list[Cloud]:
    return [cloud for cloud in every() if cloud.serves(request)]


def why_not_stop(machine: Resource) -> str | None:
    own = (cloud for cloud in every() if cloud.name == machine.offering.provider)
    return next((cloud.why_not_stop(machine) for cloud in own), None)


def places() -> list[str]:
    """The places that name a whole cloud."""
    return [cloud.place for cloud in every() if cloud.place]


def host_key_alias(machine: Resource) -> str:
    """Clouds reuse addresses and proxy ports, so host keys are filed by machine."""
    return re.sub(r"[^a-z0-9.-]", "-", f"hunter.{machine.name}.{machine.cloud_id}".lower())


def session_settings(remote: str | None) -> dict[str, str]:
    """ssh refuses to run a command if the user's config also sets RemoteCommand."""
    return KEEP_ALIVE if remote is None else KEEP_ALIVE | {"RemoteCommand": "none"}


def as_options(settings: dict[str, str]) -> list[str]:
    return [word for key, value in settings.items() for word in ("-o", f"{key}={value}")]


def host_key_settings(machine: Resource) -> dict[str, str]:
    return {"StrictHostKeyChecking": "accept-new", "HostKeyAlias": host_key_alias(machine)}
