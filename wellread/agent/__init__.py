"""The agent harness. A run is an append-only log: `fold` gives its state, and `next_step` what to do."""
