"""The bot as a process: tokens, the connection to Slack, health and signals."""
