"""Which of the facts and instructions that a model offers are borne out by the user's words."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

from wellread.memory.extraction_prompt import CLAUSE_END, MessageInContext, OfferedFact, own_text, stated_in
from wellread.memory.language.instructions import INSTRUCTED, Instruction, is_directive, worded_as_rule
from wellread.memory.language.speech import Sentence, is_command, own_words, sentences
from wellread.memory.language.statements import FactClaim, claims_of
from wellread.memory.language.wording import gist, is_denial, specifics, stands_in
from wellread.redaction import MARK
from wellread.retrieval.dates import LANGUAGES
from wellread.retrieval.languages import language_of
from wellread.retrieval.periods import WEEKDAYS
from wellread.store.memories import MemoryRow

SHARED_LETTERS = 4  # from which two words count as forms of one, as "weld" and "welder" do
TOPIC_WORDS = 4
FEWEST_WORDS = 3  # of a sentence that is worth a model's reading by itself


@dataclass(frozen=True)
class CheckedFact:
    claim: FactClaim
    undated: str  # its text, before a date was added
    source: str  # the user's sentences that it rests on
    core: bool
    replaces: Sequence[MemoryRow]  # as the model says
    context: Sequence[MemoryRow]  # what it takes words from, besides its message


def worth_extracting(row: MemoryRow) -> bool:
    """A bare question or task costs no call. A word or two do only after another turn, which they may answer."""
    if row.role != "user":
        return False
    told = [each for sentence in sentences(row.text) for each in _telling_parts(sentence)]
    is_enough = any(len(each.core.split()) >= FEWEST_WORDS or not each.core.isascii() for each in told)
    return is_enough or (bool(told) and (row.position or 0) > 1)


def _telling_parts(sentence: Sentence) -> list[Sentence]:
    if sentence.mood == "question":
        return [each for each in sentences(stated_in(sentence)) if len(each.core.split()) >= FEWEST_WORDS]
    if sentence.mood == "request" and is_command(sentence.core):
        clauses = (each for clause in CLAUSE_END.split(sentence.text) for each in sentences(clause))
        return [each for each in clauses if each.mood == "statement"]
    return [sentence] if stated_in(sentence) else []


def checked_instructions(message: MemoryRow, quotes: Iterable[str]) -> list[Instruction]:
    """A rule is made of the user's whole sentences, so no other text can become one."""
    found = []
    for quote in quotes:
        own = _sentences_with(quote, message.text)
        if own and all(each.mood in ("request", "fragment", "statement") for each in own):
            words = message.text[own[0].start : own[-1].end]
            found.append(Instruction(worded_as_rule(words), words, INSTRUCTED, own[0].start, own[-1].end))
    return list(dict.fromkeys(found))


def checked_facts(
    shown: MessageInContext, offered: Sequence[OfferedFact], instructions: Sequence[Instruction]
) -> list[CheckedFact]:
    text, found = shown.message.text, dict[str, CheckedFact]()
    covered = {word for each in offered for word in gist(each.fact)}
    for entry in offered:
        own = _sentences_with(entry.quote, text)
        if any(rule.start <= each.start < rule.end for rule in instructions for each in own):
            continue
        stated = " ".join(filter(None, map(stated_in, own)))
        source = own_words(stated)
        if MARK in source or not _shared(gist(entry.quote) or gist(source), gist(source)) or _is_no_fact(entry.fact):
            continue
        if _is_borne_out(entry, source, shown, covered):
            fact = entry.fact
        elif source == stated and _points_at(entry, stated, shown) and not _is_no_fact(stated):
            fact = stated  # the model found something here, but its wording cannot be trusted
        else:
            continue
        is_exact = entry.quote in stated and entry.quote in text and len(entry.quote.split()) >= FEWEST_WORDS
        quote = entry.quote if is_exact else text[own[0].start : own[-1].end]
        replaces = [each for each in shown.known if any(stands_in(named, each.text) for named in entry.replaces)]
        borrowed = set(gist(fact)) - _shared(gist(fact), gist(text))
        context = [each for each in (*shown.before, *shown.known) if _shared(borrowed, gist(each.text))]
        for claim in claims_of(fact, shown.message.said):
            dated = _with_date(claim.text, entry.when, source, shown.message.said)
            topic = " ".join(entry.topic.split()[:TOPIC_WORDS])[:60] or claim.topic
            kept = replace(claim, text=dated, quote=quote, topic=topic)
            found.setdefault(claim.text, CheckedFact(kept, claim.text, source, entry.core, replaces, context))
    return list(found.values())


def _sentences_with(quote: str, text: str) -> list[Sentence]:
    """The fewest neighbouring sentences that hold the quotation."""
    parsed = sentences(text)
    for length in (1, 2, 3):
        for first in range(len(parsed) - length + 1):
            if stands_in(quote, text[parsed[first].start : parsed[first + length - 1].end]):
                return parsed[first : first + length]
    words = gist(quote)  # models mend spelling as they quote
    is_near = [
        each for each in parsed if len(words) >= FEWEST_WORDS and len(_shared(words, gist(each.text))) == len(words)
    ]
    return is_near[:1]


