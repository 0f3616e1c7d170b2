"""A simulated Vast.ai."""

from hunter.sim.vast.cloud import VastCloud

__all__ = ["VastCloud"]
