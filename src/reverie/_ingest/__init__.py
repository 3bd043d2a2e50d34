"""The store's side of `ingest`: operations that keep a document's passages up to date with its file."""
