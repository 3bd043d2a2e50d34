"""The HTTP protocol between a server and its clients, which docs/server.md describes."""
