"""The explorer: a page that shows a store through the public API. docs/explorer.md describes it."""
