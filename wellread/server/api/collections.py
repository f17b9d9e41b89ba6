"""Creating, renaming and deleting collections."""

from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import Field

from wellread.server.dependencies import RequestBody, ServicesDep
from wellread.server.responses import json_response
from wellread.server.user_collections import CollectionContents

router = APIRouter(tags=["collections"])


class CollectionBody(RequestBody):
    name: Annotated[str, Field(max_length=200, description="Up to 64 letters, digits, dots, dashes and underscores.")]


@router.post("/collections", response_model=CollectionContents, status_code=201)
def create_collection(services: ServicesDep, body: CollectionBody) -> Response:
    """For an admin, or a key that is limited to that name. The name of an agent or of the assistant is refused."""
    return json_response(services.collections.create(body.name), 201)


@router.patch("/collections/{name}", response_model=CollectionContents)
def rename_collection(services: ServicesDep, name: str, body: CollectionBody) -> Response:
    """For an admin. Keys, members, rules, conversations and cases follow it. Its model id changes too."""
    return json_response(services.collections.rename(name, body.name))


@router.delete("/collections/{name}", response_model=CollectionContents)
def delete_collection(services: ServicesDep, name: str, dry_run: bool = False) -> Response:
    """For an admin: delete it with its documents, uploads, index and cases. `dry_run` only tells what would go."""
    return json_response(services.collections.contents(name) if dry_run else services.collections.delete(name))
