"""Facts from the few forms that cannot be misread, such as "remember that…". All else stays the user's own words."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from wellread.memory.language.speech import LONGEST_PERSONAL, REMEMBER, Sentence, core_of, sentences
from wellread.memory.language.wording import gist, is_denial
from wellread.redaction import MARK
from wellread.retrieval.periods import period_in
from wellread.splitting import Span

_JOINT = re.compile(r",? (?:and|but|so) |; | [-–—] |, (?=(?i:i|my|we|our|the) )")
_NAME = r"(?-i:[^\W\d_a-z][\w.'-]*(?:,? [^\W\d_a-z][\w.'-]*){0,3})"
_I = r"(?i)i (?:now |still |currently )?(?P<not>no longer |don't |do not )?"
# Each with its wording as a fact, its slot, and the words by which it may be asked for. Slots are stored.
_FORMS = (
    (re.compile(rf"{_I}live in (?P<value>{_NAME})"), "live in", "home", "home, city, address"),
    (re.compile(rf"{_I}work at (?P<value>{_NAME})"), "work at", "employer", "employer, company, job"),
)
_MOVED = re.compile(rf"(?i)i(?:'ve| have)? (?:just )?moved (?:from {_NAME} )?to (?P<value>{_NAME})")
_ALLERGIC = re.compile(r"(?i)i(?:'m| am) (?P<not>not |no longer )?allergic to (?P<value>(?!\w+ing\b)\w{3,})")
_IS = re.compile(r"(?i)(?P<whose>my|our|the) (?:new )?(?P<what>[\w' -]{2,50}?) is (?:now )?(?P<value>.+)")
_ONLY_ONE = re.compile(
    rf"(?i)(?:name|manager|boss) is (?:now )?{_NAME}|(?:phone number|e-?mail(?: address)?) is (?:now )?"
    r"(?:\+?[\d ()-]{5,}|\S+@\S+)"
)
_TIME = r"(?:\w+days?|\d\d?[:.]\d\d|\d\d? ?[ap]m|noon|\d\d?(?:st|nd|rd|th)?(?: of)?(?: \w+)?|(?-i:[A-Z])\w+ \d\d?\w*)"
_ENDS_IN_A_TIME = re.compile(rf"(?i) (?:on|at|by|every) (?P<time>(?=\d|\w+day){_TIME})\W*$")
_TAIL = re.compile(r"(?i)(?:,? (?:now|any ?more|after all))?[\s.!]*$")


@dataclass(frozen=True)
class FactClaim:
    """Claims in one slot exclude each other. A slot that names its value, as "likes:tea" does, has one claim's room."""

    text: str
    slot: str
    value: str
    topic: str = ""  # words by which it may be asked for
    denies: bool = False
    quote: str = ""
    since: float | None = None
    expires: float | None = None
    for_team: bool = False
    only_updates: bool = False  # too vague for a new fact, but it may replace one that the user asked to keep


def claims_in(parsed: Sequence[Sentence], said: float) -> list[FactClaim]:
    found: list[FactClaim] = []
    for sentence in parsed:
        if sentence.mood != "statement" or MARK in sentence.text:
            continue
        if remember := REMEMBER.match(sentence.core):
            asked = sentence.core[remember.end() :]
            if len(parsed) <= LONGEST_PERSONAL or re.match(r"(?i)(?:i|my|we|our)\b", asked):
                for_team = bool(remember["team"])
                found += [replace(each, quote=sentence.text, for_team=for_team) for each in claims_of(asked, said)]
            continue
        for claim in _plain(sentence.core, said):
            found.append(claim if claim.quote in sentence.text else replace(claim, quote=sentence.text))
    return found


def clause_spans(sentence: str) -> list[Span]:
    edges = [0, *(edge for joint in _JOINT.finditer(sentence) for edge in joint.span()), len(sentence)]
    return list(zip(edges[::2], edges[1::2], strict=True))


def stands_alone(clause: str) -> bool:
    """It has a subject of its own, and does not lean on the words before it."""
    leans = re.match(r"(?i)(?:it|that|this|they|he|she|there|am|is|are|was|were|ha(?:ve|s|d)|will)\b", clause)
    return not leans and all(each.mood == "statement" for each in sentences(clause.rstrip(".") + "."))


