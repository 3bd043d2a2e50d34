"""The client's side of runs: executing a block, journaling its calls and replaying them."""
