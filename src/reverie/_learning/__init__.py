"""What agents learn from their runs: episodes, procedures and lessons."""