def independent_parts(text: str) -> list[str]:
    parts: list[Span] = []
    for sentence in sentences(text):
        for start, end in clause_spans(sentence.text):
            is_new = not parts or stands_alone(sentence.text[start:end])
            parts.append((sentence.start + start if is_new else parts.pop()[0], sentence.start + end))
    return [text[slice(*part)] for part in parts]


def claims_of(text: str, said: float) -> list[FactClaim]:
    """For a text that is to be kept whatever it says. The forms only find its slot, so none of its words are lost.

    What it says besides a fact that can be superseded becomes a claim of its own, and so outlasts that fact.
    """
    apart = [_kept_whole(part, said) for part in independent_parts(text)]
    # Within a sentence, what stands before a form may make it hearsay.
    opening = [_kept_whole(independent_parts(each.text)[0], said) for each in sentences(text)] if len(apart) > 1 else []
    is_replaceable = any(not each.slot.startswith("said:") for each in opening)
    return apart if is_replaceable else [_kept_whole(text, said)]


def _kept_whole(text: str, said: float) -> FactClaim:
    text = " ".join(text.split()).rstrip("?")
    worded = text[:1].upper() + text[1:] + ("." if text[-1:].isalnum() else "")
    core, expires = core_of(text), None
    if (period := period_in(core, said)) and period.lead == "until" and period.intervals[0][1] > said:
        core, expires = core[: period.start].strip() + core[period.end :], period.intervals[0][1]
    if known := _claim_of(core, said):
        return replace(known, text=worded, quote=text, expires=expires, only_updates=False)
    when = _ENDS_IN_A_TIME.search(core)  # a note with another day or hour replaces the one before
    slot = "said:" + (" ".join(gist(core[: when.start()] + " time" if when else core)) or core)
    return FactClaim(worded, slot, when["time"] if when else "", denies=is_denial(core), quote=text, expires=expires)


def _plain(core: str, said: float) -> Iterator[FactClaim]:
    """It stops at the first clause of another form, which may make the rest hearsay or a thing of the past."""
    for clause in independent_parts(core):
        if not (claim := _claim_of(clause, said)):
            return
        yield replace(claim, quote=clause)


def _claim_of(clause: str, said: float) -> FactClaim | None:
    bare, period = _TAIL.sub("", clause), period_in(clause, said)
    undated = _TAIL.sub("", clause[: period.start].rstrip() + clause[period.end :]).lstrip(", ") if period else bare
    since = None
    if (moved := _MOVED.fullmatch(undated)) and moved["value"].rpartition(", ")[2] in _places():
        bare, since = f"I live in {moved['value']}", period.intervals[0][0] if period else None
    for pattern, verb, slot, topic in _FORMS:
        if found := pattern.fullmatch(bare):
            text = f"I {'do not ' * bool(found['not'])}{verb} {found['value']}."
            return FactClaim(text, slot, found["value"], topic, bool(found["not"]), since=since)
    if found := _ALLERGIC.fullmatch(bare):
        value, denies = found["value"], bool(found["not"])
        text, slot = f"I am {'not ' * denies}allergic to {value}.", f"allergy:{' '.join(gist(value))}"
        return FactClaim(text, slot, value, "allergies, food", denies) if gist(value) else None
    if not (found := _IS.fullmatch(bare)):
        return None
    whose, what, value = found["whose"].lower(), found["what"], found["value"]
    # "The key is under the mat" gives way to "the key is in the shed", but not to "the key is blue".
    if is_certain := whose == "my" and bool(_ONLY_ONE.fullmatch(bare, found.start("what"))):
        kind = "name"
    elif re.fullmatch(rf"(?i)(?:(?:on|at|by|due|every) )*{_TIME}|\W?\d.*", value):
        kind = "figure"
    elif re.match(r"(?i)(?:on|in|at|under|behind|near|next|by|inside)\b", value):
        kind = "place"
    else:
        return None
    text, slot = f"{whose.capitalize()} {what} is {value}.", f"{whose} {' '.join(sorted(gist(what)))}:{kind}"
    return FactClaim(text, slot, value, only_updates=not is_certain)


@cache
def _places() -> frozenset[str]:
    """Countries, and the cities that name time zones. People also move to a program, a firm or a department."""
    from babel import Locale, core

    cities = (zone.rpartition("/")[2].replace("_", " ") for zone in core.get_global("zone_territories"))
    return frozenset({*cities, *Locale("en").territories.values()})
