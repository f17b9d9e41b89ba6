"""The built-in agent: it retrieves, and then quotes, or has a model write an answer whose sentences are checked."""
