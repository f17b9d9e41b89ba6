"""OpenAI's Chat Completions protocol, as a server."""
