"""The whole of `config.toml`. Every key is optional."""

import re
from datetime import time
from pathlib import Path
from typing import Annotated, Self
from zoneinfo import available_timezones

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    field_validator,
)

from hunter import catalog
from hunter.config.base import Duration, DurationOrNever, RunLimit, Section, like
from hunter.config.slack import Caps, ChannelId, SlackConfig, UserId
from hunter.model import label_value
from hunter.support.text import quote


def _timezone(name: str) -> str:
    for known in available_timezones():
        if known.lower() == name.lower():
            return known
    raise ValueError("write an IANA time zone, such as Europe/Berlin or UTC")


class IdleConfig(Section):
    after: Duration = 6 * 3600
    gpu_percent: float = Field(5, gt=0, le=100)
    cpu_percent: float = Field(10, gt=0, le=100)
    remind_at: time = time(9)
    timezone: Annotated[str, AfterValidator(_timezone)] = "UTC"
    alert_usd: NonNegativeFloat = 50
    channel: ChannelId | None = None
    auto_stop: bool = False
    auto_stop_grace: Duration = 2 * 3600
    auto_stop_local_ssd: bool = False  # stop those too, though their local SSD is lost
    auto_stop_team: bool = False  # and those that other journals handed over
    unknown_after: Duration = 86400  # a machine of unknown use joins the reminder once it has run this long
    stopped_after: Duration = 7 * 86400  # and a stopped one, for its disks


class Defaults(Section):
    timeout: Duration = 24 * 3600
    idle_stop: DurationOrNever | None = None
    run_for: RunLimit | None = Field(default=None, alias="for")
    via: str | None = None


class SupervisorConfig(Section):
    service_account: Annotated[str, like(r"[^@\s]+@[^@\s]+", "write its e-mail address")] | None = None
    machine_type: Annotated[str, like("[a-z0-9-]+", "write a type such as e2-small")] = "e2-small"
    disk_gb: int = Field(100, ge=10, le=65536)
    idle_stop: DurationOrNever = 900


class Limits(Section):
    writes_per_second: PositiveFloat = 5
    reads_per_second: PositiveFloat = 20
    max_in_flight: PositiveInt = 64
    max_surplus_usd: NonNegativeFloat = 20
    retry_after: Duration = 30
    settle_timeout: Duration = 600
    keep_attempts: Duration = 90 * 86400
    hooks_at_once: PositiveInt = 8
    move_after: Duration = 600


class HuntRow(Section):
    request: str
    name: str | None = None  # its key
    startup_script: str | None = None
    metadata: dict[str, object] = Field(default_factory=dict, repr=False)  # values are kept to the letter
    service_account: str | None = None
    on_ready: str | None = None


def _price_key(text: str) -> str:
    squeezed = "".join(text.lower().split())
    match = re.fullmatch(r"([^:@]+)(?::on-demand|(:spot|:flex))?(?:@([^:@]+))?", squeezed)
    item = match and catalog.price_item(match[1])
    if not match or not item:
        raise ValueError(
            f"{quote(text)} is not ITEM[:spot][@REGION], where the item is a machine type (with its built-in "
            "GPUs), a TPU, or one t4, p4 or v100"
        )
    region = match[3]
    # A region newer than the table is fine, if it is shaped like one.
    if region and catalog.region_of(f"{region}-a") != region:
        raise ValueError(f"{quote(region)} is not a region, such as us-central1")
    tier = match[2] or ""
    return f"{item}{tier}@{region}" if region else f"{item}{tier}"


def _refuse_repeats(names: list[str], what: str) -> None:
    seen: set[str] = set()
    for name in names:
        if name.lower() in seen:
            raise ValueError(f"two {what} are both named {quote(name)}. Rename or remove one")
        seen.add(name.lower())


class Config(Section):
    """The sections that belong to no cloud. `config_class` adds the others."""

    demo: bool = False
    database: Path = Path("hunter.db")
    defaults: Defaults = Field(default_factory=Defaults)
    supervisor: SupervisorConfig = Field(default_factory=SupervisorConfig)
    limits: Limits = Field(default_factory=Limits)
    caps: Caps = Field(default_factory=Caps)
    idle: IdleConfig = Field(default_factory=IdleConfig)
    slack: SlackConfig = Field(default_factory=SlackConfig)
    people: dict[str, UserId] = Field(default_factory=dict)  # by login name
    # USD per hour, by `ITEM`, `ITEM@REGION`, `ITEM:spot` or `ITEM:spot@REGION`.
    prices: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    presets: dict[str, dict[str, object]] = Field(default_factory=dict)
    hunt: tuple[HuntRow, ...] = ()
    _path: Path | None = PrivateAttr(None)

    @property
    def path(self) -> Path | None:
        """The file that this was read from."""
        return self._path

    @property
    def folder(self) -> Path:
        """Where relative paths start."""
        return self._path.parent if self._path else Path.cwd()

    def read_from(self, path: Path) -> Self:
        config = self.model_copy()
        config._path = path
        return config

    @field_validator("database")
    @classmethod
    def _names_a_file(cls, database: Path) -> Path:
        if not database.name or not str(database).isprintable():
            raise ValueError('name a file, such as "hunter.db"')
        return database

    @field_validator("prices")
    @classmethod
    def _canonical_items(cls, prices: dict[str, float]) -> dict[str, float]:
        keys = [_price_key(key) for key in prices]
        _refuse_repeats(keys, "prices")
        return dict(zip(keys, prices.values(), strict=True))

    @field_validator("people")
    @classmethod
    def _distinct_people(cls, people: dict[str, str]) -> dict[str, str]:
        if not all(name.strip() for name in people):
            raise ValueError('give each a login name, as in ann = "U0123ABCD"')
        _refuse_repeats([label_value(name) for name in people], "people, as labels spell them,")
        return people

    @field_validator("presets")
    @classmethod
    def _distinct_presets(cls, presets: dict[str, dict[str, object]]) -> dict[str, dict[str, object]]:
        _refuse_repeats(list(presets), "presets")
        return presets

    @field_validator("hunt")
    @classmethod
    def _distinct_rows(cls, rows: tuple[HuntRow, ...]) -> tuple[HuntRow, ...]:
        _refuse_repeats([row.name for row in rows if row.name], "rows")
        return rows
