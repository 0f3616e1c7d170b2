"""The `[tpu]` section. The project, places, network and identity are those of `[gce]`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveFloat

from hunter.clouds.gce.settings import GoogleEndpoint
from hunter.config.base import Section

Generation = Annotated[
    Literal["v2", "v3", "v4", "v5e", "v5p", "v6e"], BeforeValidator(lambda text: str(text).strip().lower())
]


class TpuConfig(Section):
    creates_per_minute: PositiveFloat = 60  # the quota is for the whole project
    runtimes: dict[Generation, Annotated[str, Field(min_length=1)]] = {}
    endpoint: GoogleEndpoint = "https://tpu.googleapis.com"
