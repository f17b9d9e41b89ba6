"""What a message asks for. In doubt it is a question, which is the kind that gets the strictest check."""

from collections.abc import Sequence
from typing import Literal

import regex

from wellread.assistant.checking.lexicon import requests
from wellread.retrieval.analyzer import fold

Intent = Literal["question", "social", "conversation", "draft", "translation", "summary"]
LONGEST_READ = 600  # characters; a request stands at the start of what is pasted with it
_SENTENCE_END = regex.compile(r"[.!?\n。！？]\s")
_PUNCTUATION = regex.compile(r"[^\w']+")


def intent(question: str) -> Intent:
    plain = _plain(question)
    if len(question) <= LONGEST_READ and plain and requests.SOCIAL.fullmatch(plain + " "):
        return "social"
    if len(question) <= LONGEST_READ and requests.CONVERSATION.fullmatch(_request(question)):
        return "conversation"
    for request in map(_request, _SENTENCE_END.split(question[:LONGEST_READ])):
        if requests.TRANSLATION.match(request):
            return "translation"
        if requests.SUMMARY.match(request):
            return "summary"
        if requests.DRAFT.match(request):
            return "draft"
    return "question"


def intent_in(conversation: Sequence[tuple[str, str]], question: str) -> Intent:
    """A follow-up such as "make it shorter" asks for the same kind of thing as the request that it revises."""
    for asked in [question, *(text for role, text in reversed(conversation) if role == "user")]:
        if not requests.REVISION.fullmatch(_request(asked)):
            kind = intent(asked)
            if asked is question or kind in ("draft", "translation", "summary"):
                return kind
            if kind != "social":
                break
    return intent(question)


def _plain(text: str) -> str:
    return _PUNCTUATION.sub(" ", fold(text[:LONGEST_READ].replace("’", "'"))).strip()


def _request(text: str) -> str:
    return requests.PREAMBLE.sub("", _plain(text) + " ", count=1).strip().removesuffix(" please")
