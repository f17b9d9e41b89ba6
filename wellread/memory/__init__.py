"""Long-term memory: facts, episodes, and procedures behind approval."""
