"""Reverie beside other memory systems, in one run. docs/benchmarks.md has the method."""
