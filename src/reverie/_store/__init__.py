"""All SQL. The logic is written once; `sqlite` and `postgres` hold what is particular to each database."""
