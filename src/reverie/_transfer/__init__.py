"""The store's side of `export` and `load`, one page at a time."""
