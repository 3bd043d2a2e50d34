"""Models that turn text into vectors or judge its relevance, local or behind an endpoint."""