def _is_no_fact(text: str) -> bool:
    return not gist(text) or is_directive(text) or any(each.mood == "question" for each in sentences(text))


def _points_at(entry: OfferedFact, stated: str, shown: MessageInContext) -> bool:
    """Whether the model found something in these words, and did not answer them from what it knows."""
    if any(stands_in(named, each.text) for named in entry.replaces for each in shown.known):
        return True
    if any(
        stands_in(name, each.text) and not stands_in(name, stated)
        for name in specifics(entry.fact)
        for each in shown.known
    ):
        return False
    is_quoted_whole = stands_in(stated, entry.quote) and len(gist(stated)) >= FEWEST_WORDS
    return is_quoted_whole or bool(_shared(gist(entry.fact), gist(stated))) or _is_foreign(stated)


def _is_borne_out(entry: OfferedFact, source: str, shown: MessageInContext, covered: Collection[str]) -> bool:
    """A true quotation does not make a true fact. `covered` are the words of all the facts in the reply."""
    words, said = gist(entry.fact), gist(source)
    earlier = " ".join(each.text for each in shown.before)
    heard = gist(f"{own_words(own_text(shown.message.text))} {earlier}")
    if not all(_shared(gist(each), heard) == set(gist(each)) for each in specifics(entry.fact)):
        return False
    own, supported = _shared(words, said), _shared(words, heard)
    retires = is_denial(entry.fact) and bool(entry.replaces)  # "I sold it" may become "I no longer have it"
    if len(supported) < len(words) and not retires and any({*gist(each.text)} <= {*words} for each in shown.known):
        return False  # it may only echo a known fact
    if not own:  # a bare "yes" takes all of its words from the question
        return len(said) <= 1 and len(_shared(words, gist(earlier))) == len(words)
    if 3 * len(supported) < len(words) or (2 * len(supported) <= len(words) and _is_foreign(source)):
        return False  # nothing here can check a translation
    clause = max(CLAUSE_END.split(source), key=lambda each: len(_shared(words, gist(each))))
    if is_denial(clause) != is_denial(entry.fact):
        return retires
    # What it cuts from the front of a clause may say whose it is, or that it is past, denied or hearsay.
    first = next(iter(gist(clause)), "")
    return len(own) < len(words) or bool(_shared([first], covered))


def _shared(words: Iterable[str], others: Collection[str]) -> set[str]:
    """Those of the words that are among the others, in some form. Figures must be equal."""

    def are_alike(word: str, other: str) -> bool:
        needed = max(SHARED_LETTERS, min(len(word), len(other)) - 1)
        return word.isalpha() and len(word) >= needed and word[:needed] == other[:needed]

    return {word for word in words if word in others or any(are_alike(word, other) for other in others)}


def _is_foreign(text: str) -> bool:
    return language_of(text, "en" if text.isascii() else "") != "en"


def _with_date(fact: str, when: str, source: str, said: float) -> str:
    """The model only points at the words, and puts them into English. The date is worked out here."""
    if not (words := when.lower().split()):
        return fact
    is_foreign = _is_foreign(source)
    if not (is_foreign or stands_in(words[-1], source)):  # it may add "last" or "next" to a weekday, but no more
        return fact
    today = date.fromtimestamp(said)
    if len(words) > 1 and words[-1] in WEEKDAYS and words[-2] in ("last", "next"):
        step = 1 if words[-2] == "next" else -1
        days = (step * (WEEKDAYS.index(words[-1]) - today.weekday())) % 7 or 7
        day: str | None = (today + timedelta(step * days)).isoformat()
    elif words[-1] in WEEKDAYS and words[0] == "this":
        day = (today + timedelta(WEEKDAYS.index(words[-1]) - today.weekday())).isoformat()
    else:
        day = _counted_from(today, words, source if is_foreign else "")
    return f"{fact.rstrip('.。')} ({day})." if day else fact


def _counted_from(today: date, words: Sequence[str], foreign: str) -> str | None:
    """A day, a week, a month or a year. Where dateparser can read the user's own words, they outrank the model's."""
    if words == ["now"] or (len(words) > 1 and not {"ago", "in", "last", "next", "this", "after", "before"} & {*words}):
        return None  # a bare "two years" is a length of time
    from dateparser import DateDataParser  # slow to load
    from dateparser.search import search_dates

    settings = {"RELATIVE_BASE": datetime.combine(today, datetime.min.time()), "PARSERS": ["relative-time"]}
    found = DateDataParser(languages=["en"], settings=settings).get_date_data(" ".join(words))
    if not found.date_obj:  # a birthday needs no year, and gets none
        return None
    own = search_dates(foreign, languages=[*LANGUAGES], settings=settings) if foreign else None
    day = (own[0][1] if own and len(own) == 1 and found.period == "day" else found.date_obj).date()
    monday = day - timedelta(day.weekday())
    return {"year": f"{day:%Y}", "month": f"{day:%Y-%m}", "week": f"week of {monday}"}.get(found.period, f"{day}")
