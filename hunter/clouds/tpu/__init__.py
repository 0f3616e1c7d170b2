"""Cloud TPU: plain nodes through the v2 API."""
