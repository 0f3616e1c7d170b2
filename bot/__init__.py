"""The Slack bot: parses, calls the service and renders snapshots."""
