"""The built-in agent. `pipeline` has its stages: understand, retrieve, quote or write, and verify."""
