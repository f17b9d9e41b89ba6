"""The REST API, under /api."""

from fastapi import APIRouter

from wellread.server.api import documents, memories, proposals, runs

router = APIRouter(prefix="/api")
for part in (documents, memories, proposals, runs):
    router.include_router(part.router)
