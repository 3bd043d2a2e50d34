"""Conversations: storing their messages, summarising them, and fitting them into a budget of tokens."""
