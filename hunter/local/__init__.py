"""Waiting for this host's own GPUs. Needs Linux, and nothing beyond the standard library."""
