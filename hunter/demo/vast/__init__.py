"""A simulated Vast.ai."""

from hunter.demo.vast.cloud import VastCloud
