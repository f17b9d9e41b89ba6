"""The agent harness. A run is an append-only log of events, and its state is computed from that log.

Start with `api` (the `Agent`), then `runner` (which starts and resumes runs), `loop` (which takes their steps) and
`hooks` (what middleware and tools can do).
"""
