"""Pure functions from the service's values to Block Kit."""
