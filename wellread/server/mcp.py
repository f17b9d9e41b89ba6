"""The MCP server."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI

from wellread.server.hub import Hub


@asynccontextmanager
async def mounted(app: FastAPI, hub: Hub) -> AsyncIterator[None]:
    yield
