"""Other systems' interfaces, over the public API."""
