"""Extracts entities and relations from a text by rules, with no model."""
