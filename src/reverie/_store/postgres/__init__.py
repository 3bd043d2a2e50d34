"""A store in one schema of a PostgreSQL database that has pgvector. Importing anything in here needs psycopg."""
