"""Takes keys and passwords out of what users write, before it is stored."""

import re

MARK = "[redacted]"
NOTICE = "A key or password in the message was replaced by [redacted], and was not stored or sent."

KEY_SHAPES = re.compile(
    r"""-----BEGIN[A-Z ]*PRIVATE\ KEY[A-Z ]*-----(?s:.*?)(?:-----END[A-Z ]*-----|\Z)
    |(?<![\w-])(?:
        (?:sk|rk|gsk|xai|pplx|whsec)[-_](?=[\w-]*[0-9A-Z])[\w-]{16,}
        |(?:gh[pousr]|github_pat|hf|npm|dop_v1|shpat)_(?=\w*[0-9A-Z])\w{20,}
        |(?:glpat|xox[abeprs]|xapp|pypi)-(?=[\w-]*[0-9A-Z])[\w-]{10,}
        |(?:AKIA|ASIA)[0-9A-Z]{16}\b
        |AIza[\w-]{30,}
        |SG\.[\w-]{16,}\.[\w-]{16,}
        |eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*
    )""",
    re.VERBOSE,
)
_IN_A_URL = re.compile(r"(?<=://)[^\s/:@]{0,100}:(?P<secret>[^\s/]{1,200})(?=@[^\s@]*(?:\s|$))")
_IN_A_HEADER = re.compile(r"(?i)\b(?:bearer|authorization:\s*basic)\s+(?P<secret>(?=[a-z]*[\d._~+/=-])[\w.~+/=-]{12,})")
PASSWORD_NAMES = (
    r"pass(?:word|wd|phrase|code)|pwd|pw|(?-i:PIN|pin)(?:\ code|\ number)?"
    r"|passwort|kennwort|has[łl]o|пароль|contraseña|mot\ de\ passe|senha"
)
_KEY = r"(?:api|access|secret|private|auth|licen[cs]e|client)[ _-]?(?:key|token|secret)|secret|token|key"
_NAMED = re.compile(
    rf"""(?:(?<![^\W_])(?:(?P<password>{PASSWORD_NAMES})|{_KEY})|(?P<unspaced>密码|パスワード))["'`]?
    (?:\ (?:for|to|of|on|at)(?:\ \S{{1,40}}){{1,4}}?(?=\ (?:is|was)\b|\ ?[:=]))?
    (?P<link>\ ?[:=：]>?\s{{0,4}}|\ (?:(?:is|was)(?:\ now|\ still)?|will\ be|to|ist|est|es|é|jest|[-–—]):?\s{{1,4}}
        |是|は|\ )
    (?P<secret>"[^"\n]{{1,200}}"|'[^'\n]{{1,200}}'|`[^`\n]{{1,200}}`|“[^”\n]{{1,200}}”|\S{{1,400}})""",
    re.IGNORECASE | re.VERBOSE,
)
# What is said of a password, rather than being one.
_DESCRIBES = re.compile(
    r"""(?:requir|need|expir|stor|sav|encrypt|hash|chang|reject|accept|shar|lock|leak|compromis|protect|generat|us|print)ed
    |(?:miss|work|expir|fail|be)ing|(?:usual|current|real|probab|on|actual)ly|(?:un)?available|visible
    |[a-z]{1,3}|wrong|incorrect|correct|invalid|valid|weak|strong|long|short|safe|secure
    |secret|private|empty|blank|lost|gone|forgotten|stolen|known|unknown|kept|sent|written|hidden|shown|given|broken
    |optional|mandatory|necessary|sensitive|case-sensitive|same|different|right|fine|good|easy|hard|simple|complex
    |ready|that|this|what|where|when|which|there|here|with|from|only|also|just|still|always|never|very|somewhere
    |under|inside|behind|true|false|none|null|string|about|your|their|reset|change|something|important|temporary""",
    re.VERBOSE,
)
_PLACEHOLDER = re.compile(r"\[redacted.*|\$\{?\w+\}?|<[^>]*>|\{+[^}]*\}+|[*x.]+|[a-z_]+(?:\.\w+)*[(\[]['\"\w)].*[)\]]")


