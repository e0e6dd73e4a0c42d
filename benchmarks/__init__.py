"""Measurements of accuracy and speed. Run them from the root of a clone: `python -m benchmarks.<name> --help`."""
