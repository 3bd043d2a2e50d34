"""Files and transcripts, read into passages and messages. Nothing here knows of a store."""
