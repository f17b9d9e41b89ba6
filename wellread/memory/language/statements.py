"""Facts from plain statements, such as "I live in…", "my manager is…" and "remember that…"."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from wellread.memory.language import forms
from wellread.memory.language.speech import LONGEST_PERSONAL, REMEMBER, Sentence, core_of, sentences
from wellread.memory.language.wording import gist, is_denial
from wellread.redaction import MARK
from wellread.retrieval.periods import period_in
from wellread.splitting import Span

_JOINT = re.compile(r",? (?:and|but|so) |; | [-–—] |, (?=(?i:i|my|we|our|the) )")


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
            if len(parsed) > LONGEST_PERSONAL and not re.match(
                r"(?i)(?:i|my|we|our)\b", sentence.core[remember.end() :]
            ):
                continue
            asked = claims_of(sentence.core[remember.end() :], said)
            found += [replace(each, quote=sentence.text, for_team=bool(remember["team"])) for each in asked]
        else:
            found += [replace(each, quote=_verbatim(each.quote, sentence.text)) for each in _plain(sentence.core, said)]
    return found


def clause_spans(sentence: str) -> list[Span]:
    edges = [0, *(edge for joint in _JOINT.finditer(sentence) for edge in joint.span()), len(sentence)]
    return list(zip(edges[::2], edges[1::2], strict=True))


def stands_alone(clause: str) -> bool:
    """It has a subject of its own, and does not lean on the words before it."""
    leans = re.match(r"(?i)(?:it|that|this|they|he|she|there|am|is|are|was|were|ha(?:ve|s|d)|will)\b", clause)
    return not leans and all(each.mood == "statement" for each in sentences(clause.rstrip(".") + "."))


def claims_of(text: str, said: float) -> list[FactClaim]:
    """For a text that is to be kept whatever it says. The rules only find its slot, so none of its words are lost.

    What it says besides a fact that can be superseded becomes a claim of its own, and so outlasts that fact.
    """
    parts: list[Span] = []
    for sentence in sentences(text):
        for start, end in clause_spans(sentence.text):
            is_new = not parts or stands_alone(sentence.text[start:end])
            parts.append((sentence.start + start if is_new else parts.pop()[0], sentence.start + end))
    apart = [claim for part in parts for claim in _kept_whole(text[slice(*part)], said)] if len(parts) > 1 else []
    is_replaceable = any(not each.slot.startswith("said:") for each in apart)
    return apart if is_replaceable and not forms.REPORTS.search(text) else _kept_whole(text, said)


def _kept_whole(text: str, said: float) -> list[FactClaim]:
    text = " ".join(text.split()).rstrip("?")
    worded = text[:1].upper() + text[1:] + ("." if text[-1:].isalnum() else "")
    core, expires = core_of(text), None
    if (period := period_in(core, said)) and period.lead == "until" and period.intervals[0][1] > said:
        core, expires = core[: period.start].strip() + core[period.end :], period.intervals[0][1]
    known = [each for each in _plain(core, said) if not each.only_updates]
    if len(known) > 1 and all(any(word in each.quote for each in known) for word in re.findall(r"\w{4,}", core)):
        return [replace(each, expires=expires) for each in known]
    if len(known) == 1 or (known := list(_of_a_thing(forms.TAIL.sub("", core), is_asked_for=True))):
        return [replace(known[0], text=worded, quote=text, expires=expires)]
    when = forms.ENDS_IN_A_TIME.search(core)  # a note with another day or hour replaces the one before
    slot = "said:" + (" ".join(gist(core[: when.start()] + " time" if when else core)) or core)
    return [FactClaim(worded, slot, when["time"] if when else "", denies=is_denial(core), quote=text, expires=expires)]


def _verbatim(clause: str, sentence: str) -> str:
    return clause if clause in sentence else sentence


def _plain(core: str, said: float) -> Iterator[FactClaim]:
    for clause in forms.CLAUSE.split(core):
        if forms.REPORTS.search(clause):
            return  # what follows may be someone else's words
        bare, since = re.sub(r"(?i)^(?:now|these days),? ", "", clause), None
        period = period_in(bare, said)
        if period and (period.lead == "since" or forms.IN_THE_PAST.search(bare)):
            bare, since = (bare[: period.start].rstrip() + bare[period.end :]).lstrip(", "), period.intervals[0][0]
        bare = forms.TAIL.sub("", forms.ASIDE.sub("", bare))
        for claim in list(_of_oneself(bare)) or _of_a_thing(bare, is_asked_for=False):
            yield replace(claim, quote=clause, since=since)


def _of_oneself(clause: str) -> Iterator[FactClaim]:
    clause = re.sub(r"(?i)^my home is (?:now )?in ", "I live in ", clause)
    opening = re.match(r"(?i)i(?P<short>'m|'ve|m)? |we(?:'ve)? (?=(?:\w+ )?(?:moved|live) )", clause)
    if not opening:
        return
    rest = {"'m": "am ", "m": "am ", "'ve": "have "}.get((opening["short"] or "").lower(), "") + clause[opening.end() :]
    affirmed = forms.DISLIKES.sub("like", forms.NOT.sub("", rest))
    denies, joined = (
        affirmed != rest,
        re.fullmatch(r"(.+?),? and ((?:now )?(?:work|live|am|have|speak|drive|like|love) .+)", rest),
    )
    if joined:
        for part in joined.groups():
            yield from _of_oneself(f"I {part}")
        return
    if job := re.fullmatch(r"(?i)((?:work as|am) an? .+?) (?:at|for) ((?-i:[A-Z]).+)", rest):
        roles = list(_of_oneself(f"I {job[1]}"))
        yield from [*roles, *_of_oneself(f"I work at {job[2]}")] if roles else ()
        return
    if job := re.fullmatch(r"(?i)(work (?:at|for) .+?) (as an? .+)", rest):
        yield from (*_of_oneself(f"I {job[1]}"), *_of_oneself(f"I work {job[2]}"))
        return
    for form, pattern in forms.COMPILED:
        found = pattern.fullmatch(affirmed)
        if (
            found
            and _is_a_value(found["value"])
            and re.fullmatch(f"(?i){form.values}", _as_typed(found["value"], clause))
        ):
            form = replace(form, coexists=True) if "also " in affirmed[: found.start("value")] else form
            if not denies or form.denial:
                yield from (_claim(form, value, denies) for value in _each(found["value"], form.coexists))
            return


def _as_typed(value: str, clause: str) -> str:
    """Someone who writes "i" leaves the capitals off names too."""
    is_a_word_or_two = re.fullmatch(r"(?!(?:an?|the|my) )\w+(?: \w+)?", value)
    return value.capitalize() if clause.islower() and is_a_word_or_two else value


def _each(listed: str, is_list: bool) -> list[str]:
    parts = re.split(r",? and |, ", listed)
    return parts if is_list and all(len(part.split()) <= 2 for part in parts) else [listed]


def _claim(form: forms.Form, value: str, denies: bool) -> FactClaim:
    verb = (
        (re.sub("^am", "am not", form.says) if form.says.startswith("am") else f"do not {form.says}")
        if denies
        else form.says
    )
    slot = f"{form.slot}:{' '.join(sorted(gist(value)))}" if form.coexists else form.slot
    return FactClaim(
        f"I {verb.replace(':', ' in' if value.isdigit() else ' on')} {value}.", slot, value, form.topic, denies
    )


def _of_a_thing(clause: str, *, is_asked_for: bool) -> Iterator[FactClaim]:
    if turned := forms.IS_MY.fullmatch(clause):
        clause = f"my {turned['what']} is {turned['value']}" if not forms.VAGUE.match(clause) else ""
    found = forms.MY.fullmatch(clause)
    if not found:
        return
    whose, what, value = found["whose"].lower(), found["what"], found["value"]
    kind = _kind_of(what, value)
    if not kind and forms.ONE_PERSON.fullmatch(what) and clause.islower() and forms.NAMES_ANEW.search(clause):
        kind = _kind_of(what, value.title()) if not forms.A_STATE.match(value) else None
    if not (is_asked_for or _is_a_value(value)):
        return
    only_updates = not is_asked_for and not (kind and whose == "my")
    # "The key is under the mat" gives way to "the key is in the shed", but not to "the key is blue".
    if not kind and re.fullmatch(rf"(?i)(?:(?:on|at|by|due|every) )*{forms.TIME}|\W?\d.*", value):
        kind = "figure"
    elif not kind:
        kind = "place" if re.match(r"(?i)(?:on|in|at|under|behind|near|next|by|inside)\b", value) else value.lower()
    slot = f"{whose} {' '.join(sorted(gist(re.sub(r'(?i).s name$', '', what))))}:{kind}"
    several = bool(forms.SEVERAL.fullmatch(what))
    for each in _each(value, several and not is_asked_for):
        noun = "hobby" if what.lower() == "hobbies" else what
        text = f"{whose.capitalize()} {noun} is {'not ' if found['not'] else ''}{each}."
        own_slot = f"{slot}:{each.lower()}" if several else slot
        yield FactClaim(
            text, own_slot, each, forms.TOPICS.get(gist(what), ""), denies=bool(found["not"]), only_updates=only_updates
        )


def _kind_of(what: str, value: str) -> str | None:
    """What sort of value this is, if it identifies something. "My manager is on holiday" says nothing of who."""
    is_state = forms.A_STATE.match(value) and not value[0].isupper()
    if forms.ATTRIBUTE.fullmatch(what):
        is_open = re.match(r"(?i)favou?rite|preferred|.*hobb", what) and not re.match(r"(?i)(?:to|so|very)\b", value)
        is_dated = re.match(r"(?i)(?:on|in|at) .*(?:\d|(?-i:[A-Z]))", value)
        needs_a_name = what.lower() in ("job", "team", "office", "desk", "phone", "role", "code") and value.islower()
        shape = (
            "@"
            if "mail" in what.lower()
            else r"\d"
            if re.search(r"(?i)\b(?:number|age|address|birthday)$", what)
            else ""
        )
        is_value = not (is_state or (needs_a_name and not re.search(r"\d", value))) and re.search(shape, value)
        return "name" if is_open or is_dated or is_value else None
    value = re.sub(r"^an? (?=[A-Za-z]?[A-Z])", "", value) if not forms.ONE_PERSON.fullmatch(what) else value  # a Dell
    is_capitalised = all(not word.islower() for word in (value.split()[0], value.split()[-1]))
    is_a_name = re.fullmatch(r"(?:[^\W\d_][\w.'-]* ?){1,4}", value) and not forms.A_NATIONALITY.fullmatch(value)
    return "name" if is_capitalised and is_a_name else None


def _is_a_value(value: str) -> bool:
    return len(value.split()) <= forms.LONGEST_VALUE and not forms.VAGUE.search(value) and bool(gist(value))
