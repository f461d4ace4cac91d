"""Cistern beside a direct connection and other poolers. See docs/internals/benchmarks.md."""
