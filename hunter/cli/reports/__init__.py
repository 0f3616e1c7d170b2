"""The commands that report on use, spend, quota and odds. Each also prints CSV."""
