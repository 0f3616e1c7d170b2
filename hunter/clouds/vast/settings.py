"""The `[vast]` section."""

from typing import Annotated

from pydantic import Field

from hunter.config.base import Duration, Section, endpoint_of

PLACE = "vast"  # in a request
SMALLEST_DISK_GB = 8


class VastConfig(Section):
    image: str | None = Field(None, min_length=1)  # None: by the GPU
    disk_gb: int = Field(32, ge=SMALLEST_DISK_GB)
    boot_timeout: Duration = 15 * 60
    bid_margin_percent: float = Field(10, ge=0, le=1000)  # over the lowest bid that wins now
    endpoint: Annotated[str, endpoint_of("vast.ai")] = "https://console.vast.ai"
