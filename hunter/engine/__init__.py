"""Races creates, and sees every resource to `kept` or `gone`. Nothing here names a cloud.

The service uses only what this module exports.
"""

from hunter.engine.context import Context, Intervals
from hunter.engine.engine import Engine
from hunter.engine.lifecycle.moves import IMAGING, labels_of
from hunter.engine.lifecycle.power import Start
from hunter.engine.lifecycle.sweep import Sweep
from hunter.engine.scheduling.plan import Plan
