"""All of Reverie's SQL. Most is shared, and `sqlite` and `postgres` hold what differs between the databases."""
