"""The REST API, under /api: a file for each area."""

from fastapi import APIRouter

from wellread.server.api import admin, collections, documents, memories, runs, sources, threads

router = APIRouter(prefix="/api")
for area in (
    threads.router,
    collections.router,
    documents.router,
    memories.router,
    memories.review_router,
    runs.router,
    sources.router,
    admin.router,
    admin.account_router,
):
    router.include_router(area)
