"""What needs no citation: pleasantries, refusals, talk about the conversation, and layout."""

from collections.abc import Sequence
from itertools import pairwise, takewhile

import regex

from wellread.assistant.checking.claims import is_general
from wellread.assistant.checking.lexicon import grammar, replies
from wellread.assistant.checking.verdicts import Kind
from wellread.assistant.checking.words import ContentWord, content, keys_of, language_of, read, stems_of, wording_of

_PLEASANTRIES, _ABOUT_TALK = stems_of(replies.PLEASANTRIES), stems_of(replies.ABOUT_TALK)
_HEADINGS = stems_of(replies.HEADINGS)
# Where a sentence may turn from an aside to a claim. A plain comma or "and" does so only before a subject and verb.
_TURN = regex.compile(
    r"(?i)[;!，；]|[:—–](?![^.?!,]* or [^.?!,]*\?)|[.?] | - |\("
    r"|\b(?=(?:but|however|although|though|because|since|yet|so|ale|aber|але|probably"
    r"|likely|presumably|typically|usually|perhaps|other than|apart from|except|beyond|only that)\b)|但"
    r"|(?:,|\band\b)(?= (?:and )?(?:(?:[\w']+ ){1,4}(?:is|are|was|were|has|will|must)\b|(?:which|it|i|you|please|just|feel|let)\b|the \w+ \w+s\b))"  # noqa: E501
)
_OPEN_QUESTION = regex.compile(r"(?i)\W*(?:how|what|which)\b[^,;:.!]*(?:, (?:and|or) (?:how|wh\w+)\b[^,;:.!]*)?\?\s*")
_PAUSE = regex.compile(r",| (?=and )")
_ASSERTS = regex.compile(
    r"(?i)\b(?:(?:that|know|saying) (?:the|your|a|an|it|there)|(?:aware|know|realis\w+|realiz\w+|given|mind) that)\b"
)
_DIRECTS = regex.compile(r"(?i)\byou (?:ll|can|may|must|need|will|should|have to|get)\b")
_OPEN = ("if", "whether", "what", "which", "how", "when", "where", "who", "whatever", "hope", "hear")
_PERSONAL, _THIRD_PERSON = ("i", "me", "my", "you"), ("it", "there", "they", "he", "she", "the")
_PLACES = {"first": 0, "second": 1, "last": -1, "previous": -1, "latest": -1}
LONGEST_HEADING, LONGEST_WISH, LONGEST_REFERRAL = 8, 5, 10  # content words


def stretches(text: str) -> list[tuple[int, int]]:
    if _OPEN_QUESTION.fullmatch(text):
        return [(0, len(text))]
    cuts = [0, *(found.end() for found in _TURN.finditer(text)), len(text)]
    # A wish ends at a comma, whatever follows.
    cuts = sorted([*cuts, *(text.find(",", *at) + 1 for at in pairwise(cuts) if replies.WISH.match(text, *at))])
    cuts = sorted([*cuts, *(found.end() for found in _PAUSE.finditer(text) if replies.WISH.match(text, found.end()))])
    return [(start, end) for start, end in pairwise(cuts) if start < end]


def aside(text: str, words: Sequence[ContentWord], heard: Sequence[ContentWord], known: set[str]) -> Kind | None:
    """Whether a stretch declines or is social. Its figures must be the user's; its names may be the sources'."""
    is_strange = any(
        not any(map(word.matches, heard)) and not (word.keys & (known | _PLEASANTRIES))
        for word in words
        if word.is_name or (word.figure and not (word.figure.is_year and word.plain in known and "?" in text))
    )
    is_question = text.rstrip(" *_").endswith(("?", "？"))
    if replies.DECLINE.search(text):
        return None if is_strange else "declined"
    if not _states(words) and all(
        word.stems & _PLEASANTRIES or (word.is_name and not is_strange and word.follows in ",hi hello")
        for word in content(words)
    ):
        return "social"
    if replies.WISH.match(text) and not _states(words) and len(content(words)) <= LONGEST_WISH:
        return None if is_strange else "social"
    if replies.OFFER.match(text) or (is_question and (replies.ASKS_THE_USER.match(text) or language_of(text) != "en")):
        return None if is_strange or _ASSERTS.search(text) else "social"
    return None


def _states(words: Sequence[ContentWord]) -> bool:
    """Whether something is said of a thing, or the user is told what to do: polite words can make a claim too."""
    plain = list(takewhile(lambda word: word.plain not in _OPEN, words))
    if words[0].plain in _THIRD_PERSON and not any(word.plain in _PERSONAL for word in words):
        return True
    return bool(_DIRECTS.match(wording_of(plain))) or any(
        word.is_content and not word.stems & _ABOUT_TALK and after.plain in grammar.AUXILIARIES
        for word, after in pairwise(plain)
        if word.part == after.part
    )


