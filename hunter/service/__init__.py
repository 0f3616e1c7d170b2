"""All that the command line, the bot and Python programs call. It checks who may do what."""

from hunter.engine import Plan, Sweep
from hunter.service.facade import Service
