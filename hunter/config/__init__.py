"""`config.toml`: its sections, and finding and reading it."""

from hunter.config.schema import Config, HuntRow
