"""An embedder's name as it is stored: the model, with all else that decides its vectors."""

import re
from dataclasses import asdict, dataclass
from typing import Self
from urllib.parse import parse_qsl, urlencode

from wellread.settings import EMBEDDING_PROVIDERS

_RETRIEVAL = "Represent this sentence for searching relevant passages: "
# Families that were trained with prefixes, which their files and servers do not always declare.
_USUAL_PREFIXES = {
    r"(?<![a-z0-9])e5-(small|base|large)(?!.*instruct)": ("query: ", "passage: "),
    r"nomic-embed-text": ("search_query: ", "search_document: "),
    r"bge-(small|base|large)-en|mxbai-embed-large|snowflake-arctic-embed(?!2|.*v2)": (_RETRIEVAL, None),
}
_WITH_OPTIONS = re.compile(r"(.+)\?((?:query_prefix|passage_prefix|window)=[^/\\]*)", re.DOTALL)


@dataclass(frozen=True)
class EmbedderName:
    """A prefix of None is the one that the model declares."""

    model: str
    query_prefix: str | None = None
    passage_prefix: str | None = None
    window: int | None = None  # of a served model, in tokens

    @classmethod
    def parse(cls, stored: str) -> Self:
        found = _WITH_OPTIONS.fullmatch(stored)
        options = dict(parse_qsl(found[2], keep_blank_values=True)) if found else {}
        window = int(options["window"]) if "window" in options else None
        return cls(found[1] if found else stored, options.get("query_prefix"), options.get("passage_prefix"), window)

    @classmethod
    def usual(cls, model: str) -> Self:
        fitting = (own for family, own in _USUAL_PREFIXES.items() if re.search(family, model, re.IGNORECASE))
        return cls(model, *next(fitting, (None, None)))

    @property
    def is_served(self) -> bool:
        return self.model.startswith(EMBEDDING_PROVIDERS)

    def __str__(self) -> str:
        options = {name: value for name, value in asdict(self).items() if name != "model" and value is not None}
        return f"{self.model}?{urlencode(options, safe=':')}" if options else self.model
