"""The simulated clouds behind `--demo`, the tests and the benchmarks."""