def is_referral(text: str, words: Sequence[ContentWord], known: set[str]) -> bool:
    """After a refusal: whom to ask or where to look, with no figure and no name that the sources lack."""
    found = replies.REFERRAL.match(text)
    if not found or any(word.figure or (word.is_name and not word.keys & known) for word in words):
        return False
    return not _ASSERTS.search(text) and len(content(words)) <= LONGEST_REFERRAL


def is_small_talk(words: Sequence[ContentWord], known: set[str]) -> bool:
    """In reply to a greeting: the assistant or the user is the subject, and there is no figure or name."""
    if any(word.figure or (word.is_name and not word.stems & _PLEASANTRIES) for word in words):
        return False
    tells_of_more = any(word.plain in ("is", "are", "was", "were", "that") for word in words[3:])
    if words[0].plain in ("i", "my") and not tells_of_more:
        return True
    if language_of(wording_of(words)) != "en":
        return not any(word.keys & known for word in content(words))
    is_personal = any(word.plain in _PERSONAL for word in words)
    return (
        is_personal
        and not _states(words)
        and all(is_general(word) or word.stems & _PLEASANTRIES for word in content(words))
    )


def misremembered(text: str, words: Sequence[ContentWord], conversation: Sequence[tuple[str, str]]) -> str | None:
    """Why a sentence about the conversation is wrong, if it is."""
    found = replies.RECOLLECTION.search(text)
    who = (found["who"] or "you").lower() if found else ""
    roles = {"you": ["user"], "your": ["user"], "i": ["assistant"], "my": ["assistant"]}.get(who, ["user", "assistant"])
    if len({each["who"].lower()[0] for each in replies.RECOLLECTION.finditer(text) if each["who"]}) > 1:
        roles = ["user", "assistant"]
    turns = [
        read(said, language_of(said)) for role, said in conversation if role in roles and (found or "?" not in said)
    ]
    place = next((_PLACES[word.plain] for word in words[:4] if word.plain in _PLACES), None)
    if place is not None and len(roles) == 1 and not any(word.plain == "then" for word in words):
        asked = [turn for turn in turns if not all(word.stems & _PLEASANTRIES for word in content(turn))]
        turns = asked[place:][:1] + (turns[:1] if place == 0 else [])
    said = [word for turn in turns for word in turn]
    framed = range(*found.span()) if found else range(0)
    telling = [
        word for word in content(words) if not (word.stems & _ABOUT_TALK or is_general(word) or word.start in framed)
    ]
    counts = [word for word in words if word.figure and word.figure.values in ((len(turns),), (len(turns) + 1,))]
    new = [word for word in telling if not any(map(word.matches, said)) and word not in counts]
    if any(word.is_denied for word in words[:4]):
        return "The conversation did mention this." if telling and not new else None
    if any(word.figure or word.is_name for word in new) or len(new) > len(telling) / 3:
        return f"The conversation does not say this: “{new[0].text}”."
    return None


def is_label(words: Sequence[ContentWord], heard: Sequence[ContentWord], known: set[str], is_lead_in: bool) -> bool:
    """Whether a heading or lead-in only names its topic. `known` holds the keys of the sources."""
    telling = [word for word in content(words) if not is_general(word) and not word.stems & (_HEADINGS | _PLEASANTRIES)]
    new = [word for word in telling if not word.figure and not word.keys & (known | keys_of(heard))]
    is_announcement = bool(words) and words[0].plain in ("here", "below", "oto", "hier", "ось")
    figures = [
        word
        for word in telling
        if word.figure and not word.figure.is_year and not (is_announcement and word.text.isalpha())
    ]
    if any(not any(map(word.matches, heard)) for word in figures) or any(word.is_denied for word in words):
        return False
    if is_announcement:
        return not any(word.is_name or word.part > words[0].part for word in new) and not any(
            word.plain == "why" for word in words
        )
    if is_lead_in:
        is_open = words[-1].plain in grammar.FUNCTION_WORDS["en"] or any(word.stems & _HEADINGS for word in words)
        return not figures and len(new) <= 1 and (is_open or len(telling) <= 3)
    has_verb = any(word.plain in grammar.AUXILIARIES for word in words) and words[0].plain not in (
        "what",
        "who",
        "how",
        "when",
    )
    has_verb |= bool(new) and any(
        is_general(word)
        and word.plain.endswith("s")
        and word.follows != ","
        and after.is_content
        and after.part == word.part
        for word, after in pairwise(words[1:])
    )
    return not has_verb and not figures and len(telling) <= LONGEST_HEADING
