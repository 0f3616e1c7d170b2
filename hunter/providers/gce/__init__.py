"""Compute Engine."""

from hunter.providers.gce.provider import GceProvider

__all__ = ["GceProvider"]
