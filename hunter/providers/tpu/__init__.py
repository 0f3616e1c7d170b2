"""Cloud TPU: plain nodes through the v2 API."""

from hunter.providers.tpu.provider import TpuProvider

__all__ = ["TpuProvider"]
