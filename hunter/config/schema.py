"""The whole of `config.toml`. Every key is optional."""

from pathlib import Path

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from hunter.config.base import Duration, Section
from hunter.config.gce import GceConfig
from hunter.config.idle import IdleConfig
from hunter.config.slack import Caps, SlackConfig
from hunter.config.tpu import TpuConfig
from hunter.config.vast import VastConfig


class Defaults(Section):
    timeout: Duration = 24 * 3600


class Limits(Section):
    writes_per_second: PositiveFloat = 5
    reads_per_second: PositiveFloat = 20
    max_in_flight: PositiveInt = 64
    max_surplus_usd: NonNegativeFloat = 20
    retry_after: Duration = 30
    settle_timeout: Duration = 600
    keep_attempts: Duration = 90 * 86400
    hooks_at_once: PositiveInt = 8


class HuntRow(Section):
    request: str
    name: str | None = None  # its key
    startup_script: str | None = None
    metadata: dict[str, str] = Field(default_factory=dict)
    service_account: str | None = None
    on_ready: str | None = None


class Config(Section):
    demo: bool = False
    database: Path = Path("hunter.db")
    gce: GceConfig = Field(default_factory=GceConfig)
    tpu: TpuConfig = Field(default_factory=TpuConfig)
    vast: VastConfig = Field(default_factory=VastConfig)
    defaults: Defaults = Field(default_factory=Defaults)
    limits: Limits = Field(default_factory=Limits)
    caps: Caps = Field(default_factory=Caps)
    idle: IdleConfig = Field(default_factory=IdleConfig)
    slack: SlackConfig = Field(default_factory=SlackConfig)
    # USD per hour, by `ITEM`, `ITEM@REGION`, `ITEM:spot` or `ITEM:spot@REGION`.
    prices: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    presets: dict[str, dict[str, object]] = Field(default_factory=dict)
    hunt: tuple[HuntRow, ...] = ()
