"""Finding passages: the analyzer, encoders, indexes and ranking."""
