"""Cistern beside a direct connection and other poolers. docs/benchmarks.md has the results."""
