"""Races cloud zones for a GPU, keeps the winner and never loses track of a machine."""
