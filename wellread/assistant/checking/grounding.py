"""Backs a whole sentence, by whichever of the ways suits it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from wellread.assistant.checking.answers import back_short_answer, back_topics, is_short_answer
from wellread.assistant.checking.arithmetic import Operand
from wellread.assistant.checking.backing import BackingJudge, Objection
from wellread.assistant.checking.claims import Claim, claims_in, is_general
from wellread.assistant.checking.comparing import compare
from wellread.assistant.checking.conflicts import counted
from wellread.assistant.checking.crossing import back_across
from wellread.assistant.checking.evidence import EvidencePassage, Statement, subject_of
from wellread.assistant.checking.inferring import SecondOpinion
from wellread.assistant.checking.lexicon import grammar, replies
from wellread.assistant.checking.likeness import Likeness
from wellread.assistant.checking.quotations import QuotedSpan, located
from wellread.assistant.checking.roles import false_cause
from wellread.assistant.checking.verdicts import Kind
from wellread.assistant.checking.words import ContentWord, content, keys_of, language_of, read
from wellread.assistant.checking.working import Working, is_working_word, recompute
from wellread.retrieval.analyzer import surface

PASSAGES_READ = 10  # for one sentence, beside those that it cites
LONGEST_QUESTION = 1000  # characters
EARLIER_FIGURES = 8
MOST_FIGURES = 14  # among which arithmetic is sought


@dataclass
class Backed:
    statements: list[tuple[int, Statement]] = field(default_factory=list)  # each with where its claim starts
    kind: Kind = "cited"
    results: list[Operand] = field(default_factory=list)


class Grounds:
    def __init__(
        self,
        passages: Sequence[EvidencePassage],
        question: str,
        likeness: Likeness,
        opinion: SecondOpinion,
        is_summary: bool,
    ) -> None:
        self._passages, self._likeness, self._opinion = passages, likeness, opinion
        self._question_text = question[-LONGEST_QUESTION:]
        self._question = read(self._question_text, language_of(self._question_text))
        self._judge = BackingJudge(self._question, likeness, is_summary)
        self._is_summary = is_summary
        self._subject: list[ContentWord] = []  # of the last sentence
        self._lead_in: list[ContentWord] | None = None  # the subject of the list that is under way
        self._operands: list[Operand] = []
        self._has_begun = False

    @cached_property
    def keys(self) -> set[str]:
        return {key for passage in self._passages for key in passage.keys}

    def introduce(self, subject: list[ContentWord]) -> None:
        self._lead_in = subject

    def back(
        self,
        text: str,
        words: list[ContentWord],
        language: str,
        quotations: Sequence[QuotedSpan],
        cited: Sequence[int],
        says_yes: bool | None,
        is_item: bool,
    ) -> Backed | Objection:
        passages = self._nearest([*words, *(self._question if len(content(words)) < 5 else ())], cited)
        quoted = []
        for quotation in quotations:
            if statements := located(quotation, passages) or located(
                quotation, self._passages if quotation.is_code else ()
            ):
                quoted += [(quotation.start, statement) for statement in statements]
            elif not any(quotation.is_in(passage.source.context) for passage in passages):
                what, opening = "code" if quotation.is_code else "quotation", " ".join(quotation.text.split())[:60]
                return Objection(f"The {what} “{opening}” is not in the passages as written.")
        is_all_quoted = all(
            any(each.start <= word.start < each.end for each in quotations) or is_general(word)
            for word in content(words)
        )
        if says_yes is not None:
            settled = self._yes_or_no(says_yes, cited, is_alone=not content(words) and not quoted)
            if settled:
                return settled
        if quoted and is_all_quoted and not any(word.is_denied and word.start < quotations[0].start for word in words):
            backed: Backed | Objection = Backed(quoted)
        else:
            subject = self._lead_in if is_item and self._lead_in is not None else self._subject
            backed = self._claimed(
                text, self._without_givens(words, passages, says_yes), subject, language, passages, cited
            )
        if isinstance(backed, Backed):
            backed.statements += quoted
            self._remember(words, backed, text.rstrip().endswith(":"), is_item)
        return backed

    def _nearest(self, words: Sequence[ContentWord], cited: Sequence[int]) -> list[EvidencePassage]:
        """The cited passages first."""
        ranked = sorted(
            self._passages,
            key=lambda passage: (
                passage.source.n not in cited,
                -sum(word.text in passage.source.text if word.figure else passage.has(word) for word in content(words)),
            ),
        )
        return ranked[: len(set(cited)) + PASSAGES_READ]

    def _without_givens(
        self, words: list[ContentWord], passages: Sequence[EvidencePassage], says_yes: bool | None
    ) -> list[ContentWord]:
        """Drops a figure of the question that is denied ("not 900") or only sets the case ("for 50 loaves, ...")."""
        said, is_open = keys_of(words), not replies.YES_OR_NO_QUESTION.match(self._question_text)
        nearby = [each for passage in passages for each in passage.statements if each.keys & said]
        figures = [word for word in words if word.figure]
        givens = [
            word
            for word in figures
            if any(map(word.matches, self._question)) and not any(each.has(word) for each in nearby)
        ]
        is_answered = len(givens) < len(figures)
        dropped = [
            word
            for word in givens
            if word.is_denied
            or (is_answered and says_yes is False)
            or (is_answered and is_open and counted(word, words) and word.follows in ("for", "with", "order", "buy"))
        ]
        return [word for word in words if word not in dropped]

    def _claimed(
        self,
        text: str,
        words: list[ContentWord],
        subject: list[ContentWord],
        language: str,
        passages: Sequence[EvidencePassage],
        cited: Sequence[int],
    ) -> Backed | Objection:
        if verbatim := self._verbatim(text, words, passages):
            return verbatim
        if not self._has_begun and not self._is_summary and is_short_answer(words, self._question):
            found = back_short_answer(words, self._question, passages, cited, self._likeness)
            if isinstance(found, Objection) and passages[0].language == language:
                return found
            if isinstance(found, list):
                return Backed([(words[0].start, statement) for statement in found])
        opening = replies.DESCRIBES.match(text) if self._is_summary else None
        if opening and (
            topics := back_topics([word for word in words if word.start >= opening.end()], passages, self._likeness)
        ):
            return Backed(topics)
        claims = [Claim(words, subject_of(words))] if text.lstrip().startswith("|") else claims_in(words, subject)
        backed = self._each(claims, passages, cited)
        if isinstance(backed, Objection) and (worked := self._worked_out(text, words, claims, passages, cited)):
            return worked
        if isinstance(backed, Backed):
            backed = _overreach(words, language, backed.statements) or backed
        if language == "en" and not (isinstance(backed, Backed) and replies.DESCRIBES.match(text)):
            backed = self._reviewed(text, words, claims, passages, cited, backed, is_item=subject is self._lead_in)
        if isinstance(backed, Backed):
            return backed
        foreign = [passage for passage in passages if passage.language != language]
        if foreign and not backed.contradicts and (passages[0] in foreign or not cited) and len(words) > 2:
            return self._across(words, claims, foreign)
        return backed

    def _across(
        self, words: list[ContentWord], claims: Sequence[Claim], foreign: Sequence[EvidencePassage]
    ) -> Backed | Objection:
        """The sentence as a whole, or else clause by clause, since it may join two of the source's."""
        whole = back_across(Claim(words), foreign, self._likeness)
        if not isinstance(whole, Objection):
            return Backed([(words[0].start, each) for each in whole])
        backed = Backed()
        for claim in claims:
            found = back_across(claim, foreign, self._likeness)
            if isinstance(found, Objection):
                return whole
            backed.statements += [(claim.words[0].start, each) for each in found]
        return backed if backed.statements else whole

    def _reviewed(
        self,
        text: str,
        words: list[ContentWord],
        claims: Sequence[Claim],
        passages: Sequence[EvidencePassage],
        cited: Sequence[int],
        found: Backed | Objection,
        is_item: bool,
    ) -> Backed | Objection:
        sentence = _as_sentence(text, words)
        if isinstance(found, Backed):
            # An item under a lead-in does not read as a statement by itself, and the model cannot compare figures.
            is_whole = not is_item and len(content(words)) > 2 and not text.lstrip().startswith("|")
            is_whole &= not compare(words, [each for passage in passages for each in passage.statements])
            return (is_whole and self._opinion.object_to(sentence, found.statements)) or found
        if all(word.is_denied for word in words) and not any(word.plain in grammar.NEGATORS for word in words):
            return found  # its heading denies it, which the model would not see
        claims = [claim for claim in claims if claim.content]
        named = [passage for passage in passages if passage.source.n in cited]
        nearest = [passage for passage in self._nearest(words, ())[:1] if passage not in named]
        for tried in (named, nearest) if claims else ():
            if backing := self._opinion.overrule(sentence, claims, tried, found):
                return Backed(backing)
        return found

    def _verbatim(self, text: str, words: list[ContentWord], passages: Sequence[EvidencePassage]) -> Backed | None:
        """A whole sentence of a passage. A part of one may have lost its condition or its negation."""
        said = surface(text)
        for passage in (each for each in passages if words and said in each.surface):
            for statement in passage.statements:
                is_same = surface(statement.text) == said and all(map(statement.has, Claim(words).figures))
                if is_same and words[0].is_denied == statement.words[0].is_denied and not statement.leans_on:
                    return Backed([(words[0].start, statement)])
        return None

    def _each(
        self, claims: Sequence[Claim], passages: Sequence[EvidencePassage], cited: Sequence[int]
    ) -> Backed | Objection:
        backed, last = Backed(), None
        for claim in claims:
            if not claim.content:
                continue
            found = self._judge.back(claim, passages, cited, last)
            if isinstance(found, Objection):
                return found
            backed.statements += [(claim.words[0].start, statement) for statement in found]
            last = found[0]
        return backed if backed.statements else Objection("The sentence says nothing that a passage could back.")

    def _worked_out(
        self,
        text: str,
        words: list[ContentWord],
        claims: Sequence[Claim],
        passages: Sequence[EvidencePassage],
        cited: Sequence[int],
    ) -> Backed | Objection | None:
        if sum(bool(word.figure) for word in [*words, *self._question]) > MOST_FIGURES:
            return None
        statements = [statement for passage in passages for statement in passage.statements]
        comparison = compare(words, statements)
        if isinstance(comparison, Objection):
            return comparison
        working = recompute(words, self._question, text, statements, self._operands)
        if working is None and comparison:
            rows = [word for word in words if word.figure and word.figure.values == (len(comparison),)]
            if all(word in rows or any(each.has(word) for each in comparison) for word in words if word.figure):
                working = Working(comparison, rows)
        for suspect in [word for word in words if word.figure] if working is None else ():
            found = recompute(words, self._question, text, statements, self._operands, suspect)
            working = found if isinstance(found, Working) else working
        if not isinstance(working, Working):
            return working
        plain = []
        for claim in claims:
            rest = claim.without([word for word in claim.words if word in working.settled or is_working_word(word)])
            is_worked = (
                not rest.figures or len(claim.figures) > 1 or any(word in working.settled for word in claim.words)
            )
            new = [
                word
                for word in rest.content
                if not is_general(word) and not word.keys & keys_of(self._question)
                if not any(each.passage.has(word) for each in working.statements)
            ]
            if not is_worked or any(word.figure or word.is_name for word in new) or len(new) > (len(claim.content) > 2):
                plain.append(rest)
        backed = self._each(plain, passages, cited) if plain else Backed()
        if isinstance(backed, Objection):
            return backed
        start = max((word.start for word in working.settled), default=words[-1].start)
        return Backed(
            [*backed.statements, *((start, each) for each in working.statements)], "computed", working.results
        )

    def _yes_or_no(self, says_yes: bool, cited: Sequence[int], is_alone: bool) -> Backed | Objection | None:
        """Reads the question as a claim. Where the sentence gives its reason, only a plain contradiction stops it."""
        unsettled = Objection("A bare yes or no cannot be checked: say what the passage says.") if is_alone else None
        asks = replies.YES_OR_NO_QUESTION.match(self._question_text)
        if not asks or self._has_begun:
            return unsettled
        claim = Claim(self._question[1:], subject_of(self._question[1:]))
        found = self._judge.back(claim, self._nearest(claim.words, cited), cited, None)
        if isinstance(found, Objection):
            is_open = claim.figures and (
                not asks["be"] or any(word.figure and word.figure.bound for word in claim.figures)
            )
            if not found.contradicts or is_open:
                return unsettled
            holds, statements = False, [found.contradicts]
        else:
            holds, statements = True, found
            if not all(
                (is_alone and is_general(word)) or found[0].has(word) or found[0].implies(word)
                for word in claim.content
            ):
                return unsettled
        if holds != says_yes:
            return Objection(f"By passage [{statements[0].passage.source.n}] the answer is {'yes' if holds else 'no'}.")
        return Backed([(0, statement) for statement in statements]) if is_alone else None

    def _remember(self, words: Sequence[ContentWord], backed: Backed, is_lead_in: bool, is_item: bool) -> None:
        self._has_begun = True
        claims = claims_in(words, self._subject)
        self._subject = claims[0].subject if claims else self._subject
        if is_lead_in or not is_item:
            self._lead_in = self._subject if is_lead_in else None
        for word in words:
            home = next((statement for _, statement in backed.statements if statement.has(word)), None)
            if (
                word.figure
                and home
                and not any(word.figure.restates(each.figure) and home in each.statements for each in self._operands)
            ):
                self._operands.append(Operand(word.figure, (home,)))
        self._operands = [*self._operands, *backed.results][-EARLIER_FIGURES:]


def _as_sentence(text: str, words: Sequence[ContentWord]) -> str:
    """The text from its first word that claims something to its last."""
    sentence = " ".join(text[words[0].start : words[-1].end].split()) if words else ""
    return f"{sentence[:1].upper()}{sentence[1:]}."


def _overreach(
    words: Sequence[ContentWord], language: str, backing: Sequence[tuple[int, Statement]]
) -> Objection | None:
    """What is wrong with a sentence as a whole, although each of its clauses found backing."""
    statements = [statement for _, statement in backing]
    comparison = all(each.cells for each in statements) and compare(words, statements[0].passage.statements)
    if isinstance(comparison, Objection):
        return comparison
    shared = [word for word in content(words) if any(each.has(word) for each in statements)]
    new = [word for word in content(words) if word not in shared and not any(each.implies(word) for each in statements)]
    is_thin = len(shared) < 2 and not any(word.figure or word.is_name for word in shared)
    if new and is_thin and language == statements[0].passage.language:
        return Objection(f"Passage [{statements[0].passage.source.n}] does not say this: “{new[0].text}”.")
    return Objection(wrong, is_firm=True) if (wrong := false_cause(words, backing)) else None
