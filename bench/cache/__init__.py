"""The benchmark of the tiered cache: `scripts/bench cache`."""
