"""`memory.ingest`: the part that runs beside the files, and sends what it reads to the store."""
