"""Who may do what, and the base class that gives these rules to each part of the service.

Check a rule inside the transaction that acts.
Whoever uses the command line holds the cloud's credentials, so only restricted actors are held to any rule.
"""

import getpass

from hunter.config import Config
from hunter.engine import Context, Engine
from hunter.errors import NotAllowedError
from hunter.model import Actor, Origin
from hunter.support.text import printable


def local_actor() -> Actor:
    try:
        name = printable(getpass.getuser())
    except (KeyError, OSError):  # a container's user may have no name
        name = "unknown"
    return Actor(name, Origin.CLI, restricted=False)


class Rules:
    def __init__(self, config: Config) -> None:
        self._config = config

    def is_admin(self, actor: Actor) -> bool:
        return not actor.restricted or actor.name in self._config.slack.admins

    def admit(self, actor: Actor, channel: str | None = None) -> None:
        """Check the lists of users and channels."""
        slack = self._config.slack
        if slack.users and actor.name not in slack.users and not self.is_admin(actor):
            raise NotAllowedError(
                "You are not among this bot's users. Ask an admin to add you to `slack.users`."
            )
        if actor.restricted and channel and slack.channels and channel not in slack.channels:
            raise NotAllowedError("Hunts cannot be started here. `slack.channels` lists where they can.")

    def require_owner(self, actor: Actor, owner: str, what: str) -> None:
        self.admit(actor)
        if actor.name != owner and not self.is_admin(actor):
            raise NotAllowedError(f"Only its owner or an admin may {what}.")

    def require_admin(self, actor: Actor, what: str) -> None:
        if not self.is_admin(actor):
            raise NotAllowedError(f"Only an admin may {what}.")


class Part:
    """What the parts of the service have in common."""

    def __init__(self, config: Config, context: Context, engine: Engine) -> None:
        self._config = config
        self._context = context
        self._engine = engine
        self._journal = context.journal
        self._rules = Rules(config)
