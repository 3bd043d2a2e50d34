"""Finds credentials in text and replaces them with markers. Every rule runs in linear time."""
