"""Commands and terminal rendering; no decisions."""
