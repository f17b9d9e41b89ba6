"""Checks each sentence of an answer against all that the model was given."""
