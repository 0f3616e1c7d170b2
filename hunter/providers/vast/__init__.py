"""Vast.ai, a marketplace of other people's machines."""

from hunter.providers.vast.offer import Offer
from hunter.providers.vast.provider import VastProvider

__all__ = ["Offer", "VastProvider"]
