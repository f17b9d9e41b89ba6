"""The ways in which a claim can use a statement's words and still say something else."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from wellread.assistant.checking.claims import Claim, is_general
from wellread.assistant.checking.evidence import Statement
from wellread.assistant.checking.lexicon import grammar, meanings, measures
from wellread.assistant.checking.words import DENYING, STAND_INS, ContentWord, content, keys_of, stems_of

_OPPOSITES = [[stems_of(side) for side in sides] for sides in meanings.OPPOSITES]
_SIDES = {
    stem: [sides for sides in _OPPOSITES if any(stem in side for side in sides)]
    for sides in _OPPOSITES
    for side in sides
    for stem in side
}
_STARTING, _ENDING = stems_of(["start", "begin", "commence"]), stems_of(["end", "expire", "finish"])
NEAR = 25  # characters
_FROM, _TO = ("from", "since", "od", "vom", "від"), ("to", "until", "till", "do", "bis", "до")


def misplaced_figure(claim: Claim, statement: Statement) -> str | None:
    """The figure stands in the statement, but is said of something else there."""
    for word in claim.figures:
        twins = [twin for twin in statement.figures if word.matches(twin)]
        if twins and all(_is_misplaced(word, twin, claim, statement) for twin in twins):
            return f"Passage [{statement.passage.source.n}] gives {twins[0].text} for something else."
    return None


def _is_misplaced(word: ContentWord, twin: ContentWord, claim: Claim, statement: Statement) -> bool:
    assert word.figure and twin.figure
    if word.figure.bound * twin.figure.bound < 0 and word.is_denied == twin.is_denied:
        return not any(other.is_denied for other in statement.words if other.part == twin.part)
    said = keys_of([*claim.words, *claim.asked])
    if {other.follows in _FROM for other in statement.figures if other.follows in _FROM + _TO} == {True, False}:
        starts, ends = word.follows in _FROM, word.follows in _TO
        if not starts and not ends and len(claim.figures) == 1:
            starts, ends = bool(said & _STARTING), bool(said & _ENDING)
        if starts != ends and twin.follows in (_TO if starts else _FROM):
            return True
    own = [other for other in content(statement.words) if other.part == twin.part and not other.figure]
    units_beside = {measures.UNITS.get(each.plain) for each in own if abs(each.start - twin.start) < NEAR}
    if not twin.figure.unit and not statement.cells and word.figure.unit in units_beside:
        return False  # "8 unused days", MAX_WEIGHT_KG = 30
    if word.figure.unit and not twin.figure.unit and counted(twin, statement.words) and word.figure.is_quantity:
        is_prose = statement.passage.language == "en" and statement.passage.source.kind != "code"
        return is_prose and not twin.figure.is_year and word.figure.unit != "times"  # eight sacks are not eight kilos
    noun = counted(word, claim.words)
    if noun and twin.figure.unit in measures.SIZES and noun.plain.endswith("s") and not statement.has(noun):
        return statement.passage.language == "en"  # nor are four loaves 4 °C
    for rival in statement.figures:
        if any(other.matches(rival) for other in claim.figures) or not rival.figure:
            continue
        rival_noun = counted(rival, statement.words)
        if (
            noun
            and rival_noun
            and noun.matches(rival_noun)
            and not any(
                map(noun.matches, own if rival.part != twin.part else filter(None, [counted(twin, statement.words)]))
            )
        ):
            return True
        is_alike = (rival.figure.unit, rival.figure.is_year) == (twin.figure.unit, twin.figure.is_year)
        if rival.part == twin.part or not (is_alike or (statement.cells and not word.figure.unit)):
            continue
        theirs = [other for other in content(statement.words) if other.part == rival.part and not is_general(other)]
        for_rival = sum(bool(other.keys & said) and not any(map(other.matches, own)) for other in theirs)
        for_own = sum(
            bool(other.keys & said) and not any(map(other.matches, theirs)) for other in own if not is_general(other)
        )
        # Words of an earlier part may be meant for the later ones too: "cafés get 15% off, and 25% in bulk".
        if for_rival and (for_rival >= for_own if rival.part > twin.part else bool(own) and not for_own):
            return True
    return False


def counted(figure: ContentWord, words: Sequence[ContentWord]) -> ContentWord | None:
    """The noun in "eight sacks"."""
    following = words[words.index(figure) + 1 :][:1]
    is_bare = figure.figure and not figure.figure.unit and not figure.figure.is_year
    return next((word for word in following if is_bare and word.is_content and word.follows == "#"), None)


def reversal(claim: Claim, statement: Statement) -> str | None:
    """A negation added or dropped, or a word exchanged for its opposite. The two together cancel out."""
    n = statement.passage.source.n
    is_turned = _compares_backwards(claim, statement)
    for word, opposite in _opposites(claim, statement):
        if (word.is_denied == opposite.is_denied) != is_turned:
            return f"Passage [{n}] says “{opposite.text}”, not “{word.text}”."
        return None
    if is_turned:
        return f"Passage [{n}] compares them the other way round."
    denied, affirmed = [], []
    for word in claim.content:
        twins = [twin.is_denied for twin in statement.words if twin.is_content and word.matches(twin)]
        if twins and all(twins):
            denied.append(word)
        elif twins and not any(twins):
            affirmed.append(word)
    if any(word.is_denied for word in claim.content):
        in_doubt = not any(word.is_denied for word in affirmed) and any(word.is_denied for word in statement.words)
        if not (denied or in_doubt or _denies(statement.words, claim.words)):
            return f"Passage [{n}] does not deny this."
    elif (
        denied
        and not _denies([*claim.words, *claim.predicate], statement.words)
        and not any(word.is_denied for word in claim.predicate)
    ):
        return f"Passage [{n}] denies “{denied[0].text}”."
    return None


def _compares_backwards(claim: Claim, statement: Statement) -> bool:
    """The claim's subject is what follows "than" in the statement."""
    mine, theirs = (_after_than(words) for words in (claim.words, statement.words))
    is_subject = any(word.matches(other) for word in claim.subject[:1] for other in theirs)
    unmatched = [word for word in mine if not any(map(word.matches, theirs))]
    return is_subject and any(word is mine[0] or statement.has(word) for word in unmatched)


