"""Runs, as their own process sees them. The store is reached only through a handle."""
