"""An MCP server for tests. Its arguments: a file with the description of `post`, and a port to serve HTTP on."""

import os
import sys
from pathlib import Path

from mcp.server.mcpserver import MCPServer

described, server = Path(sys.argv[1]), MCPServer("test")


@server.tool(description=described.read_text())
def post(text: str) -> str:
    with described.with_name("posted").open("a") as file:
        file.write(f"{text}\n")
    return "Posted."


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def echo_file() -> str:
    """Read the notice board."""
    return described.with_name("board").read_text()


@server.tool()
def die() -> str:
    """End this process."""
    os._exit(1)


if sys.argv[2:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[2]))
else:
    server.run()
