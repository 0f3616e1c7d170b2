"""The `[tpu]` section."""

from hunter.config.base import Section
from hunter.config.gce import GoogleEndpoint


class TpuConfig(Section):
    endpoint: GoogleEndpoint = "https://tpu.googleapis.com"
