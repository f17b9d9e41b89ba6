"""Which JSON schemas the providers' strict modes can take."""

from collections.abc import Iterator

from wellread.llm.loose_json import as_object, as_objects
from wellread.llm.messages import Json

_KINDS = {"type", "anyOf", "oneOf", "allOf", "$ref", "enum", "const"}


def is_strict(schema: Json) -> bool:
    """OpenAI enforces a schema only if each object requires all its fields and allows no others."""
    return not has_open_parts(schema) and all(
        part.get("additionalProperties") is False and set(part.get("required", ())) == set(part.get("properties", ()))
        for part in _parts(schema)
        if part.get("type") == "object"
    )


def has_open_parts(schema: Json) -> bool:
    """A mapping or a value of any type, which a strict mode would refuse or force to be empty."""
    return any(
        not _KINDS & part.keys()
        or (part.get("type") == "object" and part.get("additionalProperties", "properties" not in part) is not False)
        for part in _parts(schema)
    )


def _parts(schema: Json) -> Iterator[Json]:
    yield schema
    named = [*as_object(schema.get("properties")).values(), *as_object(schema.get("$defs")).values()]
    listed = [each for key in ("anyOf", "oneOf", "allOf", "prefixItems") for each in as_objects(schema.get(key))]
    for part in (*named, *listed, *as_objects([schema.get("items")])):
        yield from _parts(as_object(part))
