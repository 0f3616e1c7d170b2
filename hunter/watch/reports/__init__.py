"""Cost, quota and statistics."""
