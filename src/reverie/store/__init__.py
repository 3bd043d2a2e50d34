"""All SQL. The logic is written once; `sqlite` holds what is particular to that database."""
