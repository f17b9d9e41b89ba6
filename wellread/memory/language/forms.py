"""The English wordings from which `statements` makes facts."""

import re
from dataclasses import dataclass

from wellread.memory.language.speech import any_of
from wellread.memory.language.wording import gist


@dataclass(frozen=True)
class Form:
    pattern: str  # what stands between "I" and the value
    slot: str
    says: str
    topic: str
    denial: str = ""
    coexists: bool = False
    values: str = ".+"


_JOBS = r"an? (?:\w+[ -]){0,2}" + any_of(
    r"""developer programmer designer manager teacher lawyer nurse doctor student accountant analyst consultant
    architect chef cook baker writer editor researcher professor plumber carpenter farmer pilot surgeon engineer
    librarian artist dentist pharmacist journalist \w*scientist \w*therapist \w{3,}ologist \w{3,}ician"""
)
# People also move to a system, a department or a room.
_NO_PLACE = any_of(
    r"""linux windows mac\w* android i(?:os|phone) ubuntu debian python rust java\w* typescript react aws azure google
    gmail postgres\w* slack teams vim emacs \w{3,}ing sales support hr finance management bed fear hope denial peace
    harmony sin pain \w+_(?:team|department|plan|mode|\d\S*)"""
)
# In a sentence that has capitals, a name has one too.
_NAME = r"(?:the )?(?-i:[^\W_a-z]).*"
_PLACE = rf"(?!{_NO_PLACE}$){_NAME}"
_FORMS = (
    Form("(?:live|am living|am based|reside) in", "home", "live in", "home, city, address", "live in", values=_PLACE),
    Form("(?:have )?(?:moved|relocated)(?: back)?(?: from .+?)? to", "home", "live in", "home, city", values=_PLACE),
    Form("(?:am|come) (?:originally )?from", "origin", "am from", "origin, hometown, country", values=_NAME),
    Form("was born in", "birthplace", "was born in", "place of birth", values=r"\D+"),
    Form("was born (?:on|in)", "birth", "was born:", "birthday, date of birth", values=r".*\d.*"),
    Form(
        "(?:work|am working|(?:have )?started(?: working| a (?:new )?job)?|(?:have )?got a (?:new )?job) (?:at|for)",
        "employer",
        "work at",
        "employer, company, job",
        "work at",
        values=rf"(?!(?:home|night|least|hours|free|noon|six|seven|eight|nine|ten|\d\S*|\w+day)\b){_NAME}",
    ),
    Form("(?:work|am working) as", "job", "work as", "job, profession, for a living", "work as", values="an? .+"),
    Form("am", "job", "work as", "job, profession, for a living", "work as", values=_JOBS),
    Form("am", "age", "am", "age, how old", values=r"\d{1,3} years old"),
    Form("am", "diet", "am", "diet, food", "am", values=r"(?:an? )?(?:vegan|vegetarian|pescatarian)"),
    Form("am", "marriage", "am", "marital status", values="married|single|divorced|widowed|engaged"),
    Form("am married to", "spouse", "am married to", "spouse, wife, husband", "am married to", values=_NAME),
    Form("report to", "my manag:name", "report to", "manager, boss", "report to", values=_NAME),
    Form("drive", "car", "drive", "car", "drive", values="an? (?!lot|bit|hard).+"),
    Form("am allergic to", "allergy", "am allergic to", "allergies, food", "am allergic to", True),
    Form("speak", "speaks", "speak", "languages", "speak", True, r"(?-i:(?:fluent )?[A-Z]\w+)(?:(?:,| and) \w+)*"),
    Form("(?:like|love|enjoy)", "likes", "like", "hobbies, interests", "like", True, r"(?!to |being |having |the ).+"),
    Form("play", "plays", "play", "hobbies, sports, instruments", "play", True, r"(?:the )?\w+(?: and (?:the )?\w+)?"),
    Form("have", "has", "have", "pets, family", "have", True, r"an? \w+(?: \w+)? (?:named|called) .+"),
)
_NOW = r"(?:(?:now|still|currently|also|really|just|recently|finally|actually|already|absolutely) )*"
COMPILED = [
    (form, re.compile(rf"(?i){_NOW}{form.pattern.replace(' ', ' ' + _NOW)} {_NOW}(?P<value>.+)")) for form in _FORMS
]
NOT = re.compile(r"(?i)^(?:no longer|do not|don't) |(?<=^am )(?:no longer|not) ")
DISLIKES = re.compile(r"(?i)^(?:really )?(?:hate|dislike|can't stand|cannot stand)\b")
MY = re.compile(
    r"(?i)(?P<whose>my|our|the) (?:new |current )?(?P<what>[\w' -]{2,50}?)"
    r"(?: (?:is|are)|(?<=name)'s| (?:has |has been |was )?(?:changed|moved) to)"
    r" (?:now |still )?(?P<not>no longer |not )?(?:called |named )?(?P<value>.+)"
)
IS_MY = re.compile(r"(?P<value>[A-Z]\w+(?: [A-Z]\w+)?) is (?:now )?my (?:new )?(?P<what>\w+)")
ATTRIBUTE = re.compile(
    r"(?i)favou?rite .+|preferred .+|.*\b"
    + any_of(
        """name nickname birthday anniversary age address email e-mail phone number id zone timezone title role job
        size type username handle pronouns code team department employer office desk nationality hobby hobbies"""
    )
)
ONE_PERSON = re.compile(
    r"(?i)(?:line |team )?"
    + any_of("manager boss supervisor lead wife husband partner spouse doctor dentist landlord accountant mentor")
)
SEVERAL = re.compile(
    r"(?i)(?:other |second )?"
    + any_of(
        "hobb(?:y|ies) friend sister brother sibling son daughter child kid colleague coworker cousin aunt uncle "
        "neighbou?r pet dog cat client customer goal"
    )
    + r"s?(?:'s name)?"
)
A_STATE = re.compile(
    r"(?i)(?:\w{3,}(?:ing|ed|ful|ive|ous|able|less|ish|some|[^aeiou]ly)|"
    + any_of(
        """an? on in at off out away back up down very so too really quite pretty always never being not here there
        sick ill great good bad nice kind mean late busy new old wrong right fine okay ok tough hard easy strict angry
        happy sad awful terrible gone broken full empty slow fast long short small big tight low high dead cool crazy
        lazy all about to with like just also such kinda super the_(?:best|worst|same)"""
    )
    + r")\b"
)
VAGUE = re.compile(
    r"(?i)\b(?:it|that|this|those|these|them|you|your|yours|their|his|its|him|her|how|what|when|where|here|there|one|something)\b"
)
TAIL = re.compile(
    r"(?i)(?:,? (?:now|too|as well|these days|nowadays|again|a lot|very much|so much|any ?more|at the moment|though"
    r"|by the way|btw|after all|instead|actually|recently))*[\s.!,;?]*$"
)
CLAUSE = re.compile(r"(?:[,;] (?:and |but |so )?| (?:and|but|so) | [-–—] )(?=(?:now |these days )?(?:I\b|i\b|[Mm]y ))")
ASIDE = re.compile(
    r"(?i),? (?:because|which|where|who|so|but|while|though|although|for work|with my)\b.*|, not .*| [-–—(].*"
)
REPORTS = re.compile(r"(?i)\b(?:said|says|told|thinks?|thought|claim\w*|believ\w+|wrote|heard|lied?)\b")
IN_THE_PAST = re.compile(r"(?i)(?:i|we)(?:'ve| have)? (?:\w+ )?(?:moved|relocated|started|got)\b")
TIME = r"(?:\w+days?|\d\d?[:.]\d\d|\d\d? ?[ap]m|noon|\d\d?(?:st|nd|rd|th)?(?: of)?(?: \w+)?|(?-i:[A-Z])\w+ \d\d?\w*)"
ENDS_IN_A_TIME = re.compile(rf"(?i) (?:on|at|by|every) (?P<time>(?=\d|\w+day){TIME})\W*$")
A_NATIONALITY = re.compile(
    any_of(
        r"""(?:Ir|Engl|Brit|Scott|Span|Pol|Dan|Swed|Finn|Turk|Jew)ish \w{4,}ese \w+ican German French Dutch Swiss Greek
        Welsh (?:Ital|Austral|Canad|Ind|Russ|Ukrain|Brazil|Niger)ian Korean Catholic Muslim"""
    )
)
# Without a capital, "my manager is upset" and "my manager is dana" look alike, except for roles of work.
NAMES_ANEW = re.compile(r"\b(?:called|named|new|now)\b|^my (?:manager|boss) is (?!upset|stressed|cross|mad)")
TOPICS = {gist("manager"): "boss, whom I report to"}
LONGEST_VALUE = 7  # words
