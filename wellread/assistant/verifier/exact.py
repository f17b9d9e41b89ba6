"""The checks that can be exact: quotations and figures."""

from dataclasses import dataclass, field

import regex

from wellread.assistant.verifier.figures import CONSTANTS, Figure, calculations, follows_from, is_among
from wellread.assistant.verifier.markers import QUOTATION
from wellread.assistant.verifier.statements import Datum, Statement, StatementIndex, Stems, clause_of, named, stems
from wellread.retrieval.analyzer import surface

PART = "Only some of the rows were given, which show no maximum, total or count. Compute it, or say that you cannot."
Backing = dict[Figure, list[Statement]]


class Unsupported(Exception):
    """With the reason."""


@dataclass
class Claim:
    text: str  # without Markdown and markers
    words: Stems
    figures: list[Figure]
    context: Stems  # the words of the question and the lead-in
    is_frame: bool  # a heading, a lead-in or a question
    is_translated: bool  # its sources are in another language
    is_whole: bool  # it gives a maximum, total or count, and some evidence is only a part
    holders: list[list[Statement]] = field(default_factory=list)  # for each figure, the statements that have it
    rivals: list[Datum] = field(default_factory=list)  # figures that fit its words better than its own do
    operands: list[Datum] = field(default_factory=list)  # of the last figure that it computes, the highest first
    is_computed: bool = False
    respelt: str = ""  # with numbers as the sources write them, since the entailment model cannot equate two spellings

    def lacks_rows(self, source: Statement) -> bool:
        is_read_off = len(self.words) > 2 and self.words <= source.words  # from a column called Total
        return self.is_whole and source.evidence.is_part and not source.is_label and not is_read_off

    def scopes(self, figure: Figure) -> list[tuple[Stems, list[Figure]]]:
        """The words and figures of its clause, then of the sentence, and then with the question's words."""
        clause, rest = clause_of(figure, self.text), self.words - stems(figure.text)
        near = [each for each in self.figures if clause.start <= each.start < clause.stop]
        return [(stems(self.text[clause]) & rest, near), (rest, self.figures), (rest | self.context, self.figures)]

    def naming(self, subject: Stems, start: int = 0) -> regex.Match[str] | None:
        return next((word for word in regex.finditer(r"\w++", self.text, pos=start) if stems(word[0]) & subject), None)


