"""A stand-in Slack, with the chat page behind `python -m bot --demo`.

It takes whatever the bot sends. The tests' own, in `tests/bot/strict/`, adds Slack's limits and faults to it.
"""
