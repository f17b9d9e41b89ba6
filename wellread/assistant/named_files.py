"""The file that a question names."""

import os
import re
from collections.abc import Sequence
from pathlib import PurePath

from wellread.paths import TEXT_PREFIX
from wellread.retrieval.analyzer import STOP_WORDS, fold, surface
from wellread.retrieval.context import name_of
from wellread.store.documents import DocumentRow


def named_exactly(question: str, documents: Sequence[DocumentRow]) -> list[DocumentRow]:
    """By its name with the extension. Of several with that name, those whose folders are named too."""
    asked = fold(question).replace("\\", "/")

    def depth(document: DocumentRow) -> int:
        if fold(os.path.basename(document.path.removeprefix(TEXT_PREFIX))) not in asked:
            return 0
        parts = PurePath(fold(document.path.removeprefix(TEXT_PREFIX))).parts
        tails = ("/".join(parts[-count:]) for count in range(1, len(parts) + 1))
        return sum("." in parts[-1] and bool(re.search(rf"(?a)(?<![\w.-]){re.escape(t)}(?!\w)", asked)) for t in tails)

    return _best(documents, [depth(each) for each in documents])


def named_loosely(question: str, documents: Sequence[DocumentRow]) -> list[DocumentRow]:
    """By its name as words, or its title: "the lease" for lease.txt."""
    asked = surface(question.partition(" ")[2] or question)  # past the verb, which might be a file's name

    def length(document: DocumentRow) -> int:
        names = (surface(name) for name in (name_of(document.path), document.title or ""))
        return max((len(name) for name in names if name in asked and set(name.split()) - STOP_WORDS), default=0)

    return _best(documents, [length(each) for each in documents])


def _best(documents: Sequence[DocumentRow], scores: Sequence[int]) -> list[DocumentRow]:
    best = max(scores, default=0)
    return [document for document, score in zip(documents, scores, strict=True) if score and score == best]