class ExactChecker:
    def __init__(self, sources: StatementIndex, conversation: StatementIndex, asked: list[Figure]) -> None:
        self._sources, self._conversation, self._asked = sources, conversation, asked
        self._said = [each.words for each in conversation.statements[-1:]]  # the question, and then the answer so far
        self._stated, self._computed = Backing(), Backing()  # the answer's figures so far

    def check(self, sentence: Claim) -> None:
        for part in regex.split(r"\.\.\.|…|\]", "…".join(regex.findall(QUOTATION, sentence.text))):
            is_term = len(regex.findall(r"\p{Han}{2}|\w\S*", part)) < 3
            if not (is_term or any(surface(part) in each.surface for each in (self._sources, self._conversation))):
                raise Unsupported(f"The sources do not have the words {part}. Quote exactly, or not at all.")
        found = {each: holders for each in sentence.figures if (holders := self._holders(each, sentence)) is not None}
        held = set(found)
        for operands, result, is_right in calculations(sentence.text, sentence.figures):
            if not is_right:
                raise Unsupported(f"The calculation does not give {result.text}.")
            found = {each: [] for each in operands if each.values[0] in CONSTANTS} | {result: []} | found
        for figure in sentence.figures * 2:  # twice, since a result may come before its working
            if figure not in found and (used := self._derivation(figure, found, sentence)) is not None:
                found[figure] = used
        for figure in (each for each in sentence.figures if each not in found):
            # Sources seldom count what they list, so a small count fails only where they give another.
            is_count = figure.kind in ("spelt", "idiom") or (sentence.is_frame and len(figure.text) == 1)
            is_opposed = sentence.is_whole or (figure.unit and self._rivals(figure, [], sentence))
            if not is_count or (is_opposed and not sentence.is_frame):
                raise Unsupported(f"The sources do not give {figure.text} for this." + f" {PART}" * sentence.is_whole)
        computed = {figure: used for figure, used in found.items() if figure not in held}
        sentence.holders = [group for f, group in found.items() if group and f in held and f.kind != "year"]
        sentence.holders += [[each] for used in computed.values() for each in used]
        sentence.is_computed = bool(computed)
        self._said.append(sentence.words)
        self._stated |= {figure: used for figure, used in found.items() if figure.kind != "spelt"}  # not "two points"
        self._computed |= computed

    def _holders(self, figure: Figure, sentence: Claim) -> list[Statement] | None:
        """The statements that have the figure in its place. None if nothing that the model was given has it."""
        same = [each for each in self._sources.mentions if figure.restates(each.figure)]
        held = [each for each in same if not sentence.lacks_rows(each.statement) and _fits(figure, sentence, each)]
        is_subject = figure.kind in ("name", "year", "date") and any(each.statement.is_label for each in held)
        if others := [m for m in held if not is_subject and self._is_anothers(m, figure, sentence, [])]:
            held = [each for each in held if each not in others and not each.statement.is_label]
        if any(each.statement.table for each in same):  # unrelated prose does not excuse a wrong cell
            held = [each for each in held if each.statement.table or each.words & sentence.scopes(figure)[2][0]]
        if figure.values in self._sources.shown_counts and not any(each.statement.table for each in held):
            return None if sentence.is_whole else []
        if not held and not any(figure.restates(each.figure) for each in self._conversation.mentions):
            return next((used for each, used in self._computed.items() if figure.restates(each)), None)
        if held and figure.step and held[0].figure.step:
            own = rf"(?<![\d.,]){regex.escape(figure.text)}(?![.,]?\d)"
            sentence.respelt = regex.sub(own, held[0].figure.text, sentence.respelt)
        if not any(each.statement.table for each in held):
            sentence.rivals += self._rivals(figure, held, sentence)
        return [each.statement for each in held]

    def _is_anothers(self, held: Datum, figure: Figure, sentence: Claim, operands: list[Datum]) -> bool:
        """Whether the clause, or else the sentence, or else an earlier one names a like source and not this one."""
        shared = held.words & sentence.words - stems(figure.text)
        alike = [m for m in self._sources.mentions if held.figure.could_replace(m.figure) and shared <= m.words]
        twins = [m for m in alike if len(m.words & held.words) > sum(map(str.isalpha, m.words ^ held.words))]
        compared = [f for f in sentence.figures if not f.restates(figure) and any(f.restates(m.figure) for m in alike)]
        used = stems(" ".join(each.statement.evidence.label for each in operands))
        for ours, theirs, is_twin in self._sources.contrasts(held.statement.evidence, alike if shared else [], twins):
            scopes = [*sentence.scopes(figure)[:2], *((each, compared) for each in self._said[::-1] if is_twin)]
            words, near = next((each for each in scopes if each[0] & (ours | theirs)), scopes[0])
            beside, start = [f for f in near if f in compared], clause_of(figure, sentence.text).start
            own, other = sentence.naming(ours, start), sentence.naming(theirs & words, start)
            is_swapped = beside and own and other and (own.start() < other.start()) != (figure.start < beside[0].start)
            if is_swapped or (words & theirs - used and not words & ours and not beside):
                return True
        return False

    def _rivals(self, figure: Figure, held: list[Datum], sentence: Claim) -> list[Datum]:
        words = own if len(own := sentence.scopes(figure)[0][0]) > 1 else own | sentence.context
        others = (m for m in self._sources.mentions if figure.could_replace(m.figure) and not figure.restates(m.figure))
        best = named([*held, *others], words)
        best = [] if set(best) & set(held) else sorted(best, key=lambda each: -len(each.words & words))
        best = [each for each in best[:1] if not regex.search(r"\d[^\w.,/:–-]++\d", each.clause)]  # a flattened table
        return [each for each in best if not any(own.restates(each.figure) for own in sentence.figures)]

    def _derivation(self, figure: Figure, found: Backing, sentence: Claim) -> list[Statement] | None:
        """What the figure is computed from: figures that the answer has given, or whose subjects it names."""
        if figure.kind not in ("number", "spelt", "year"):
            return None
        best = self._sources.covering(sentence.words | sentence.context, sentence.words)[:1]
        for table in (each.table for each in best or self._sources.statements[:1] if not each.evidence.is_part):
            if table and is_among(figure, table.summaries(figure, sentence.words)):
                return [table.rows[0], table.rows[-1]]
        given: Backing = {f: [] for f in self._asked + [f for f in sentence.figures if f.kind == "spelt"]} | found
        tiers = [found, given, dict(list(self._stated.items())[-6:]) | given]
        if sum(each.kind == "number" and each.unit == figure.unit for each in found) < 2:
            tables = filter(None, {each.table for each in self._sources.statements})
            rows = {row for table in tables for row in table.named_rows(sentence.words)}
            usable = [m for m in self._sources.mentions if not m.statement.evidence.is_part or m.statement in rows]
            usable = [each for each in usable if not each.statement.is_label]  # a section's number is no amount
            usable.sort(key=lambda m: len(stems(m.statement.evidence.label) & sentence.words))  # the last are preferred
            groups = [named(usable, sentence.words), named(usable, sentence.words | sentence.context)]
            groups += [[each for each in groups[0] if each.column == at] for at in {each.column for each in groups[0]}]
            groups.append([each for each in usable if each.statement in best])
            tiers += [{each.figure: [each.statement] for each in group} | given for group in groups]
        factors = {each.values[0] for each in tiers[2]}
        for tier in tiers:
            if follows_from(figure, operands := [f for f in tier if not figure.restates(f)], factors):
                for each in list(operands):  # so that only what is needed is cited
                    fewer = [other for other in operands if other != each]
                    operands = fewer if follows_from(figure, fewer, factors) else operands
                used = [m for f in operands for s in tier[f][:1] for m in s.mentions if f.restates(m.figure)]
                if not any(self._is_anothers(each, figure, sentence, used) for each in used):
                    sentence.operands = sorted(used, key=lambda each: -each.figure.values[0])
                    return [statement for each in operands for statement in tier[each][:1]]
        return None


def _fits(figure: Figure, sentence: Claim, held: Datum) -> bool:
    """A cell is the wrong one if the sentence names another row or column, and does not give that one's figure."""
    row, column, scopes = held.statement, held.column, sentence.scopes(figure)
    if not (table := row.table):
        return True
    by_row = (([f for each in table.named_rows(w, column) for f in each.column(column)], own) for w, own in scopes)
    by_column = (([f for at in table.named_columns(w) for f in row.column(at)], own) for w, own in scopes)
    for choices in (by_row, by_column):
        cells, stated = next((choice for choice in choices if choice[0]), ([], []))
        alike = [each for each in cells if (each.sign, each.kind) == (held.figure.sign, held.figure.kind)]
        if alike and not any(own.restates(each) for own in stated for each in alike):
            return False
    is_named = stems(" ".join([table.header[column], *row.cells])) & scopes[-1][0]
    return bool(is_named) or len(table.rows) == 1 or sentence.is_translated or row.evidence.kind == "result"
