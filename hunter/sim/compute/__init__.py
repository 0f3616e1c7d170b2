"""A simulated Compute Engine, with Cloud Monitoring."""

from hunter.sim.compute.cloud import ComputeCloud
from hunter.sim.compute.state import Delay, Luck, Settings

__all__ = ["ComputeCloud", "Delay", "Luck", "Settings"]
