"""The `[slack]`, `[caps]` and `[people]` sections: who may use the bot, and for how much."""

import re
from collections.abc import Mapping
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field, NonNegativeFloat, NonNegativeInt

from hunter.config.base import Duration, RunLimit, Section, ServiceAccount, endpoint_of, like
from hunter.model import label_value


def _slack_id(letters: str, advice: str) -> AfterValidator:
    """Names are in lower case and IDs in capitals. An ID's second character is most often a digit."""

    def check(text: str) -> str:
        if not re.fullmatch(f"[{letters}][A-Z0-9]{{2,}}|(?i:[{letters}][0-9][a-z0-9]+)", text):
            raise ValueError(advice)
        return text.upper()

    return AfterValidator(check)


UserId = Annotated[
    str, _slack_id("UW", "write an ID such as U0123ABCD, not a name: in their Slack profile, Copy member ID")
]
# A member's ID stands for their DM with the bot.
ChannelId = Annotated[
    str,
    _slack_id(
        "CGDUW", "write an ID such as C0123ABCD, not a name: it is at the foot of the channel's details"
    ),
]
SlashCommand = Annotated[str, like("/[a-z0-9_-]{1,31}", 'write a slash and a short name, such as "/gpu"')]


def is_user_id(name: str) -> bool:
    return re.fullmatch(r"[UW][A-Z0-9]{2,}", name) is not None


class SlackConfig(Section):
    admins: tuple[UserId, ...] = ()
    users: tuple[UserId, ...] = ()  # empty: everyone
    channels: tuple[ChannelId, ...] = ()  # empty: everywhere
    command: SlashCommand = "/gpu"
    service_account: ServiceAccount | None = None
    allow_vast: bool = False
    allow_commands: bool | None = None  # None is off, except in the demo
    host: str = "127.0.0.1"
    port: int | None = Field(None, ge=0, le=65535)
    stop_timeout: Duration = 7  # with the last messages, inside the 10 s that Docker gives a container
    api_url: Annotated[str, endpoint_of("slack.com", with_path=True)] = "https://slack.com/api/"


class PersonCaps(Section):
    hunts: NonNegativeInt | None = None
    machines: NonNegativeInt | None = None
    usd_per_hour: NonNegativeFloat | None = None
    usd_per_month: NonNegativeFloat | None = None


class Allowance(NamedTuple):
    """The caps that bind one person."""

    hunts: int
    machines: int | None
    usd_per_hour: float
    usd_per_month: float | None


class Caps(Section):
    hunts_per_person: NonNegativeInt = 5
    machines_per_person: NonNegativeInt | None = None
    usd_per_hour_per_person: NonNegativeFloat = 100
    usd_per_hour_team: NonNegativeFloat | None = None
    usd_per_month_per_person: NonNegativeFloat | None = None
    usd_per_month_team: NonNegativeFloat | None = None
    max_for: RunLimit | None = None
    max_keep: Duration = 7 * 86400
    people: dict[UserId, PersonCaps] = Field(default_factory=dict)

    def allowance(self, owner: str) -> Allowance:
        usual = Allowance(
            self.hunts_per_person,
            self.machines_per_person,
            self.usd_per_hour_per_person,
            self.usd_per_month_per_person,
        )
        own = self.people.get(owner)
        return usual._replace(**own.model_dump(exclude_none=True)) if own else usual


class People:
    """A journal knows a person by their Slack ID if they have one, and else by their login name."""

    def __init__(self, slack_ids: Mapping[str, str] | None = None) -> None:
        self._slack_ids = dict(slack_ids or {})
        self._by_label = {label_value(slack_id): slack_id for slack_id in self._slack_ids.values()}
        self._by_label |= {label_value(login): slack_id for login, slack_id in self._slack_ids.items()}

    def person(self, name: str) -> str:
        return self._by_label.get(label_value(name), name)

    def from_label(self, value: str) -> str:
        """A label is in lower case, and a Slack ID, whose second character is most often a digit, is not."""
        return self.person(value.upper() if re.fullmatch("[uw][0-9][a-z0-9]{3,}", value) else value)

    def with_account(self, account: str) -> str | None:
        """The person whose login name a cloud's account, such as `ann@example.com`, begins with."""
        return self._by_label.get(label_value(account.partition("@")[0]))

    def names(self, name: str) -> list[str]:
        """All that the same person goes by."""
        person = self.person(name)
        logins = [login for login, slack_id in self._slack_ids.items() if slack_id == person]
        return list(dict.fromkeys([name, person, *logins]))
