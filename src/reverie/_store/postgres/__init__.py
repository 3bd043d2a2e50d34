"""The PostgreSQL backend: a store in one schema of a database with pgvector. Its modules need psycopg."""
