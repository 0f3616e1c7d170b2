"""A simulated Compute Engine, with Cloud Monitoring."""

from hunter.demo.compute.cloud import ComputeCloud
from hunter.demo.compute.state import Delay, Luck, Settings
