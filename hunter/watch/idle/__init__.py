"""Judging whether machines are in use, and what the idle ones cost."""
