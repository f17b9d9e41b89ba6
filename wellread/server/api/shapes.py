"""Shapes of bodies, for validation and for the OpenAPI document."""

from typing import Any

from pydantic import BaseModel, ConfigDict, create_model


class Body(BaseModel):
    """A misspelt field is an error, and not a silent default."""

    model_config = ConfigDict(extra="forbid")


def listing(name: str, item: Any, *, paged: bool = True) -> Any:
    fields: dict[str, Any] = {name: (list[item], ...)} | ({"next_offset": (int | None, ...)} if paged else {})
    return create_model(f"{name.capitalize()}{'Page' if paged else 'List'}", **fields)