# A word with letters and digits, in a sentence about a password, is taken for one wherever it stands.
_ABOUT_A_PASSWORD = re.compile(
    r"(?i)pass(?:word|wd|phrase|code)s?\b(?! (?:polic|manager|reset|rule|hash|field|length))"
)
_SENTENCE = re.compile(r"(?:[^.?!\n]|[.?!](?!\s|$)){1,2000}")
_MIXED = re.compile(
    r"(?<![^\s=])(?=\S{0,60}\d)(?=\S{0,60}[a-zA-Z]{2})(?![\d.]+[a-z]+\b|sha-?\d|argon|pbkdf)[^\s=/]{6,}(?<![,;:])(?=[,;:]?(?:\s|$))"
)
_ADDRESS_OR_FILE = re.compile(r"\.[a-z]{2,4}$|redacted")


def redacted(text: str) -> str:
    """It knows the common shapes of key, and values that are named as secrets. It cannot know a bare password."""
    text = KEY_SHAPES.sub(MARK, text)
    for pattern in (_IN_A_URL, _IN_A_HEADER):
        text = pattern.sub(lambda found: found[0][: found.start("secret") - found.start()] + MARK, text)
    kept, done, at = [], 0, 0
    while found := _NAMED.search(text, at):
        if length := _secret_length(found):
            kept += [text[done : found.start("secret")], MARK]
            done = found.start("secret") + length
        at = max(done, found.start() + 1)
    return _SENTENCE.sub(lambda sentence: _without_mixed_words(sentence[0]), "".join([*kept, text[done:]]))


def _without_mixed_words(sentence: str) -> str:
    if not _ABOUT_A_PASSWORD.search(sentence):
        return sentence
    return _MIXED.sub(lambda word: word[0] if _ADDRESS_OR_FILE.search(word[0]) else MARK, sentence)


def _secret_length(found: re.Match[str]) -> int:
    written = found["secret"]
    is_quoted = len(written) > 2 and written[0] in "\"'`“" and written[-1] in "\"'`”"
    value = written[1:-1] if is_quoted else written.rstrip(".,;:?)。，")
    is_odd = bool(re.search(r"\d|\w[^\w\s'’-]+\w|[a-z][A-Z]", value))
    if not value or _PLACEHOLDER.fullmatch(value):
        return 0
    if not (found["password"] or found["unspaced"]):  # "key" and "token" are ordinary words too
        is_secret = len(value) >= 12 and " " not in value and bool(re.search(r"\d", value) and re.search(r"\D", value))
    elif found["link"] in (" ", " to "):
        is_secret = len(value) >= 4 and (is_odd or is_quoted)
    elif not (is_quoted or is_odd) and (len(phrase := _phrase_at(found)) > 2 or "phrase" in found[0].lower()):
        is_prose = all(map(_DESCRIBES.fullmatch, phrase[:2])) or any(len(word) < 4 for word in phrase[:3])
        if not is_prose:
            return len(" ".join(phrase))
        is_secret = len(value) >= 4 and not _DESCRIBES.fullmatch(value.lower())
    else:
        is_secret = len(value) >= 4 and (is_quoted or is_odd or not _DESCRIBES.fullmatch(value.lower().rstrip("!")))
    return len(written if is_quoted else value) if is_secret else 0


def _phrase_at(found: re.Match[str]) -> list[str]:
    clause = re.split(r"[.,;?!](?:\s|$)|\n", found.string[found.start("secret") :][:400], maxsplit=1)[0]
    return clause.lower().split(" ")


def describes_a_password(word: str) -> bool:
    return _DESCRIBES.fullmatch(word.lower()) is not None


def holds_a_secret(text: str) -> bool:
    """Stricter than `redacted`, for text in which talk about passwords is no reason to stop."""
    assigned = (found for found in _NAMED.finditer(text) if re.search("[:=：]", found["link"]))
    return any(each.search(text) for each in (KEY_SHAPES, _IN_A_URL, _IN_A_HEADER)) or any(
        map(_secret_length, assigned)
    )
