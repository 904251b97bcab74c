"""Benchmarks of crwd. `python -m benchmarks` runs those that have a target; see docs/performance.md."""
