"""The `[vast]` section."""

from typing import Annotated

from hunter.config.base import Section, endpoint_of


class VastConfig(Section):
    endpoint: Annotated[str, endpoint_of("vast.ai")] = "https://console.vast.ai"
