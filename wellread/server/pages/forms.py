"""The kinds of field that forms and addresses hold."""

from typing import Annotated

from fastapi import Form, Query
from pydantic import AfterValidator


def _with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n")


Field = Annotated[str, Form(max_length=2000)]
Note = Annotated[str, Form(max_length=2000), AfterValidator(_with_plain_line_ends)]
Words = Annotated[str, Form(max_length=20_000), AfterValidator(_with_plain_line_ends)]
LongText = Annotated[str, Form(), AfterValidator(_with_plain_line_ends)]
PageNumber = Annotated[int, Query(ge=1, le=10**6)]
