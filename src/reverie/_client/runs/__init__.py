"""The client's side of resumable runs: executes a run's `with` block, journals its calls, and replays them."""
