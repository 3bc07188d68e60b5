"""Timings beside peer libraries: `python -m experiments.benchmarks.<name>`."""
