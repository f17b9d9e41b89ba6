"""Read-only SQL over the tables in stored documents."""
