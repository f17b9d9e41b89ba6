"""What a deep agent works with: files, a sandbox, skills and MCP tools. Each is middleware on the one loop."""
