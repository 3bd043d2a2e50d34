"""The graph: entities and relations, read from the records that a caller may see."""
