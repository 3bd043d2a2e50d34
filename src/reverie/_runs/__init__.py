"""Runs, as the store sees them: journals, leases, replies and reports."""
