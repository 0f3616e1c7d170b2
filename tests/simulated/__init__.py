"""The demo's clouds, with all that can go wrong in real ones, and a view behind their APIs' backs."""
