"""A simulated Vast.ai."""
