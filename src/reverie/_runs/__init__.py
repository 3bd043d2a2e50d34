"""The store's side of runs: journals, leases, approvals, reports and checkpoints."""
