"""Measurements of Reverie on labelled sets, made through the public API."""
