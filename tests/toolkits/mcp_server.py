"""An MCP server for tests. Its arguments: a file with the description of `post`, and a port to serve HTTP on.

With a third argument, it speaks only the older protocol, which has sessions.
"""

import os
import sys
from pathlib import Path

import uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.responses import Response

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
    with described.with_name("deaths").open("a") as file:
        file.write("died\n")
    os._exit(1)


def with_sessions(app):
    async def serve(scope, receive, send):
        is_newer = dict(scope.get("headers", ())).get(b"mcp-method") == b"server/discover"
        await (Response(status_code=400) if is_newer else app)(scope, receive, send)

    return serve


if sys.argv[3:]:
    uvicorn.run(with_sessions(server.streamable_http_app()), host="127.0.0.1", port=int(sys.argv[2]))
elif sys.argv[2:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[2]))
else:
    server.run()
