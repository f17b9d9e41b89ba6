"""Judges an answer one sentence at a time: first by what can be exact, then by its meaning."""

from collections.abc import Sequence

import regex

from wellread.assistant.verifier.exact import PART, Claim, ExactChecker, Unsupported
from wellread.assistant.verifier.figures import figures_in
from wellread.assistant.verifier.markers import Splitter, mended, parted
from wellread.assistant.verifier.models import USUAL_COSINE, VerifierModels
from wellread.assistant.verifier.statements import Statement, StatementIndex, Stems, coverage, lexical, premise, stems
from wellread.assistant.verifier.verdicts import Checked, SourceText, Support
from wellread.ingest.blocks import labelled_cells
from wellread.ingest.boxes import NOT_TICKED
from wellread.retrieval.languages import language_of
from wellread.settings import Settings

# Novelty is the number of a sentence's new words, less credits for its known words and for its cosine with its source.
KNOWN_WORD_CREDIT, COSINE_CREDIT, MOST_NOVELTY = 0.1, 5, 1.5
ASIDE, LIKELY, CONFIRMED, CONTRADICTED = 0.4, 0.5, 0.9, 0.97  # probabilities
DENIED = 0.99  # a label in the first person seems to contradict any sentence with a name, but less surely
SAME_WORD = 0.8  # the cosine of "Yes" in two languages
FRAGMENT = 3  # content words; an answer that begins so briefly is read after its question
MOST_EMBEDDED = 150  # statements, for a sentence in another language
_FLIPPED = "{1} has a higher amount than {0}."  # what a reversed comparison of two sources entails

_DELIMITER_ROW = regex.compile(r"(?=.*\|)[\s|:]*+-[\s|:-]*+")
_PREFIX = regex.compile(r"\A(?:\s*+(?:[-*+•>]|#++|\d{1,3}[.)])(?=\s))*+\s*+")
_NOT_PROSE = regex.compile(r"\]\([^)\n]*+\)|https?://[^\s)]++|\*\*|\[\d++\]|\[")
_FRAME = regex.compile(r"^#++\s|^\||[:：?？](?: 1\.)?[*_\s]*+$")
_TITLE = regex.compile(r"\*\*[^*]++\*\*|^[^:.]{1,60}:")
_NAME = regex.compile(r"(?<=[\p{Ll},] )\p{Lu}\p{L}{2,}+|`[^`]++`")
_FULL_NAME = regex.compile(r"(?<=\w )\p{Lu}\p{L}++ \p{Lu}\p{L}++")  # in German, every noun has a capital


