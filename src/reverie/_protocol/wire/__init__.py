"""What a server and its clients agree on: routes, JSON, headers and errors. docs/server.md describes it."""
