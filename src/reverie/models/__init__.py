"""Models that turn text into vectors, local or behind an endpoint."""
