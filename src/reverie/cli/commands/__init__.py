"""The commands, one file for each feature. Their docstrings are the text of `--help` and docs/cli.md."""
