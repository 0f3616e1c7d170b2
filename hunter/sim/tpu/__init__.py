"""A simulated Cloud TPU API."""

from hunter.sim.tpu.cloud import TpuCloud

__all__ = ["TpuCloud"]
