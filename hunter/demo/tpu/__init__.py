"""A simulated Cloud TPU API."""
