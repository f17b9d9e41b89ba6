"""Finds the statement that backs a claim, or says why none does."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from operator import eq

from wellread.assistant.checking import conflicts
from wellread.assistant.checking.claims import Claim, is_general
from wellread.assistant.checking.evidence import EvidencePassage, Statement
from wellread.assistant.checking.lexicon import grammar, meanings
from wellread.assistant.checking.likeness import Likeness
from wellread.assistant.checking.roles import miscast
from wellread.assistant.checking.words import STAND_INS, ContentWord, content, is_verb, keys_of, stems_of, wording_of

# What a word costs that the statement lacks. A new noun is usually a new fact, and a new verb a new wording.
NOUN, OTHER_WORD, GENERAL_WORD, FOREIGN_WORD, IDEOGRAPH = 1.0, 0.6, 0.15, 0.5, 0.4
NEW_SUBJECT = 1.5
# The share of that which is left if the word is in the same passage, in the question, or close to an unused word.
NEARBY, ASKED, SIMILAR = 0.35, 0.7, 0.3
ALLOWANCE = 0.4  # for each word that the statement has
MOST_INSERTED = 0.9  # less than a noun: the limit where the new words take the place of none
SUMMARY_ALLOWANCE = 0.6
MOST_REWORDED = 3.0  # the cost up to which the embedder may vouch for a clause
SAME_WORDS, SIMILAR_CLAUSES = 0.7, 0.6  # cosines
FURTHEST_SWAP = 0.7  # the distance up to which a verb or adjective may stand in the very place of another
# By whether the embedder is multilingual, since such a one finds any two phrases closer.
UNRELATED_WORDS, SIMILAR_REMAINDERS = {False: 0.3, True: 0.5}, {False: 0.38, True: 0.55}
CLOSE_SECOND = 0.7  # of the best statement's score, below which another is not tried
TIE = 0.1
STATEMENTS_TRIED = 6
_ABOUT_CODE = stems_of(meanings.ABOUT_CODE)


@dataclass(frozen=True)
class Objection:
    reason: str
    contradicts: Statement | None = None  # where it is not merely unsaid
    is_firm: bool = False  # about roles, causes or compared figures, which the entailment model gets wrong


class BackingJudge:
    def __init__(self, question: Sequence[ContentWord], likeness: Likeness, is_summary: bool) -> None:
        self._asked, self._likeness, self._is_summary = keys_of(question), likeness, is_summary

    def back(
        self, claim: Claim, passages: Sequence[EvidencePassage], cited: Sequence[int], last: Statement | None
    ) -> list[Statement] | Objection:
        """The statements that back the claim, from the cited passages where they do."""
        statements = [statement for passage in passages for statement in passage.statements]
        scores = {statement: fit(claim, statement, last) for statement in statements}
        best = max(scores.values(), default=0)
        if best <= 0:
            return self._unsaid(claim, cited)
        close = [statement for statement in statements if scores[statement] >= CLOSE_SECOND * best]
        close.sort(key=lambda statement: (-scores[statement], statement.passage.source.n not in cited))
        objection, uncited, floor = None, None, 0.0
        for statement in close[:STATEMENTS_TRIED]:
            is_cited = statement.passage.source.n in cited or not cited
            if scores[statement] < floor or (uncited and not is_cited):
                continue
            backing = self._weigh(claim, statement, statements)
            if isinstance(backing, Objection):
                objection = objection or backing
                # A weaker statement must not excuse what a better one contradicts.
                floor = max(floor, scores[statement] - TIE) if backing.contradicts else floor
            elif is_cited:
                return backing
            else:
                uncited = backing
        return uncited or objection or self._unsaid(claim, cited)

    def _unsaid(self, claim: Claim, cited: Sequence[int]) -> Objection:
        place = f"passage [{cited[0]}]" if cited else "the passages"
        if claim.figures:
            return Objection(f"The figure {claim.figures[0].text} is not in {place}.")
        return Objection(f"Nothing in {place} says “{wording_of(claim.words)[:80]}”.")

    def _weigh(self, claim: Claim, statement: Statement, others: Sequence[Statement]) -> list[Statement] | Objection:
        n, backing = statement.passage.source.n, [statement]
        for word in claim.content:
            if statement.has(word) or statement.implies(word):
                continue
            if word.figure:
                if lender := self._lender(word, claim, statement, others):
                    backing.append(lender)
                    continue
                contradicts = statement if any(_is_rival(word, other) for other in statement.figures) else None
                if statement.passage.has(word):
                    return Objection(f"Passage [{n}] gives {word.text} for something else.", contradicts)
                return Objection(f"The figure {word.text} is not in passage [{n}].", contradicts)
            if word.is_name and not self._knows_name(word, statement, others):
                return Objection(f"The name {word.text} is not in passage [{n}].")
        if conflict := conflicts.misplaced_figure(claim, statement) or conflicts.reversal(claim, statement):
            return Objection(conflict, statement)
        if conflict := miscast(claim, statement):
            return Objection(conflict, statement, is_firm=True)
        if not self._is_summary and (conflict := conflicts.other_subject(claim, statement, others)):
            return Objection(conflict, is_firm=statement.passage.source.kind != "code")
        if statement.passage.source.kind == "code":
            claim = claim.without([word for word in claim.content if word.stems & _ABOUT_CODE and not word.is_name])
        doubt = self._replaced(claim, statement) or self._added(claim, backing, others)
        return Objection(doubt) if doubt else backing

    def _lender(
        self, word: ContentWord, claim: Claim, statement: Statement, others: Sequence[Statement]
    ) -> Statement | None:
        """Another statement for a figure that this one has no rival to, where the claim merges the two."""
        if statement.passage.source.kind == "code" and (constant := _definition(word, statement)):
            return constant
        spare = [other for other in statement.figures if not any(own.matches(other) for own in claim.figures)]
        if any(_is_rival(word, other) for other in spare):
            return None
        unbacked = [each for each in claim.content if not (each.figure or is_general(each) or statement.has(each))]
        for other in (each for each in others if each.has(word)):
            is_near, is_year = other.passage is statement.passage, word.figure and word.figure.is_year
            is_apt = is_year or self._is_summary or not conflicts.other_subject(claim, other, others)
            if is_apt and not (is_near and other.cells) and ((is_near and is_year) or any(map(other.has, unbacked))):
                return other
        return None

    def _knows_name(self, word: ContentWord, statement: Statement, others: Sequence[Statement]) -> bool:
        if has_name(statement, word):
            return True
        if self._is_summary or statement.leans_on or not any(other.is_name for other in statement.words):
            return any(other.has(word) or other.implies(word) for other in others)
        return False

    def _replaced(self, claim: Claim, statement: Statement) -> str | None:
        """A noun in the very place of another is another thing, however close the embedder finds "tea" and "coffee"."""
        new = [word for word in claim.content if not statement.has(word) and not is_general(word)]
        for word, rival, is_framed in conflicts.replacements(claim, statement):
            if statement.implies(word) or (word.is_name and not rival.text[0].isupper()):
                continue
            if word.stems & STAND_INS or is_general(word) or _are_kin(word, rival):
                continue
            if word.is_name or (_is_noun(word, claim) and statement.passage.language == "en" and not self._is_summary):
                is_sole_change = (
                    new[:1] == [word] and new[-1].follows in (word.follows, word.plain) and len(claim.content) > 3
                )
                is_wrong = is_sole_change or (not is_general(rival) and (is_framed or statement.passage.has(word)))
            else:
                is_wrong = is_framed and not is_general(rival) and self._distance(word, [rival]) > FURTHEST_SWAP
            if is_wrong:
                return f"Passage [{statement.passage.source.n}] says “{rival.text}”, not “{word.text}”."
        return None

    def _added(self, claim: Claim, backing: Sequence[Statement], others: Sequence[Statement]) -> str | None:
        statement = backing[0]
        new = [word for word in claim.content if not any(each.has(word) or each.implies(word) for each in backing)]
        found = sum(1.5 if word.figure else 0.5 if is_general(word) else 1 for word in claim.content if word not in new)
        allowed = (SUMMARY_ALLOWANCE if self._is_summary else ALLOWANCE) * max(found, 1)
        costs = {word: self._cost(word, claim, statement, others) for word in new}
        unused = [word for word in content(statement.words) if not any(own.matches(word) for own in claim.words)]
        if not unused and not self._is_summary:
            allowed = min(allowed, MOST_INSERTED)
        if sum(costs.values()) > allowed:
            costs = {
                word: cost * (max(SIMILAR, self._distance(word, unused)) if cost > GENERAL_WORD else 1)
                for word, cost in costs.items()
            }
        if sum(costs.values()) <= allowed or (
            sum(costs.values()) <= MOST_REWORDED and self._rewords(claim, new, statement)
        ):
            return None
        worst = sorted(sorted(new, key=lambda word: -costs[word])[:3], key=lambda word: word.start)
        named = ", ".join(f"“{word.text}”" for word in worst)
        return f"Passage [{statement.passage.source.n}] does not say this: {named}."

    def _cost(self, word: ContentWord, claim: Claim, statement: Statement, others: Sequence[Statement]) -> float:
        language = statement.passage.language
        if is_general(word):
            return GENERAL_WORD
        if language == "en":
            cost = NOUN if _is_noun(word, claim) else OTHER_WORD
        else:
            cost = IDEOGRAPH if language == "han" else FOREIGN_WORD
        if statement.passage.has(word) or (self._is_summary and any(other.has(word) for other in others)):
            return cost * NEARBY
        if word in claim.subject and cost == NOUN:
            return NEW_SUBJECT  # the question's own subject is what a model likes to attach a passage's facts to
        return cost * (ASKED if word.keys & self._asked else 1)

    def _rewords(self, claim: Claim, new: Sequence[ContentWord], statement: Statement) -> bool:
        """Whether the new words together mean what the unused ones do, and are no mere swap of a noun."""
        used = [word for word in content(statement.words) if any(own.matches(word) for own in claim.content)]
        near = [word for word in statement.words if word.part in {each.part for each in used}]
        unused = [word for word in content(near) if word not in used]
        if not unused or any(
            _is_noun(word, claim) for word, _, _ in conflicts.replacements(claim, statement) if word in new
        ):
            return False
        whole, rest = (
            self._likeness.between(wording_of(a), [wording_of(b)])[0] for a, b in [(claim.words, near), (new, unused)]
        )
        return whole >= SIMILAR_CLAUSES and rest >= SIMILAR_REMAINDERS[self._likeness.is_multilingual]

    def _distance(self, word: ContentWord, others: Sequence[ContentWord]) -> float:
        """From 0, if one of the others means the same, to 1, if none is related."""
        if any(_are_kin(word, other) for other in others):
            return 0
        plain = [other.text.lower() for other in others if not other.figure and not other.is_name]
        cosine = max(self._likeness.between(word.text.lower(), plain[:30]), default=0)
        low = UNRELATED_WORDS[self._likeness.is_multilingual]
        return min(1, max(0, (SAME_WORDS - cosine) / (SAME_WORDS - low)))


def fit(claim: Claim, statement: Statement, last: Statement | None = None) -> float:
    def worth(word: ContentWord) -> float:
        weight = 1.5 if word.figure else 0.3 if is_general(word) else 1
        return weight * (1 if statement.has(word) else 0.4 if statement.implies(word) else 0)

    own = sum(map(worth, claim.content))
    if statement is last:
        own += 0.2
    return own and own + 0.3 * sum(worth(word) for word in claim.subject if word not in claim.words)


def has_name(statement: Statement, name: ContentWord) -> bool:
    return statement.passage.has(name) or any(other.is_name and _are_kin(name, other) for other in statement.words)


def _definition(figure: ContentWord, code: Statement) -> Statement | None:
    """The block that gives this value to a constant which the code uses."""
    for block in code.passage.statements:
        for twin in filter(figure.matches, block.figures):
            name = [word for word in content(block.words) if word.part == twin.part and not word.figure]
            if name and all(map(code.has, name)):
                return block
    return None


def _are_kin(word: ContentWord, other: ContentWord) -> bool:
    """Such as "student" and "studied", which no stemmer joins."""
    shared = sum(1 for _ in takewhile(bool, map(eq, word.plain, other.plain)))
    return shared >= max(4, 0.55 * min(len(word.plain), len(other.plain))) and not other.figure


def _is_rival(word: ContentWord, other: ContentWord) -> bool:
    mine, theirs = word.figure, other.figure
    if not mine or not theirs:
        return False
    if mine.is_year or mine.dates:
        return theirs.is_year or bool(theirs.dates)
    return not theirs.is_year and (mine.unit == theirs.unit or (not mine.unit and theirs.is_quantity))


def _is_noun(word: ContentWord, claim: Claim) -> bool:
    at = claim.words.index(word)
    is_last = not any(other.is_content for other in claim.words[at + 1 : at + 2])
    if word.plain.endswith(("ly", "ed")) or is_verb(word, claim.words):
        return False
    is_introduced = word.follows in grammar.ARTICLES | grammar.PREPOSITIONS | grammar.JOINERS and word.follows != "to"
    return is_introduced or at == 0 or (is_last and claim.words[at - 1].is_content and at > 1)
