"""The HTTP door: the chat endpoint, REST, MCP and the pages. Each goes through a `Desk`, which enforces access."""
