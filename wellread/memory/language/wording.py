"""Comparing two short texts by their words."""

import re

from wellread.retrieval import analyzer
from wellread.retrieval.analyzer import ENGLISH

_DENIES = re.compile(r"(?i)\b(?:not|no|never|without|avoid|stop(?:ped)?|quit|gave up|cannot|dont)\b|n['’]t\b")
_EMPHASIS = "always please ever all every make sure just only now s t don doesn longer anymore must"
_FILLER = ENGLISH | set(_EMPHASIS.split())
_SAME = {"reply": "answer", "replies": "answer", "respond": "answer", "response": "answer", "responses": "answer"}
_SAME |= dict.fromkeys(("brief", "briefly", "concise", "concisely", "shorter"), "short") | {"favorite": "favourite"}
_SAME |= {"colour": "color", "boss": "manager", "mum": "mother", "mom": "mother", "dad": "father"}


def gist(text: str) -> tuple[str, ...]:
    """The stems of the words that carry meaning, in order, apart from negation."""
    words = analyzer.surface(_DENIES.sub(" ", text).replace("++", "plusplus").replace("#", "sharp")).split()
    telling = " ".join(_SAME.get(word, word) for word in words if word not in _FILLER)
    return tuple(dict.fromkeys(term for term in analyzer.terms(telling) if not term.startswith(("~", "+"))))


def is_denial(text: str) -> bool:
    return len(_DENIES.findall(text)) % 2 == 1


def specifics(text: str) -> set[str]:
    """Figures, and names that do not open a sentence."""
    found = re.findall(r"\d[\w.,:/-]*\w|\d|(?<![.!?] )(?<!^)\b[^\W\d_a-z]\w+", text.strip())
    return {analyzer.fold(each) for each in found if not each.islower() or each[0].isdigit()}


def stands_in(part: str, whole: str) -> bool:
    """Up to case, punctuation and white space."""
    return bool(analyzer.surface(part).strip()) and analyzer.surface(part) in analyzer.surface(whole)
