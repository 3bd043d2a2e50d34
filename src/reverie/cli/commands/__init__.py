"""The commands, in small groups. A docstring here is what `--help` and docs/cli.md say."""
