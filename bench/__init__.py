"""The benchmarks and the demo, run by scripts/bench and scripts/demo."""
