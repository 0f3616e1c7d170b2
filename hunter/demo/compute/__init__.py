"""A simulated Compute Engine, with Cloud Monitoring."""
