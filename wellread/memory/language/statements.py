"""Facts from plain statements, such as "I live in…", "my manager is…" and "remember that…"."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from wellread.memory.language.dates import period_in
from wellread.memory.language.speech import LONGEST_PERSONAL, REMEMBER, Sentence, any_of, core_of
from wellread.memory.language.wording import gist, is_denial
from wellread.redaction import MARK


@dataclass(frozen=True)
class Claim:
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


@dataclass(frozen=True)
class _Form:
    pattern: str  # what stands between "I" and the value
    slot: str
    says: str
    topic: str
    denial: str = ""
    coexists: bool = False
    values: str = ".+"


_JOBS = (
    r"an? (?:\w+[ -]){0,2}(?:\w{3,}(?:ist|ian|eer)|"
    + any_of(
        """developer programmer designer manager teacher lawyer nurse doctor student accountant analyst consultant
        architect chef cook baker writer editor researcher professor plumber carpenter farmer pilot surgeon"""
    )
    + r")(?<!vegetarian)(?<!christian)"
)
_PLACE = r"(?!fear|hope|denial|peace|harmony|sin|pain|the (?:moment|past|present|next)|bed|a world|my head)[^/]+"
_NAME = r"(?-i:(?:the )?[^\W_a-z].*|\w+(?: \w+)?)"
_FORMS = (
    _Form("(?:live|am living|am based|reside) in", "home", "live in", "home, city, address", "live in", values=_PLACE),
    _Form("(?:have )?(?:moved|relocated)(?: back)?(?: from .+?)? to", "home", "live in", "home, city", values=_NAME),
    _Form("(?:am|come) (?:originally )?from", "origin", "am from", "origin, hometown, country", values=_NAME),
    _Form("was born in", "birthplace", "was born in", "place of birth", values=r"\D+"),
    _Form("was born (?:on|in)", "birth", "was born:", "birthday, date of birth", values=r".*\d.*"),
    _Form(
        "(?:work|am working|(?:have )?started(?: working| a (?:new )?job)?|(?:have )?got a (?:new )?job) (?:at|for)",
        "employer",
        "work at",
        "employer, company, job",
        "work at",
        values=r"(?!home|night|least|hours|free|\d|a (?:while|living)|the moment|my ).+",
    ),
    _Form("(?:work|am working) as", "job", "work as", "job, profession, for a living", "work as", values="an? .+"),
    _Form("am", "job", "work as", "job, profession, for a living", "work as", values=_JOBS),
    _Form("am", "age", "am", "age, how old", values=r"\d{1,3} years old"),
    _Form("am", "diet", "am", "diet, food", "am", values=r"(?:an? )?(?:vegan|vegetarian|pescatarian)"),
    _Form("am", "marriage", "am", "marital status", values="married|single|divorced|widowed|engaged"),
    _Form("am married to", "spouse", "am married to", "spouse, wife, husband", "am married to", values=_NAME),
    _Form("report to", "my manag:name", "report to", "manager, boss", "report to", values=_NAME),
    _Form("drive", "car", "drive", "car", "drive", values="an? (?!lot|bit|hard).+"),
    _Form("am allergic to", "allergy", "am allergic to", "allergies, food", "am allergic to", True),
    _Form("speak", "speaks", "speak", "languages", "speak", True, r"(?-i:(?:fluent )?[A-Z]\w+)(?:(?:,| and) \w+)*"),
    _Form("(?:like|love|enjoy)", "likes", "like", "hobbies, interests", "like", True, r"(?!to |being |having |the ).+"),
    _Form("play", "plays", "play", "hobbies, sports, instruments", "play", True, r"(?:the )?\w+(?: and (?:the )?\w+)?"),
    _Form("have", "has", "have", "pets, family", "have", True, r"an? \w+(?: \w+)? (?:named|called) .+"),
)
_NOW = r"(?:(?:now|still|currently|also|really|just|recently|finally|actually|already|absolutely) )*"
_COMPILED = [
    (form, re.compile(rf"(?i){_NOW}{form.pattern.replace(' ', ' ' + _NOW)} {_NOW}(?P<value>.+)")) for form in _FORMS
]
_NOT = re.compile(r"(?i)^(?:no longer|do not|don't) |(?<=^am )(?:no longer|not) ")
_DISLIKES = re.compile(r"(?i)^(?:really )?(?:hate|dislike|can't stand|cannot stand)\b")
_MY = re.compile(
    r"(?i)(?P<whose>my|our|the) (?:new |current )?(?P<what>[\w' -]{2,50}?)"
    r"(?: (?:is|are)|(?<=name)'s| (?:has )?changed to)"
    r" (?:now |still )?(?P<not>no longer |not )?(?:called |named )?(?P<value>.+)"
)
_IS_MY = re.compile(r"(?P<value>[A-Z]\w+(?: [A-Z]\w+)?) is (?:now )?my (?:new )?(?P<what>\w+)")
_ATTRIBUTE = re.compile(
    r"(?i)favou?rite .+|preferred .+|.*\b"
    + any_of(
        """name nickname birthday anniversary age address email e-mail phone number id zone timezone title role job size
        type username handle pronouns code team department employer office desk nationality hobby hobbies"""
    )
)
_ONE_PERSON = re.compile(
    r"(?i)(?:line |team )?"
    + any_of("manager boss supervisor lead wife husband partner spouse doctor dentist landlord accountant mentor")
)
_SEVERAL = re.compile(
    r"(?i)(?:other |second )?"
    + any_of(
        "hobb(?:y|ies) friend sister brother sibling son daughter child kid colleague coworker cousin aunt uncle "
        "neighbou?r pet dog cat client customer goal"
    )
    + r"s?(?:'s name)?"
)
_A_STATE = re.compile(
    r"(?i)(?:\w{3,}(?:ing|ed|ful|ive|ous|able|less|ish|some|[^aeiou]ly)|"
    + any_of(
        """an? on in at off out away back up down very so too really quite pretty always never being not here there sick
        ill great good bad nice kind mean late busy new old wrong right fine okay ok tough hard easy strict angry happy
        sad awful terrible gone broken full empty slow fast long short small big tight low high dead cool crazy lazy
        all about to with like just also such kinda super the_(?:best|worst|same)"""
    )
    + r")\b"
)
_VAGUE = re.compile(
    r"(?i)\b(?:it|that|this|those|these|them|you|your|yours|their|his|its|him|her|how|what|when|where|here|there|one|something)\b"
)
_TAIL = re.compile(
    r"(?i)(?:,? (?:now|too|as well|these days|nowadays|again|a lot|very much|so much|any ?more|at the moment|though"
    r"|by the way|btw|instead|actually|recently))*[\s.!,;?]*$"
)
_CLAUSE = re.compile(r"(?:[,;] (?:and |but |so )?| (?:and|but|so) | [-–—] )(?=(?:now |these days )?(?:I\b|i\b|[Mm]y ))")
_ASIDE = re.compile(
    r"(?i),? (?:because|which|where|who|so|but|while|though|although|for work|with my)\b.*|, not .*| [-–—(].*"
)
_REPORTS = re.compile(r"(?i)\b(?:said|says|told|thinks?|thought|claim\w*|believ\w+|wrote|heard|lied?)\b")
_IN_THE_PAST = re.compile(r"(?i)(?:i|we)(?:'ve| have)? (?:\w+ )?(?:moved|relocated|started|got)\b")
_TOPICS = {gist("manager"): "boss, whom I report to"}
LONGEST_VALUE = 7  # words


def claims_in(parsed: Sequence[Sentence], said: float) -> list[Claim]:
    found: list[Claim] = []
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


def claims_of(text: str, said: float) -> list[Claim]:
    """For a text that is to be kept whatever it says. The rules only find its slot, so none of its words are lost."""
    text = " ".join(text.split()).rstrip("?")
    worded = text[:1].upper() + text[1:] + ("." if text[-1:].isalnum() else "")
    core, expires = core_of(text), None
    if (period := period_in(core, said)) and period.lead == "until" and period.intervals[0][1] > said:
        core, expires = core[: period.start].strip() + core[period.end :], period.intervals[0][1]
    known = [each for each in _plain(core, said) if not each.only_updates]
    if len(known) > 1 and all(any(word in each.quote for each in known) for word in re.findall(r"\w{4,}", core)):
        return [replace(each, expires=expires) for each in known]
    if len(known) == 1 or (known := list(_of_a_thing(_TAIL.sub("", core), is_asked_for=True))):
        return [replace(known[0], text=worded, quote=text, expires=expires)]
    slot = "said:" + (" ".join(sorted(gist(core))) or core)
    return [Claim(worded, slot, "", denies=is_denial(core), quote=text, expires=expires)]


def _verbatim(clause: str, sentence: str) -> str:
    return clause if clause in sentence else sentence


def _plain(core: str, said: float) -> Iterator[Claim]:
    for clause in _CLAUSE.split(core):
        if _REPORTS.search(clause):
            return  # what follows may be someone else's words
        bare, since = re.sub(r"(?i)^(?:now|these days),? ", "", clause), None
        period = period_in(bare, said)
        if period and (period.lead == "since" or _IN_THE_PAST.search(bare)):
            bare, since = (bare[: period.start].rstrip() + bare[period.end :]).lstrip(", "), period.intervals[0][0]
        bare = _TAIL.sub("", _ASIDE.sub("", bare))
        for claim in list(_of_oneself(bare)) or _of_a_thing(bare, is_asked_for=False):
            yield replace(claim, quote=clause, since=since)


def _of_oneself(clause: str) -> Iterator[Claim]:
    opening = re.match(r"(?i)i(?P<short>'m|'ve|m)? |we(?:'ve)? (?=(?:\w+ )?(?:moved|live) )", clause)
    if not opening:
        return
    rest = {"'m": "am ", "m": "am ", "'ve": "have "}.get((opening["short"] or "").lower(), "") + clause[opening.end() :]
    affirmed = _DISLIKES.sub("like", _NOT.sub("", rest))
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
    for form, pattern in _COMPILED:
        found = pattern.fullmatch(affirmed)
        if found and _is_a_value(found["value"]) and re.fullmatch(f"(?i){form.values}", found["value"]):
            if not denies or form.denial:
                yield from (_claim(form, value, denies) for value in _each(found["value"], form.coexists))
            return


def _each(listed: str, is_list: bool) -> list[str]:
    parts = re.split(r",? and |, ", listed)
    return parts if is_list and all(len(part.split()) <= 2 for part in parts) else [listed]


def _claim(form: _Form, value: str, denies: bool) -> Claim:
    verb = (
        (re.sub("^am", "am not", form.says) if form.says.startswith("am") else f"do not {form.says}")
        if denies
        else form.says
    )
    slot = f"{form.slot}:{' '.join(sorted(gist(value)))}" if form.coexists else form.slot
    return Claim(
        f"I {verb.replace(':', ' in' if value.isdigit() else ' on')} {value}.", slot, value, form.topic, denies
    )


def _of_a_thing(clause: str, *, is_asked_for: bool) -> Iterator[Claim]:
    if turned := _IS_MY.fullmatch(clause):
        clause = f"my {turned['what']} is {turned['value']}" if not _VAGUE.match(clause) else ""
    found = _MY.fullmatch(clause)
    if not found:
        return
    whose, what, value = found["whose"].lower(), found["what"], found["value"]
    kind = _kind_of(what, value)
    if not (is_asked_for or _is_a_value(value)):
        return
    only_updates = not is_asked_for and not (kind and whose == "my")
    if not kind:  # "the key is under the mat" gives way to "the key is in the shed", but not to "the key is blue"
        kind = "place" if re.match(r"(?i)(?:on|in|at|under|behind|near|next|by|inside)\b", value) else value.lower()
        kind = "figure" if re.search(r"(?i)day\b|\d", value) else kind
    slot = f"{whose} {' '.join(sorted(gist(re.sub(r'(?i).s name$', '', what))))}:{kind}"
    several = bool(_SEVERAL.fullmatch(what))
    for each in _each(value, several and not is_asked_for):
        noun = "hobby" if what.lower() == "hobbies" else what
        text = f"{whose.capitalize()} {noun} is {'not ' if found['not'] else ''}{each}."
        own_slot = f"{slot}:{each.lower()}" if several else slot
        yield Claim(
            text, own_slot, each, _TOPICS.get(gist(what), ""), denies=bool(found["not"]), only_updates=only_updates
        )


def _kind_of(what: str, value: str) -> str | None:
    """What sort of value this is, if it identifies something. "My manager is on holiday" says nothing of who."""
    is_state = _A_STATE.match(value) and not value[0].isupper()
    if _ATTRIBUTE.fullmatch(what):
        is_open = re.match(r"(?i)favou?rite|preferred|.*hobb", what) and not re.match(r"(?i)(?:to|so|very)\b", value)
        is_dated = re.match(r"(?i)(?:on|in|at) .*(?:\d|(?-i:[A-Z]))", value)
        needs_a_name = what.lower() in ("job", "team", "office", "desk", "phone", "role") and value.isalpha()
        return "name" if is_open or is_dated or not (is_state or (needs_a_name and value.islower())) else None
    if re.fullmatch(r"(?:[^\W\d_][\w.'-]* ?){1,4}", value) and not is_state:
        is_capitalised = all(word[0].isupper() for word in (value.split()[0], value.split()[-1]))
        return "name" if is_capitalised or (_ONE_PERSON.fullmatch(what) and len(value.split()) <= 2) else None
    return None


def _is_a_value(value: str) -> bool:
    return len(value.split()) <= LONGEST_VALUE and not _VAGUE.search(value) and bool(gist(value))
