"""Fitting a conversation into a budget of tokens. Every function here is pure."""
