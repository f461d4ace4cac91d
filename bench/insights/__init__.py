"""Benchmarks of cistern-insights."""
