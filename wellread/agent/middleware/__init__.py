"""The harness's own behaviours. Each uses the same six hooks as anyone's middleware."""
