"""The race, and the promise: every resource is seen to `kept` or `gone`. Nothing here names a cloud."""

from hunter.engine.context import Context, Intervals
from hunter.engine.engine import Engine
from hunter.engine.plan import Plan
from hunter.engine.sweep import Sweep

__all__ = ["Context", "Engine", "Intervals", "Plan", "Sweep"]