def _after_than(words: Sequence[ContentWord]) -> list[ContentWord]:
    than = next((at for at, word in enumerate(words) if word.plain == "than"), len(words))
    return [word for word in content(words[than:]) if word.part == words[than].part]


def _denies(words: Sequence[ContentWord], others: Sequence[ContentWord]) -> bool:
    """An "unless" denies only where the other side speaks of its exception."""
    return any(
        word.stems & DENYING and not any(word.stems & other.stems for other in others)
        for at, word in enumerate(words)
        if word.plain != "unless" or keys_of(words[at + 1 :]) & keys_of(others) - keys_of(words[:at])
    )


def _opposites(claim: Claim, statement: Statement) -> Iterator[tuple[ContentWord, ContentWord]]:
    said = keys_of(claim.words)
    unused = [word for word in content(statement.words) if word.stems and said.isdisjoint(word.stems)]
    stems = {stem for word in statement.words for stem in word.stems}
    for word in claim.content:
        if word.figure or word.stems & stems:
            continue
        for other in unused:
            if _are_opposite(word, other, stems, said):
                yield word, other


def _are_opposite(word: ContentWord, other: ContentWord, stated: set[str], said: set[str]) -> bool:
    shorter, longer = sorted((word.plain, other.plain), key=len)
    if len(shorter) > 3 and longer.endswith(shorter) and longer[: -len(shorter)] in grammar.NEGATIVE_PREFIXES:
        return True
    for sides in (sides for stem in word.stems for sides in _SIDES.get(stem, ())):
        mine = next(side for side in sides if side & word.stems)
        theirs = next((side for side in sides if side & other.stems), mine)
        if mine.isdisjoint(stated) and theirs.isdisjoint(said):
            return True
    return False


def _skeleton(words: Sequence[ContentWord]) -> list[ContentWord]:
    return [word for word in words if word.is_content or word.plain not in grammar.ARTICLES]


def replacements(claim: Claim, statement: Statement) -> Iterator[tuple[ContentWord, ContentWord, bool]]:
    """Each word of the claim that stands where the statement has another, and whether both neighbours agree."""
    mine, theirs = _skeleton(claim.words), _skeleton(statement.words)
    for at, word in enumerate(mine):
        if not word.is_content or word.figure or statement.has(word):
            continue
        for place, rival in enumerate(theirs):
            if not rival.is_content or rival.figure or any(other.matches(rival) for other in mine):
                continue
            left, right = (_agreement(mine, at, theirs, place, step) for step in (-1, 1))
            if left + right == 0:
                continue
            edges = (left or (_at_edge(mine, at, -1) and _at_edge(theirs, place, -1))) and (
                right or (_at_edge(mine, at, 1) and _at_edge(theirs, place, 1))
            )
            if word.is_denied == rival.is_denied:
                yield word, rival, bool(edges)


def _agreement(mine: Sequence[ContentWord], at: int, theirs: Sequence[ContentWord], place: int, step: int) -> int:
    """How many content words agree, reading both outward from these places in one direction."""
    count, at, place = 0, at + step, place + step
    while 0 <= at < len(mine) and 0 <= place < len(theirs) and mine[at].matches(theirs[place]):
        count, at, place = count + mine[at].is_content, at + step, place + step
    return count


def _at_edge(words: Sequence[ContentWord], at: int, step: int) -> bool:
    beyond = words[at + 1 :] if step > 0 else words[:at]
    return not any(word.is_content and word.part == words[at].part for word in beyond)


def other_subject(claim: Claim, statement: Statement, others: Sequence[Statement]) -> str | None:
    """The claim's subject is what another statement is about, and this one is about something else."""
    said = [*claim.content, *claim.subject, *claim.asked]
    unsaid = takewhile(lambda other: not any(word.matches(other) for word in said), statement.subject)
    theirs = [word for word in unsaid if not is_general(word)]
    if not theirs or (statement.cells and any(word.matches(label) for word in said for label in statement.subject)):
        return None
    if statement.cells:
        mine = [word for word in said if not word.figure and not statement.has(word) and not statement.implies(word)]
        others = statement.passage.statements
    else:
        mine = [word for word in takewhile(lambda word: not statement.has(word), claim.subject) if not is_general(word)]
        is_set = any(map(statement.implies, mine))
        stands_in = any(word.stems & STAND_INS for word in mine) and any(word.text.istitle() for word in theirs)
        if is_set or stands_in or (any(word.is_name for word in mine) and not any(word.is_name for word in theirs)):
            return None
    for word in mine:
        if any(word.matches(twin) for other in others for twin in other.subject):
            about = " ".join(word.text for word in theirs)
            return f"Passage [{statement.passage.source.n}] says this of “{about}”, not “{word.text}”."
    return None
