"""The simulated clouds behind `--demo`. The tests' own, in `tests/simulated/`, add what can go wrong."""
