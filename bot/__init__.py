"""The Slack bot: parses, calls the service and renders snapshots. See docs/slack.md.

running/     the process: tokens, the socket or HTTP server, health, signals
listeners/   what people type and press; each acks at once and answers privately
delivery/    what the bot says unasked: cards, outcomes and reminders, through one writer
views/       pure functions from the service's values to Block Kit
demo/        a stand-in Slack, for the tests and `--demo`
"""
