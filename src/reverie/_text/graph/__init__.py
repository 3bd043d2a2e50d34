"""The entities and relations in one text, read with no model."""
