"""A sentence of the answer, parted into the clauses that each need backing."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from wellread.assistant.checking.evidence import subject_of
from wellread.assistant.checking.lexicon import grammar
from wellread.assistant.checking.words import GENERAL, LONGEST_ITEM, ContentWord, content, parts_of


@dataclass(frozen=True)
class Claim:
    words: list[ContentWord]
    subject: list[ContentWord] = field(default_factory=list)  # its own, or that of the clause which it continues
    asked: list[ContentWord] = field(default_factory=list)  # the question, where the claim is a bare answer to it
    predicate: list[ContentWord] = field(
        default_factory=list
    )  # the rest of the sentence, where this is one of its subjects

    @property
    def content(self) -> list[ContentWord]:
        return content(self.words)

    @property
    def figures(self) -> list[ContentWord]:
        return [word for word in self.words if word.figure]

    def without(self, dropped: Sequence[ContentWord]) -> "Claim":
        return replace(self, words=[word for word in self.words if word not in dropped])


def is_general(word: ContentWord) -> bool:
    return not word.is_name and not word.stems.isdisjoint(GENERAL)


def claims_in(words: Sequence[ContentWord], subject: list[ContentWord]) -> list[Claim]:
    """`subject` is what the sentence is about if it does not say: that of the sentence or lead-in before it."""
    claims: list[Claim] = []
    waiting: list[ContentWord] = []
    parts = [part for part in parts_of(words) if content(part) or _is_denial(part)]
    for part, following in zip(parts, [*parts[1:], []], strict=False):
        is_opening = not claims and following
        rest = [word for word in words if word.part > part[0].part]
        if is_opening and following[0].plain in grammar.JOINERS and len(content(waiting + part)) == 1:
            shared = following[following.index(content(following)[0]) + 1 :] if content(following) else []
            claims += [
                Claim(waiting + part, predicate=rest),
                Claim(waiting + part + shared, content(part)),
            ]  # "A and B do X"
            waiting = []
        elif claims and part[0].follows == "(" and len(part) == 1 and part[0].figure:  # "the workshop (€90)"
            last = claims.pop()
            claims.append(Claim(last.words + part, last.subject if last.figures else content(last.words)))
        elif (
            is_opening
            and _is_preamble(part, following)
            and not (len(content(following)) == 1 and following[0].follows == "," and len(parts) > 2)
        ):
            waiting += part
        else:
            if _has_subject(waiting + part, is_first=len(claims) == 0 or not subject):
                subject = subject_of(waiting + part)
            is_listed = all(claim.predicate for claim in claims[:1]) and len(content(part)) <= LONGEST_ITEM
            claims.append(Claim(waiting + part, subject, predicate=rest if is_listed else []))
            waiting = []
    return claims


def _is_denial(part: Sequence[ContentWord]) -> bool:
    return any(word.is_denied for word in part)


def _is_preamble(part: Sequence[ContentWord], following: Sequence[ContentWord]) -> bool:
    """Such as "In 2019," or the label in "Rent: 900"."""
    is_short = len(content(part)) <= LONGEST_ITEM and not any(word.figure for word in part)
    is_phrase = part[0].plain in grammar.PREPOSITIONS and len(content(part)) <= 2 * LONGEST_ITEM
    return following[0].plain not in grammar.JOINERS | {"because"} and (is_phrase or is_short)


def _has_subject(part: Sequence[ContentWord], is_first: bool) -> bool:
    own = [word for word in part if word.plain not in grammar.JOINERS | grammar.CLAUSE_OPENERS]
    if not own or own[0].plain in grammar.AUXILIARIES or own[0].plain in ("it", "they", "he", "she"):
        return False
    if part[0].plain in ("while", "whereas") or any(word.plain in grammar.AUXILIARIES for word in own):
        return True
    if (
        len(own) > LONGEST_ITEM
        and own[1].plain.endswith("s")
        and own[1].is_content
        and not own[0].plain.endswith(("s", "ed", "ing"))
    ):
        return own[0].is_content and not own[0].figure  # "and flour comes on Tuesdays"
    opens_like_a_noun = is_first or own[0].plain in grammar.ARTICLES or own[0].is_name
    return opens_like_a_noun and len(content(own)) > LONGEST_ITEM - any(word.figure for word in own)
