"""The ways in which a claim can use a statement's words and still say something else."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from wellread.assistant.checking.claims import Claim, is_general
from wellread.assistant.checking.evidence import Statement
from wellread.assistant.checking.lexicon import grammar, meanings, measures
from wellread.assistant.checking.words import DENYING, Word, content, keys_of, parts_of, stems_of

_OPPOSITES = [[stems_of(side) for side in sides] for sides in meanings.OPPOSITES]
_SIDES = {
    stem: [sides for sides in _OPPOSITES if any(stem in side for side in sides)]
    for sides in _OPPOSITES
    for side in sides
    for stem in side
}
_STARTING, _ENDING = stems_of(["start", "begin", "commence"]), stems_of(["end", "expire", "finish"])
_FROM, _TO = ("from", "since", "od", "vom", "від"), ("to", "until", "till", "do", "bis", "до")


def misplaced_figure(claim: Claim, statement: Statement) -> str | None:
    """The figure stands in the statement, but is said of something else there."""
    for word in claim.figures:
        twins = [twin for twin in statement.figures if word.matches(twin)]
        if twins and all(_is_misplaced(word, twin, claim, statement) for twin in twins):
            return f"Passage [{statement.passage.source.n}] gives {twins[0].text} for something else."
    return None


def _is_misplaced(word: Word, twin: Word, claim: Claim, statement: Statement) -> bool:
    assert word.figure and twin.figure
    if word.figure.bound * twin.figure.bound < 0 and word.is_denied == twin.is_denied:
        return True
    said = keys_of([*claim.words, *claim.asked])
    if {other.follows in _FROM for other in statement.figures if other.follows in _FROM + _TO} == {True, False}:
        starts, ends = word.follows in _FROM, word.follows in _TO
        if not starts and not ends and len(claim.figures) == 1:
            starts, ends = bool(said & _STARTING), bool(said & _ENDING)
        if starts != ends and twin.follows in (_TO if starts else _FROM):
            return True
    own = [other for other in content(statement.words) if other.part == twin.part and not other.figure]
    if word.figure.unit and not twin.figure.unit and counted(twin, statement.words) and word.figure.is_quantity:
        return statement.passage.language == "en" and not twin.figure.is_year  # eight sacks are not eight kilos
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


def counted(figure: Word, words: Sequence[Word]) -> Word | None:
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
    return bool(mine) and is_subject and not any(mine[0].matches(other) for other in theirs)


def _after_than(words: Sequence[Word]) -> list[Word]:
    than = next((at for at, word in enumerate(words) if word.plain == "than"), len(words))
    return [word for word in content(words[than:]) if word.part == words[than].part]


def _denies(words: Sequence[Word], others: Sequence[Word]) -> bool:
    return any(word.stems & DENYING and not any(word.stems & other.stems for other in others) for word in words)


def _opposites(claim: Claim, statement: Statement) -> Iterator[tuple[Word, Word]]:
    said = keys_of(claim.words)
    unused = [word for word in content(statement.words) if word.stems and said.isdisjoint(word.stems)]
    stems = {stem for word in statement.words for stem in word.stems}
    for word in claim.content:
        if word.figure or word.stems & stems:
            continue
        for other in unused:
            if _are_opposite(word, other, stems, said):
                yield word, other


def _are_opposite(word: Word, other: Word, stated: set[str], said: set[str]) -> bool:
    shorter, longer = sorted((word.plain, other.plain), key=len)
    if len(shorter) > 3 and longer.endswith(shorter) and longer[: -len(shorter)] in grammar.NEGATIVE_PREFIXES:
        return True
    for sides in (sides for stem in word.stems for sides in _SIDES.get(stem, ())):
        mine = next(side for side in sides if side & word.stems)
        theirs = next((side for side in sides if side & other.stems), mine)
        if mine.isdisjoint(stated) and theirs.isdisjoint(said):
            return True
    return False


def exchanged_roles(claim: Claim, statement: Statement) -> str | None:
    """The claim has "A verb B" where the statement has "B verb A", with the very same words between."""
    mine, theirs = _skeleton(claim.words), _skeleton(statement.words)
    for left in range(len(mine) - 2):
        for other_left in range(len(theirs) - 2):
            width = _common_run(mine[left + 1 : -1], theirs[other_left + 1 : -1])
            between = mine[left + 1 : left + 1 + width]
            if not content(between) or not all(word.part == mine[left].part for word in between):
                continue
            first, last, other_right = mine[left], mine[left + 1 + width], other_left + 1 + width
            before, after = theirs[max(0, other_left - 2) : other_left + 1], theirs[other_right : other_right + 3]
            crossed = any(map(first.matches, after)) and any(map(last.matches, before))
            straight = any(map(first.matches, before)) or any(map(last.matches, after))
            if len(content([first, last, theirs[other_left], theirs[other_right]])) == 4 and crossed and not straight:
                return (
                    f"Passage [{statement.passage.source.n}] has “{first.text}” and “{last.text}” the other way round."
                )
    return None


def _common_run(mine: Sequence[Word], theirs: Sequence[Word]) -> int:
    pairs = zip(mine, theirs, strict=False)
    return next((at for at, (one, other) in enumerate(pairs) if not one.matches(other)), min(len(mine), len(theirs)))


def _skeleton(words: Sequence[Word]) -> list[Word]:
    return [word for word in words if word.is_content or word.plain not in grammar.ARTICLES]


def replacements(claim: Claim, statement: Statement) -> Iterator[tuple[Word, Word, bool]]:
    """Each word of the claim that stands where the statement has another, and whether both neighbours agree."""
    mine, theirs = _skeleton(claim.words), _skeleton(statement.words)
    for at, word in enumerate(mine):
        if not word.is_content or word.figure:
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
            is_moved = (
                rival.text[0].isupper()
                and any(twin.is_name and word.matches(twin) for twin in theirs)
                and not _is_beside(word, rival, theirs)
                and left + right > _own_agreement(mine, at, theirs)
            )
            if (is_moved or not statement.has(word)) and word.is_denied == rival.is_denied:
                yield word, rival, bool(edges)


def other_name(claim: Claim, statement: Statement) -> str | None:
    for word, rival, _ in replacements(claim, statement):
        are_names = (
            word.text[0].isupper()
            and rival.text[0].isupper()
            and (word.is_name or rival.is_name or statement.has(word))
        )
        is_variant = word.plain.startswith(rival.plain[:-1]) or _is_beside(word, rival, statement.words)
        if are_names and not is_variant and not is_general(word) and not statement.implies(word):
            return f"Passage [{statement.passage.source.n}] says “{rival.text}”, not “{word.text}”."
    return None


def _own_agreement(mine: Sequence[Word], at: int, theirs: Sequence[Word]) -> int:
    places = [place for place, twin in enumerate(theirs) if mine[at].matches(twin)]
    return max((sum(_agreement(mine, at, theirs, place, step) for step in (-1, 1)) for place in places), default=0)


def _is_beside(word: Word, rival: Word, words: Sequence[Word]) -> bool:
    """Whether nothing but names and joiners part the two, as within one name or one list."""
    at = words.index(rival)
    spans = (words[min(at, place) : max(at, place)] for place, twin in enumerate(words) if word.matches(twin))
    return any(
        all(each.is_name or each.plain in grammar.JOINERS or each.plain == "of" for each in span) for span in spans
    )


def crossed_wires(claim: Claim, statement: Statement) -> str | None:
    """The passage says "A does X" and "B does Y", and the claim "A does Y"."""
    if statement.passage.source.kind == "code":
        return None
    mine, theirs = _skeleton(claim.words), _skeleton(statement.words)
    for at, word in enumerate(mine):
        if not word.is_content or word.figure or is_general(word) or not statement.passage.has(word):
            continue
        own = [
            (row, place)
            for other in statement.passage.statements
            if other.has(word)
            for row in [_skeleton(other.words)]
            for place, twin in enumerate(row)
            if word.matches(twin)
        ]
        for step in (-1, 1):
            best = max((_agreement(mine, at, row, place, step) for row, place in own), default=0)
            for place, rival in enumerate(theirs):
                if not best or not rival.is_content or rival.figure or any(other.matches(rival) for other in mine):
                    continue
                part = [other for other in theirs if other.part == rival.part]
                if any(map(word.matches, part)) or not _agreement(mine, at, theirs, place, step):
                    continue
                rest = [other for other in claim.content if other is not word]
                here = sum(any(map(other.matches, _onward(theirs, place))) for other in rest)
                there = max(sum(any(map(other.matches, _onward(row, spot))) for other in rest) for row, spot in own)
                if here > there:
                    return f"Passage [{statement.passage.source.n}] says this of “{rival.text}”, not “{word.text}”."
    return None


def _onward(words: Sequence[Word], at: int) -> list[Word]:
    """The part that holds this word, and the list items that continue it."""
    first, *later = parts_of([word for word in words if word.part >= words[at].part])
    for part in later:
        if len(content(part)) > 2:
            break
        first += part
    return first


def _agreement(mine: Sequence[Word], at: int, theirs: Sequence[Word], place: int, step: int) -> int:
    """How many content words agree, reading both outward from these places in one direction."""
    count, at, place = 0, at + step, place + step
    while 0 <= at < len(mine) and 0 <= place < len(theirs) and mine[at].matches(theirs[place]):
        count, at, place = count + mine[at].is_content, at + step, place + step
    return count


def _at_edge(words: Sequence[Word], at: int, step: int) -> bool:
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
        if is_set or (any(word.is_name for word in mine) and not any(word.is_name for word in theirs)):
            return None
    for word in mine:
        if any(word.matches(twin) for other in others for twin in other.subject):
            about = " ".join(word.text for word in theirs)
            return f"Passage [{statement.passage.source.n}] says this of “{about}”, not “{word.text}”."
    return None
