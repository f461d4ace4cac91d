"""Throwaway servers and small clients, shared by the tests, the benchmarks and the demo."""
