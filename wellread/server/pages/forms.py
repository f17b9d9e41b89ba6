"""The kinds of field that forms and addresses hold."""

from typing import Annotated

from fastapi import Depends, Form, Query, Request
from pydantic import AfterValidator


def _with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n")


async def _names_sent(request: Request) -> set[str]:
    return set(await request.form())


Sent = Annotated[set[str], Depends(_names_sent)]  # an emptied box gives the same value as one that is not there
Field = Annotated[str, Form(max_length=2000)]
Note = Annotated[str, Form(max_length=2000), AfterValidator(_with_plain_line_ends)]
Words = Annotated[str, Form(max_length=20_000), AfterValidator(_with_plain_line_ends)]
LongText = Annotated[str, Form(), AfterValidator(_with_plain_line_ends)]
PageNumber = Annotated[int, Query(ge=1, le=10**6)]
