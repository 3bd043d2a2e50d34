"""Parsers that turn files and chat transcripts into passages and messages. Start at `reader.read`."""
