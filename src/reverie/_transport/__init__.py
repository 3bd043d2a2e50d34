"""A handle's requests, carried out by a server."""
