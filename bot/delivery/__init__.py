"""What the bot says unasked. All of it is derived from the journal, and marked there once Slack has it."""
