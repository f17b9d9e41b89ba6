"""Long-term memory in the record. Each query is bound to one user."""
