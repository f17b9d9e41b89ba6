"""A question that leans on the ones before it, made into a query that stands alone."""

import re
from collections.abc import Sequence

from wellread.retrieval.analyzer import STOP_WORDS, fold

LONGEST_LEANING = 6  # telling words; a question with more names its own subject
MOST_BORROWED = 12
_OPENS_ON = re.compile(r"(?:and|but|also|so|then|what about|how about|what else|a co|und|et|y|а)\b|那|.*呢\W*$")
_POINTS_BACK = re.compile(
    r"\b(?:it|its|they|them|their|he|him|his|she|her|those|these|there(?! (?:is|are|an?|any)\b)(?<!is there)"
    r"(?<!are there)|(?:that|this)(?: one)?\W*$|jego|jej|ich|tego|його|її|він|вона|вони)\b|[它他她]"
)
_WORD = re.compile(r"\w[\w.'’-]*\w|\w")


def leans_back(question: str) -> bool:
    plain, telling = question.casefold().strip(), _telling(question)
    is_marked = _OPENS_ON.match(plain) or _POINTS_BACK.search(plain) or not telling
    return bool(is_marked) and len(telling) <= LONGEST_LEANING


def with_subject(question: str, exchanges: Sequence[tuple[str, str]]) -> str:
    """The question, and the telling words of the questions before it, back to one that stood alone."""
    borrowed: list[str] = []
    for earlier in [text for role, text in reversed(exchanges) if role == "user"]:
        if not leans_back(earlier):
            borrowed = _telling(earlier) + borrowed
            break
        borrowed = borrowed or _telling(earlier)
    own = set(map(fold, _telling(question)))
    words = [word for word in dict.fromkeys(borrowed) if fold(word) not in own][:MOST_BORROWED]
    return f"{question} ({' '.join(words)})" if words else question


def standalone(question: str, exchanges: Sequence[tuple[str, str]]) -> str:
    return with_subject(question, exchanges) if leans_back(question) else question


def _telling(text: str) -> list[str]:
    return [word for word in _WORD.findall(text[:2000]) if fold(word) not in STOP_WORDS]
