"""The web pages."""

from fastapi import FastAPI, Request, Response

from wellread.server.replies import failure


def mount(app: FastAPI) -> None:
    pass


def refusal(request: Request, error: Exception) -> Response:
    return failure(error)