class AnswerVerifier:
    """`history` has roles and texts. What `instructions` ask for passes. `notices` tells of a missing model."""

    def __init__(
        self,
        evidence: Sequence[SourceText],
        question: str,
        history: Sequence[tuple[str, str]],
        settings: Settings,
        *,
        instructions: Sequence[str] = (),
        preset: str | None = None,
    ) -> None:
        self.notices: list[str] = []
        self._multilingual = VerifierModels("multilingual", settings, self.notices)
        self._models = self._usual = VerifierModels(preset or "english", settings, self.notices)
        prose = (each.text for each in evidence if each.kind not in ("code", "result", "table") and each.n is not None)
        self._source_languages = frozenset(filter(None, (language_of(text, "") for text in prose)))
        self._question, self._language = question, language_of(question, min(self._source_languages, default="en"))
        languages = self._source_languages | {"en", self._language}
        said = [*instructions, *(parted(text)[0] for _, text in history), question]
        self._sources = StatementIndex(evidence, languages)
        self._conversation = StatementIndex([SourceText(None, text) for text in said], languages)
        self._instructions = StatementIndex([SourceText(None, text) for text in instructions], languages)
        self._known = self._sources.words | self._conversation.words
        self._exact = ExactChecker(self._sources, self._conversation, figures_in(question, languages))
        self._lead_in, self._header, self._previous, self._has_begun = "", "", "", False

    def check_all(self, answer: str) -> list[Checked]:
        return [self.check(unit) for unit in Splitter().finish(answer)]

    def check(self, unit: str) -> Checked:
        """Call it on the units in order: a row is read under its header, and a total after its parts."""
        bare, places = parted(unit)
        line, previous, self._previous = bare.strip(), self._previous, bare.strip()
        is_delimiter, is_row = _DELIMITER_ROW.fullmatch(line), "|" in line and "\n\n" not in bare
        self._header = previous if is_delimiter else self._header if is_row else ""
        try:
            backing = False if is_delimiter else self._judge(line, [n for cited in places.values() for n in cited])
        except Unsupported as objection:
            return Checked(bare, "unsupported", reason=str(objection))
        if isinstance(backing, bool):
            return Checked(bare, "no_claim", declines=backing)
        spans: dict[int, list[int]] = {}
        for each in backing:
            if each.evidence.n is not None:
                spans.setdefault(each.evidence.n, []).extend((each.start, each.end))
        supports = tuple(Support(n, min(ends), max(ends)) for n, ends in spans.items())
        return Checked(mended(bare, places, list(spans)), "supported", supports)

    def _judge(self, line: str, cited: list[int]) -> list[Statement] | bool:
        """What backs the line. For one that claims nothing, whether it declines."""
        if _PREFIX.sub("", line).startswith(("```", "~~~")):
            if self._novelty(words := stems(line.partition("\n")[2]), USUAL_COSINE) > MOST_NOVELTY:
                raise Unsupported("This code is not in the sources.")
            return self._sources.covering(words, cited=cited)[:1] or False
        self._exact.check(sentence := self._read(line))
        text, words = sentence.text, sentence.words
        is_short, self._has_begun = len(words) <= FRAGMENT and not self._has_begun, True
        if sentence.is_frame or not regex.search(r"\w", text):
            self._lead_in = text
            return False
        backing = self._backing(sentence, words | sentence.context if is_short else words, cited)
        if len(words) > FRAGMENT and backing and " ".join(backing[0].text.split()).startswith(text.rstrip(". ")):
            return backing[:1]  # verbatim, which needs no model
        claim, types = f"{self._question} " * is_short + sentence.respelt, self._models.sentence_type(text)
        inference, declines = self._models.infer(premise(backing), claim), types["decline"] > types["aside"]
        if is_short and len(words) < 2 and max(self._models.cosines(text, ["Yes.", "No."])) > SAME_WORD:
            if inference.contradiction > CONFIRMED:
                raise Unsupported("The sources give the other answer.")
            return backing or False
        if not any(each.evidence.n and not each.is_label for group in sentence.holders for each in group):
            is_backed = coverage(words, backing) > 0.6 and (inference.entailment > LIKELY or not declines)
            if types["aside"] + types["decline"] > ASIDE and not is_backed:
                return declines
            rule = self._instructions.covering(words)
            if coverage(words, rule) >= max(coverage(words, backing), 0.4):
                return False
        if sum(self._denies_an_empty_box(each, text) for each in backing):
            return backing
        self._check_figures(sentence, backing, claim)
        if inference.entailment < LIKELY:
            self._check_meaning(line, sentence, backing, claim, inference.contradiction)
        return backing

    def _denies_an_empty_box(self, source: Statement, claim: str) -> bool:
        """An empty box backs only a sentence that says so, or that denies its label."""
        _, box, label = source.text.partition(f"{NOT_TICKED}: ")
        if box and NOT_TICKED.lower() not in claim.lower() and self._models.infer(label, claim).contradiction < DENIED:
            raise Unsupported(f"That box is not ticked: {label[:200]}")
        return bool(box)

    def _read(self, line: str) -> Claim:
        text = _NOT_PROSE.sub("", labelled_cells(self._header, line) if self._header else _PREFIX.sub("", line))
        is_new = len((words := stems(text)) - self._known) > len(words) / 2
        if is_new or self._language != "en":
            self._language = language_of(text, self._language)
        others = self._source_languages - {self._language}
        is_translated = bool(others) and (is_new or others == self._source_languages)
        self._models = self._usual if self._language == "en" and not is_translated else self._multilingual
        figures = [f for f in figures_in(text, frozenset([self._language])) if (f.kind, f.values) != ("spelt", (1,))]
        words -= lexical(stems(" ".join(each.text for each in figures))) - self._known  # "six" for 6
        is_title = _TITLE.fullmatch(line) and not (figures or text.endswith(".") or words <= self._sources.words)
        is_frame = not self._header and bool(_FRAME.search(line) or is_title)
        has_caveat = len(figures) > 1 and any(each.values in self._sources.shown_counts for each in figures)
        read = [text, self._question] if len(lexical(words)) < FRAGMENT else [text]
        types = map(self._models.sentence_type, read if self._sources.has_part and not has_caveat else [])
        is_whole, context = any(each["whole"] > LIKELY for each in types), stems(f"{self._question} {self._lead_in}")
        return Claim(text, words, figures, context, is_frame, is_translated, is_whole, respelt=text)

    def _backing(self, sentence: Claim, words: Stems, cited: list[int]) -> list[Statement]:
        if sentence.is_translated:
            read = sorted(self._sources.statements, key=lambda each: -len(words & each.words))[:MOST_EMBEDDED]
            cosines = dict(zip(read, self._models.cosines(sentence.text, [each.text for each in read]), strict=True))
            closest = [each for each in read if cosines[each] > max(cosines.values()) - 0.1]
            closest = sorted(closest, key=lambda each: -cosines[each])[:2]
            return [*(max(group, key=lambda each: cosines.get(each, 0)) for group in sentence.holders), *closest]
        backing = self._sources.covering(words, sentence.context, sentence.holders, cited)
        said = [] if sentence.holders or sentence.rivals else self._conversation.covering(sentence.words)
        is_said = coverage(sentence.words, self._conversation.statements) >= 2 * coverage(sentence.words, backing)
        return said if said and is_said else backing

    def _check_figures(self, sentence: Claim, backing: list[Statement], claim: str) -> None:
        """What the exact checks leave to the entailment model: a figure's place in prose, and comparisons."""
        own = premise([each for each in backing if any(each in group for group in sentence.holders)])
        for rival in sentence.rivals * (not sentence.is_computed):
            opposed = max(self._models.infer(rival.clause, each).contradiction for each in {claim, sentence.text})
            if opposed > LIKELY > self._models.infer(own, claim).entailment:
                raise Unsupported(f"The sources give another figure: {rival.clause.strip()[:200]}")
        labels = [stems(each.statement.evidence.label) for each in sentence.operands]
        names = [word[0] for own in labels for other in labels if (word := sentence.naming(own - other))]
        if len(labels) == len(names) == 2 and self._models.infer(claim, _FLIPPED.format(*names)).entailment > LIKELY:
            raise Unsupported(f"The sources say otherwise: the figure for {names[0]} is the higher.")
        for row in [each for each in backing if each.table][:1] or backing[:1]:
            answer = lexical(sentence.words - sentence.context)
            results = [s for s in self._sources.statements if s.evidence.kind == "result" and answer & s.words]
            if sentence.lacks_rows(row) and not sentence.figures and all(map(sentence.lacks_rows, results)):
                raise Unsupported(PART)
            backing += results[: sentence.lacks_rows(row)]
            if (table := row.table) and row.mentions and lexical(sentence.words) - row.words:
                stated = [m.column for m in row.mentions if any(f.restates(m.figure) for f in sentence.figures)]
                columns = table.named_columns(sentence.words) or stated or [each.column for each in row.mentions]
                fact = table.comparison(table.named_rows(sentence.words), columns)
                if self._models.infer(fact, sentence.text).contradiction > CONTRADICTED:
                    raise Unsupported(f"The table says otherwise. {fact}")

    def _check_meaning(self, line: str, sentence: Claim, backing: list[Statement], claim: str, denial: float) -> None:
        """For a sentence that its backing does not entail. The model errs too often to be believed on one reading."""
        cosine = max(self._models.cosines(sentence.text, [premise(backing), *(each.text for each in backing)]))
        is_prose = not sentence.is_computed and not any(each.table or each.evidence.kind == "code" for each in backing)
        is_new, names = cosine < USUAL_COSINE and (is_prose or not sentence.holders), []
        if not sentence.is_translated:
            is_new = self._novelty(sentence.words, 1 if sentence.is_computed else cosine) > MOST_NOVELTY
            is_new |= claim != sentence.respelt and not sentence.figures and coverage(sentence.words, backing) < 0.5
            names = (_NAME if self._language == "en" else _FULL_NAME).findall(_TITLE.sub("", line))
            names = [each for each in names if lexical(stems(each)) & sentence.words - self._known]
        is_item = len(sentence.words) <= FRAGMENT and _PREFIX.sub("", line) != line  # it leans on its lead-in
        is_opposed = is_prose and denial > CONTRADICTED and not is_item
        if names or is_new or is_opposed:
            second = self._models.infer(premise(self._sources.around(backing[0]) if backing else []), claim)
            if is_opposed and second.contradiction > CONFIRMED:
                raise Unsupported(f"The sources say otherwise: {premise(backing[:1])}")
            if (names or is_new) and second.entailment < LIKELY:
                raise Unsupported(f"The sources do not {f'mention {names[0]}' if names else 'say this'}.")

    def _novelty(self, words: Stems, cosine: float) -> float:
        new, known = lexical(words - self._known), lexical(words & self._known)
        return len(new) - KNOWN_WORD_CREDIT * len(known) - COSINE_CREDIT * cosine
