"""The client's side of `Memory.ingest`: finds and parses the files, and sends their passages to the store."""
