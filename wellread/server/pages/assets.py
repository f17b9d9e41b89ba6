"""Styles, scripts and the icon, from the package."""

import hashlib
from importlib.resources import files

from fastapi import APIRouter, HTTPException, Response

router = APIRouter()
_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_ASSETS = {each.name: each.read_bytes() for each in (files("wellread.server.pages") / "static").iterdir()}
_VERSION = hashlib.sha256(b"".join(_ASSETS[name] for name in sorted(_ASSETS))).hexdigest()[:12]


def asset(name: str) -> str:
    """The address changes with the content, so a browser may keep what it has fetched."""
    return f"/static/{name}?v={_VERSION}"


@router.get("/static/{name}")
async def get_asset(name: str) -> Response:
    kind = _TYPES.get(name.rpartition(".")[2])
    if name not in _ASSETS or not kind:
        raise HTTPException(404)
    return Response(_ASSETS[name], media_type=kind, headers={"cache-control": "public, max-age=604800"})
