"""The request benchmark: `python -m benchmarks.requests --help`."""
