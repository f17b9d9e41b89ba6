"""Text to index terms. A word has the same terms in every language, because a query of one word shows none."""

from __future__ import annotations

import re
import string
import threading
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, pairwise, product, repeat

import regex
import Stemmer

LONGEST_STEM = 6  # cutting here absorbs the endings that no list holds, in any language
VERSION = f"2-{Stemmer.version()}"  # part of each index's name, so that a change rebuilds it
LONGEST_TERM = 64
MOST_QUERY_TERMS = 512
SHORTEST_PART = 4  # of a compound
COMPOUNDING_SHARE = 0.05  # of a text's words must show that its language writes compounds as one word
LONGEST_ENGLISH = 16  # letters, with few exceptions
MOST_COUNTED = 8  # times that one term of a query counts

_UNSPACED = r"[[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]&&[\p{L}\p{M}\p{Nl}]]"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--{_UNSPACED}]"
_JOINER = r"(?:_+|[-‐]|'|(?<=\d)[.,](?=\d))"
_TOKEN = regex.compile(rf"(?V1){_UNSPACED}+|{_LETTER}+(?:{_JOINER}{_LETTER}+)*(?:(?<=\b[a-zA-Z])(?:\+\+|#)(?!\w))?")
_ASCII_TOKEN = re.compile(  # the same tokens, in a third of the time
    r"[a-zA-Z\d]+(?:(?:_+|[-']|(?<=\d)[.,](?=\d))[a-zA-Z\d]+)*(?:(?<=\b[a-zA-Z])(?:\+\+|#)(?!\w))?", re.ASCII
)
_IS_UNSPACED = regex.compile(rf"(?V1){_UNSPACED}")
_LETTERS = regex.compile(r"\p{L}+")
_HAN = regex.compile(r"\p{Han}")
_PART_BOUNDARY = regex.compile(r"[-‐_']+|(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})")
_JOINERS = regex.compile("[-‐_']+")
_LETTERS_OR_NUMBER = regex.compile(r"\d+(?:[.,]\d+)*|[^\d.,]+")
_THOUSANDS = regex.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?")
_CLITIC = regex.compile(r"(?i)'(?:s|re|ve|ll|d|m)$|(?<=n)'(?=t$)|(?<=\p{Cyrillic})'")
_ACCENTS = regex.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u0652\u0640]")  # not the marks that spell Kana or Hindi
_PLAIN_LETTERS = str.maketrans(
    {"ł": "l", "ø": "o", "đ": "d", "ð": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe", "ґ": "г"}
)
_SPELLED_OUT = str.maketrans(
    {"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa", "Ä": "Ae", "Ö": "Oe", "Ü": "Ue", "Ø": "Oe", "Å": "Aa"}
)
_TYPOGRAPHY = str.maketrans({"’": "'", "ʼ": "'", "\u00ad": None, "\u200d": None, "\u2060": None})
_PHRASE = regex.compile(r'(?<![\p{Latin}\d])["“„«]([^"“”„«»]+)["”“»]|「([^「」]+)」')
_SURFACE_WORD = regex.compile(rf"(?V1){_UNSPACED}|{_LETTER}+(?:(?<=\d)[.,]\d+)*")
_WORD_END = r"(?:(?<=\d)[.,]\d+)*+(?:(?<=\b[a-z])(?:\+\+|#)(?!\w))?+"
_PHRASE_WORD = regex.compile(rf"(?V1){_UNSPACED}|{_LETTER}+{_WORD_END}")
_CLITIC_IN_TEXT = regex.compile(r"(?<=\w)'(?:s|re|ve|ll|d|m)\b|(?<=n)'(?=t\b)|(?<=\p{Cyrillic})'")
_HYPHEN = regex.compile(r"(?<=\w)-(?=\w)")
_PROSE = regex.compile(r"\b[a-z]+ \w+ [a-z]+\b")
_SUFFIXING = ("de", "nl", "sv", "da", "no", "fr", "es", "it", "pt")  # the light stems are made for Slavic languages
_SHORT_ENDINGS = ["".join(pair) for pair in product(["", *string.ascii_lowercase], repeat=2)]
ENGLISH = frozenset(
    """a about also am an and any are as at be been being but by can could did do does doing for from had has have
    having he her him his how i if in into is it its me my of on or our she should so some such than that the their
    them then there these they this those to was we were what when where which while who whom whose why will with
    would you your""".split()  # noqa: SIM905
)
# Only words that mean nothing else in English, since one list serves every language.
OTHER = frozenset(
    """w z na sie nie jest sa czy jak jaki jaka jakie jakich jakiego jakim jakiej ktory ktora ktore ktorym kto gdzie
    kiedy ile dlaczego oraz przez dla od po ze za byl byla bylo
    і и в у на з с та що что це это як как де где коли когда хто кто які якии яка яке чи для до по за від от є
    der und ist das les et une est el los que""".split()  # noqa: SIM905
)
STOP_WORDS = ENGLISH | OTHER
_OF_COMPOUNDING = frozenset(  # the stop words of German, and a few of Dutch and the Nordic languages
    """der die das den dem ein eine einen einem einer und oder ist sind wird werden hat haben nicht mit von vom zu zum
    zur im auf aus bei nach für fuer ich wir sie mein meine wie wann wer wo welche welcher welches wenn dass
    het een voor niet zijn och att inte og ikke til""".split()  # noqa: SIM905
)

_per_thread = threading.local()  # a Stemmer must not be shared


def terms(text: str) -> list[str]:
    """The terms under which a text is indexed."""
    tokens = _tokens(text)
    own = [term for token in tokens for term in _token_terms(token)]
    if not _writes_compounds(tokens):
        return own
    # A part has the term of the word that it may be. A word has one for the parts of a query's compound to find, and
    # since English text lacks those, "hypertension" never finds "tension".
    words = _plain_words(tokens)
    parts = (f"~{part}" for word in words for part in _parts(word))
    wholes = (f"+{light_stem(word)}" for word in words if len(word) >= SHORTEST_PART)
    return [*own, *dict.fromkeys(parts), *dict.fromkeys(wholes)]


@dataclass(frozen=True)
class Query:
    terms: list[str]
    phrases: list[str]  # as `surface` gives them
    required: list[str]  # terms that any text with all of the phrases has
    repeats: list[str]  # for ranking alone: a term for each further time that it occurs, and the parts of compounds


def parse_query(text: str) -> Query:
    tokens = _tokens(text)
    content = [token for place, token in enumerate(tokens) if not _is_stop_word(token, place)]
    if _writes_compounds(tokens) and len(_OF_COMPOUNDING.intersection(map(str.lower, tokens))) > 1:  # not "die casting"
        content = [token for token in content if token.lower() not in _OF_COMPOUNDING]
    content = content or tokens
    quoted = [match[1] or match[2] for match in _PHRASE.finditer(text)]
    quoted = [phrase for phrase in quoted if surface(phrase).strip()]
    counts = Counter(term for token in content for term in _token_terms(token))
    kept = list(counts)[:MOST_QUERY_TERMS]
    repeats = [term for times in range(1, MOST_COUNTED) for term in kept if counts[term] > times]
    is_english = any(map(_is_english_word, tokens))
    compounds = _plain_words([token for token in content if token.istitle() or not is_english])
    return Query(
        terms=kept,
        repeats=[*repeats, *dict.fromkeys(f"+{part}" for word in compounds for part in _parts(word))][
            :MOST_QUERY_TERMS
        ],
        phrases=[surface(phrase) for phrase in quoted],
        required=list(dict.fromkeys(term for phrase in quoted for term in _certain_terms(phrase)))[:MOST_QUERY_TERMS],
    )


def surface(text: str) -> str:
    """The folded words in order, with a space around each: a phrase stands in a text if this is `in` that."""
    return f" {' '.join(_SURFACE_WORD.findall(fold(_normalize(text))))} "


def respelled(query: str, text: str) -> str:
    """The query with the text's spelling of its umlauts, since a model takes "Köhler" and "Koehler" for two names."""
    if query.isascii() and text.isascii():
        return query
    lower = text.lower()
    words = [word for word in _LETTERS.findall(lower) if _spelled_out(word) != word]
    endings = {_spelled_out(word[cut:]): word[cut:] for word in words for cut in range(len(word))}  # for compounds

    def as_in_the_text(found: regex.Match[str]) -> str:
        word, spelled = found[0].lower(), _spelled_out(found[0].lower())
        other = endings.get(spelled) or (spelled if spelled in lower else None)
        if not other or len(word) < SHORTEST_PART or word in lower:
            return found[0]
        return other.capitalize() if found[0][0].isupper() else other

    return _LETTERS.sub(as_in_the_text, query)


class Phrase:
    """A word, or words in a row, in any inflection. Stricter than the index, where "fire" also finds "fir"."""

    def __init__(self, text: str) -> None:
        self.words = _PHRASE_WORD.findall(_plain(text))
        self._spaced = [word for word in self.words if not _IS_UNSPACED.match(word)]
        pattern = ""
        for before, word in pairwise(["", *self.words]):
            if before:
                pattern += r"[^\p{L}\p{M}\p{N}|.!?。！？]*+" if word.isalpha() else r"[^\p{L}\p{M}\p{N}|]*+"
            first = regex.escape(word[0])
            pattern += first if _IS_UNSPACED.match(word) else rf"({first}(?<!{_LETTER}.){_LETTER}*+{_WORD_END})"
        self._pattern = regex.compile(f"(?V1){pattern}")
        unspaced = [
            term for run in regex.findall(rf"(?V1){_UNSPACED}+", _normalize(text)) for term in _certain_terms(run)
        ]
        # The index has a term of each of these for any text with the phrase.
        self.choices = [*map(_terms_of_forms, self._spaced), *([term] for term in unspaced)]

        others = {_HYPHEN.sub("", text), _spelled_out(text)} - {text}  # "email" for "e-mail", "Mueller" for "Müller"
        self._variants = [Phrase(each) for each in sorted(others)]
        for variant in self._variants:
            self.choices = [[*each, *chain(*variant.choices)] for each in self.choices if variant.choices]
        is_initials = text.isupper() and text.isascii() and (len(text) == 2 or text.lower() in ENGLISH)  # IT, US, WHO
        self._initials = regex.compile(rf"\b{regex.escape(text)}\b") if is_initials and text.isalpha() else None

    def count_in(self, text: str, context: str = "") -> int:
        """`context` is more text in the same language."""
        if self._initials:
            return len(self._initials.findall(text))
        plain, context = _plain(text), context or text
        count = self._count(plain, context) or ("-" in plain and self._count(_HYPHEN.sub("", plain), context))
        if not count and (spelled := _spelled_out(text)) != text:
            count = self._count(_plain(spelled), context)
        return count or max((each.count_in(text, context) for each in self._variants), default=0)

    def _count(self, plain: str, context: str) -> int:
        matches = self._pattern.finditer(plain, overlapped=len(self.words) > 1)
        return sum(all(map(_is_form_of, self._spaced, each.groups(), repeat(context))) for each in matches)


def stem(word: str, language: str = "en") -> str:
    """Of a folded word, by Snowball."""
    stemmers = vars(_per_thread)
    if language not in stemmers:
        stemmers[language] = Stemmer.Stemmer(language, 0)
    return str(stemmers[language].stemWord(word))


def _plain(text: str) -> str:
    plain = fold(_normalize(text)).replace("‐", "-")
    return _CLITIC_IN_TEXT.sub("", plain) if "'" in plain else plain


def _terms_of_forms(word: str) -> list[str]:
    """Its own terms, and those of the forms that only another language's stemmer knows: "Mieten" for "Miete"."""
    forms = {word}
    for language in _SUFFIXING if word.isascii() and word.isalpha() else ():
        base = stem(word, language)
        forms |= {form for ending in _SHORT_ENDINGS if stem(form := base + ending, language) == base}
    return sorted({term for form in forms for term in _word_terms(form)})


def _is_form_of(word: str, other: str, context: str) -> bool:
    verdict = _compare(word, other)
    if verdict is not None:
        return verdict
    language = _language_of(context)
    if language in _SUFFIXING:
        return stem(word, language) == stem(other, language)
    return language != "en" and light_stem(word, LONGEST_TERM) == light_stem(other, LONGEST_TERM)


@lru_cache(maxsize=50_000)
def _compare(word: str, other: str) -> bool | None:
    """Whether they are forms of one word. None if that depends on the language."""
    if _word_terms(word)[0] == _word_terms(other)[0]:
        return True
    if not word.isalpha():
        return False
    if light_stem(word, LONGEST_TERM) == light_stem(other, LONGEST_TERM):
        return None if word.isascii() else True
    return None if any(stem(word, each) == stem(other, each) for each in _SUFFIXING) else False


@lru_cache(maxsize=16)
def _language_of(text: str) -> str:
    import chardet  # slow to load, and most words do not need it

    sample = text[:600].encode()
    is_telling = not sample.isascii() or _PROSE.search(text)  # names and figures have no language
    return (chardet.detect(sample)["language"] if is_telling else None) or "en"


def fold(word: str) -> str:
    if word.isascii():
        return word.lower()
    bare = _ACCENTS.sub("", unicodedata.normalize("NFD", word.casefold()))
    return unicodedata.normalize("NFC", bare).translate(_PLAIN_LETTERS)


def _normalize(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)


def _spelled_out(text: str) -> str:
    """As it is typed on a keyboard that lacks those letters."""
    return text if text.isascii() else unicodedata.normalize("NFC", text).translate(_SPELLED_OUT)


def _tokens(text: str) -> list[str]:
    return _ASCII_TOKEN.findall(text) if text.isascii() else _TOKEN.findall(_normalize(text))


def _is_stop_word(token: str, place: int) -> bool:
    is_name = token.isupper() and (len(token) > 1 or (place > 0 and token != "I"))  # IT, WHO, vitamin A
    return fold(token) in STOP_WORDS and not is_name


def _certain_terms(phrase: str) -> list[str]:
    """Terms of the phrase's plain words, which a text has however it joins or capitalises them."""
    found: list[str] = []
    for token in _tokens(phrase):
        if _IS_UNSPACED.match(token):
            found += _HAN.findall(token) or [first + second for first, second in pairwise(token)]
        elif "'" not in token:
            found += [term for part in regex.split("[-‐_]+", token) for term in _word_terms(fold(part))]
    return found


def _token_terms(token: str) -> tuple[str, ...]:
    if token.isascii():
        return _compound_terms(token)
    if not _IS_UNSPACED.match(token):
        # Only a word with an umlaut gets the second spelling, so "poet" never meets "pot".
        spelled = _spelled_out(token.lower() if token.isupper() else token)
        return _compound_terms(token) + (_compound_terms(spelled) if len(spelled) > len(token) else ())
    # No dictionary says where words end: pairs find them, and single ideographs are words too.
    pairs = [first + second for first, second in pairwise(token)]
    return (*pairs, *_HAN.findall(token)) if pairs else (token,)


@lru_cache(maxsize=50_000)
def _compound_terms(token: str) -> tuple[str, ...]:
    """Terms for the parts of a word and for the whole, so that `user_id`, `userId` and `user id` all meet."""
    if token.isascii() and token.isalpha() and (token.islower() or token.istitle()):
        return _word_terms(token.lower())  # most words, and the same result far sooner
    token = _CLITIC.sub("", token)
    words: list[str] = []
    for piece in _JOINERS.split(token):
        humps = [fold(hump) for hump in _PART_BOUNDARY.split(piece)]
        for hump in humps:
            runs = _LETTERS_OR_NUMBER.findall(hump)
            words += [hump] if len(runs) == 1 else [hump, *(run for run in runs if len(run) > 1)]
        if len(humps) > 1:
            words.append("".join(humps))
    if (whole := fold(_JOINERS.sub("", token))) not in words and not whole.replace(".", "").isdigit():
        words.append(whole)
    return tuple(term for word in words for term in _word_terms(word))


def _is_english_word(token: str) -> bool:
    return len(token) > 2 and token.lower() in ENGLISH  # shorter ones are words in many languages


def _writes_compounds(tokens: list[str]) -> bool:
    """Whether the text looks like German or its kin. A single word does not tell."""
    signs = sum(map(_shows_compounding, tokens))
    return len(tokens) > 1 and signs > max(COMPOUNDING_SHARE * len(tokens), sum(map(_is_english_word, tokens)))


@lru_cache(maxsize=50_000)
def _shows_compounding(token: str) -> bool:
    is_long = len(token) > LONGEST_ENGLISH and token.istitle() and token.isalpha()
    return is_long or token.lower() in _OF_COMPOUNDING or "ß" in token or _spelled_out(token) != token


def _plain_words(tokens: list[str]) -> list[str]:
    """Folded, and in both spellings of an umlaut."""
    words = (word for token in tokens for word in _JOINERS.split(token) if word.isalpha())
    folded = (fold(each) for word in words for each in (word, _spelled_out(word)))
    return [word[:LONGEST_TERM] for word in dict.fromkeys(folded) if word.isascii()]


@lru_cache(maxsize=50_000)
def _parts(word: str) -> tuple[str, ...]:
    """The light stems of what it may be made of. No dictionary says where parts end, so each place is tried."""
    cuts = range(SHORTEST_PART, len(word) - SHORTEST_PART + 1)
    stems = {light_stem(part): None for cut in cuts for part in (word[:cut], word[cut:], word[cut:][:LONGEST_STEM])}
    return tuple(each for each in stems if each != light_stem(word) and len(each) >= SHORTEST_PART)


def _word_terms(word: str) -> tuple[str, ...]:
    """An English stem and a light one. The second gains 0.04 in Polish, and changes English by under 0.005."""
    word = word[:LONGEST_TERM]
    if not word:
        return ()
    if any(letter.isdigit() or letter in "+#" for letter in word):
        number = word.replace(",", "" if _THOUSANDS.fullmatch(word) else ".")
        series = ".".join(number.split(".")[:2])  # 3.11 finds 3.11.7, but below an exact 3.11
        return number, f"~{series}"
    return stem(word), f"~{light_stem(word)}"


def light_stem(word: str, longest: int = LONGEST_STEM) -> str:
    rules = _CYRILLIC if "\u0400" <= word[0] <= "\u04ff" else _LATIN
    marked = rules.split.sub(r"\1-\2", word, count=1)
    for pattern, spelling in rules.alternations:
        marked = pattern.sub(spelling, marked)
    return marked.partition("-")[0][:longest]


@dataclass(frozen=True)
class _StemRules:
    split: re.Pattern[str]
    # Sounds that alternate between a word's forms, each brought to one spelling. They see "stem-ending".
    alternations: list[tuple[re.Pattern[str], str]]


def _stem_rules(shortest_stem: int, endings: str, *alternations: tuple[str, str]) -> _StemRules:
    any_ending = "|".join(endings.split())
    split = rf"^(.{{1,{shortest_stem}}}+.*?)({any_ending})?$"  # the stem is lazy, so the longest ending wins
    return _StemRules(re.compile(split), [(re.compile(pattern), spelling) for pattern, spelling in alternations])


_LATIN = _stem_rules(
    3,
    "iami iach iego iemu owie ami ach ego emu ych ich ymi imi owi iem iom iej om em ej ym im ie ia iu ii a e i o u y",
    (r"(?<=...)ow-", "-"),  # domów, dom
    (r"dzien-|^dni-", "dn-"),  # grudzień, grudnia
    (r"cien-", "tn-"),  # kwiecień, kwietnia
    (r"(?<=..)i?e([kcn])-", r"\1-"),  # spółek, spółka
    (r"(?<=s)c-|c-(?=i.)", "t-"),  # opłacie, opłata
    (r"c-", "k-"),  # spółce, spółka
    (r"rz-", "r-"),  # fakturze, faktura
    (r"dz-(?=i.)", "d-"),  # zakładzie, zakład
    (r"dz-", "g-"),  # usłudze, usługa
)
_CYRILLIC = _stem_rules(
    2,
    "ього ьому ами ями ові еві єві ого ому ему его ими іми ыми ать ять ити ати ах ях ам ям ом ем єм ою ею єю ів "
    "еи ои іи ии ыи их іх ых им ім ым ая яя ое ее ые ие ую ія ію іі ия ию ью а я о е є у ю і и ы ь",
    (r"(?<=..)[оеє]в-", "-"),  # Львова, Львів
    (r"(?<=..)[ое]([кц])-|(?<=..)е(н)-|(?<=^д)е(н)-", r"\1\2\3-"),  # будинок, будинку; день, дня
    (r"і(?=[^аеєиіоуюя-]+-)", "о"),  # рік, року
    (r"ц-", "к-"),  # книжці, книжка
    (r"з-", "г-"),  # книзі, книга
)
