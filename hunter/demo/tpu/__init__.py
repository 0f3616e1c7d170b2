"""A simulated Cloud TPU API."""

from hunter.demo.tpu.cloud import TpuCloud
