"""Telling a file of secrets from a document that speaks of them.

It judges what the readers give, so a file's format and encoding do not matter. A reason never repeats a secret.
"""

import csv
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from wellread.ingest.blocks import DocumentBlock
from wellread.redaction import KEY_SHAPES, PASSWORD_NAMES, describes_a_password

BY_NAME, PRIVATE_KEY = "it has the name of a file of keys or passwords", "it holds a private key"
BACKUP = "it is a backup of Wellread, with the keys in its settings"
PASSWORD_LIST, CREDENTIALS = "it lists passwords or keys", "it holds a password, key or token"
STRAY_KEY = "its text seems to include an access key; if it does, take that out of the file, or remove the file"
SETTINGS_SHARE = 0.7  # of the lines. Prose and programs have fewer that only give a name its value.
_LONGEST_ROW, _SAMPLED_ROWS = 20_000, 200

_FOLDERS = {".ssh", ".gnupg", ".aws", ".azure", ".kube", ".password-store"}
_NAME = re.compile(
    r"""(?ix) \.env(\..*)? | .*\.(env|pem|key|p8|p12|pfx|jks|keystore|kdbx|ppk|gpg|ovpn|tfstate|tfvars|1pux|1pif)
    | id_(rsa|dsa|ecdsa|ed25519)[\w-]*(\.pub)? | [._]netrc | \.(pgpass|htpasswd|git-credentials)
    | (credentials|secrets?)\.(json|ya?ml|toml|ini) | credentials(\.csv)? | client_secret.*\.json | (?-i:token\.json)"""
)
_OF_A_COPY = re.compile(
    r"(?i)^copy of |(?: ?\(\d+\)| -? ?copy(?: \d+)?)(?=\.|$)|(?:\.(?:bak|backup|old|orig|save|\d+))+$"
)
_OF_A_TEMPLATE = re.compile(r"(?i)\.(example|sample|template|dist)$")
_BACKUP = re.compile(rb"(?s)PK\x03\x04.{26}wellread-backup\.json")

_ARMOUR = r"-{4,5} ?BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?-{4,5}"
_OPENS_WITH_A_KEY = re.compile(rf"\W{{0,20}}{_ARMOUR}|(?:[#;].*\n\s*+){{1,20}}{_ARMOUR}\s*\n[^.<]")
# Between the lines may stand what a string, a quoted mail or a comment puts there.
_BETWEEN_LINES = r"""[\s"'>#*+,|]|\\+[rn]|&#\w+;|(?:Proc-Type|DEK-Info|Version|Comment):[^\n\\]{0,200}"""
_KEY_BODY = r"[A-Za-z0-9+/]{60}|(?=[A-Za-z+/]{0,59}\d|MII)[A-Za-z0-9+/=]{16,}+(?!\s*(?:\.\.|…))"
_PRIVATE_KEY = re.compile(rf"{_ARMOUR}(?:{_BETWEEN_LINES}){{0,200}}+(?:{_KEY_BODY})")
_OTHER_PRIVATE_KEY = re.compile(r"PuTTY-User-Key-File-\d: \S+\s+Encryption:|AGE-SECRET-KEY-1[0-9A-Z]{58}")

# A name counts by its end, so `password_length` and `token_url` do not.
_OF_A_PASSWORD = re.compile(rf"(?ix)(?:(?<![^ ])(?:{PASSWORD_NAMES}|pass|psk)|password|passwd|密码|パスワード)s?$")
_OF_A_KEY = re.compile(
    r"(?:(?:api|access|secret|private|auth|account|app|client|signing|encryption|master|preshared) ?key(?: data| base)?"
    r"|secret|token|(?<![^ ])(?:auth|totp))$"
)
_OF_A_POSITION = re.compile(
    r"(?:page|next|continuation|sync|cursor|resume|change|csrf|request|key|idempotency) ?token$"
)
_OF_AN_ACCOUNT = re.compile(r"(?i)user|login|mail|url|uri|site|account|name|title|host|\bid\b")
_COLUMN_NAME = re.compile(r"\**\w[\w -]*(?:\(.*\))?[*:]*")
_HINT = re.compile(rf"(?ix){PASSWORD_NAMES}|pass|psk|key|secret|token|auth|totp|密码|パスワード")
_NAMES_A_LIST = re.compile(
    rf"(?ix)\b(?:{PASSWORD_NAMES}|passwörter|hasła|пароли|credential|login|secret|token|api\ ?key"
    r"|(?:recovery|backup)\ code)s?\b"
)
_PLACEHOLDER = re.compile(
    r"""(?ix) (?<![a-z0-9])(?:your\w*|example|sample|dummy|placeholder|redacted|change[-_\ ]?(?:me|this|it)|replace\w*
        |insert|enter|here|todo|tbd)(?![a-z0-9]) | xxx | \*\*\* | \.\.\. | … | ••
    | ^[<\[({%].*[>\])}%s]$ | \$[{(] | \{\{ | ^\$[a-z_]+$ | ^(?:[/~]|\.\.?/|[a-z]:\\)[\w./\\-]*$(?<![A-Za-z0-9/]{30})
    | ^(?:https?|op|vault|arn|env|file): | ^[!&*][a-z_]+(?:\ |$) | ^ENC\[ | ^[a-z_][\w.]*[(\[].*[(\[)\],]$
    | (?-i:^[a-z_]+(?:\.[A-Za-z_]+)+$ | ^[A-Z]+(?:_[A-Z0-9]+)+$ | ^[a-z]+(?:_[a-z]+)+$)"""
)
_ASSIGNED = re.compile(
    r"""(?x)(?<![\w.?&-])(?P<name>[\w.-]{1,80}+(?:\ [^\W\d_]{1,12}+){0,2}+)["']?[ \t]*+(?:=>|:=|[:=：]|(?<=\w)>)[ \t]*+
    (?=(?P<value>"[^"\n]{0,400}"|'[^'\n]{0,400}'|[^\n]{1,400}))"""
)
# Password managers and .NET's settings put the name in one field and the value in the next.
_PAIRED = re.compile(
    r"""(?ix)\b(?:key|name|designation)["']?\s*+[:=>]\s*+["']?(?P<name>[\w .-]{1,40}?)["']?(?:</\w+>)?[\s,<"']{1,200}+
    value(?:\ \w+="\w+")?["']?\s*+[:=>][ \t]*+(?P<value>"[^"\n]{0,400}"|[^\n]{1,400})"""
)
_NETRC = re.compile(r"\bmachine \S+\s+login \S+\s+(?P<name>password) (?P<value>\S+)")
_PGPASS = re.compile(r"[\w.*-]+:(?:\d{4,5}|\*):[\w*-]+:[\w.@-]+:(?P<value>\S+)")
_DOTTED_NAME = re.compile(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+")  # as in a type annotation
_IN_A_URL = re.compile(r"://[^\s/:@]{0,100}:(?P<value>[^\s/@]{1,200})@\w")
_SETTING = re.compile(
    r"""(?x)(?:-\ |export\ |set\ |\$env:|[{\[,]\s*)*(?:["'][^"']{1,80}["']|[\w./:$@-]{1,120}?(?:\ [^\W\d_]{1,12}){0,2})
    \s*[:=：] | \[.*\]$ | <.*>$ | -\ \S+$ | ["'].*["'],?$ | (?:machine|login|password)\ \S+(?:$|\ login) | \w+://\S+$"""
)
_NO_CONTENT = re.compile(r"#|;|//(?!\S+:)|```\w*$|\W*$")
_FIELD_OF_A_MAIL = re.compile(r"(?:From|To|Subject|Date): ")


def reason_by_path(path: str) -> str | None:
    *folders, name = PurePath(path).parts or ("",)
    is_known = _NAME.fullmatch(_OF_A_COPY.sub("", name)) and not _OF_A_TEMPLATE.search(name)
    return BY_NAME if is_known or not _FOLDERS.isdisjoint(folders) else None


def reason_by_head(head: bytes) -> str | None:
    return BACKUP if _BACKUP.match(head) else None


def reason_by_content(blocks: Sequence[DocumentBlock], name: str = "") -> str | None:
    """Each sheet of a workbook is judged by itself."""
    sheets = defaultdict[str | None, list[str]](list)
    for block in blocks:
        sheets[block.sheet].append(block.full_text)
    reasons = (reason_by_text("\n".join(texts), name) for texts in sheets.values())
    return next(filter(None, reasons), None)


def reason_by_parts(blocks: Sequence[DocumentBlock], depth: int) -> str | None:
    """For an archive or mail that was read whole. Its members differ in their first `depth` headings."""
    parts = defaultdict[tuple[str, ...], list[DocumentBlock]](list)
    for block in blocks:
        if block.kind != "heading" and not _FIELD_OF_A_MAIL.match(block.text):
            parts[block.heading[:depth]].append(block)
    return next(filter(None, map(reason_by_content, parts.values())), None)


def reason_by_text(text: str, name: str = "") -> str | None:
    if _has_a_private_key(text):
        return PRIVATE_KEY
    lines = [line for line in map(str.strip, text.split("\n")) if not _NO_CONTENT.match(line)]
    if _has_a_column_of_secrets(lines) or _is_a_list_of_secrets(lines, name) or _has_lines_of_secrets(lines):
        return PASSWORD_LIST
    sample = lines[:: len(lines) // 2000 + 1]
    is_settings = sum(bool(_SETTING.match(line[:400])) for line in sample) >= SETTINGS_SHARE * len(sample)
    for key in _issued_keys(text):
        before = text[max(key.start() - 20, 0) : key.start()]
        if re.search(r"[?&]\w+=$", before):  # a link to one file, as in a chat's export
            continue
        is_alone = len(lines) <= 1 and len(text.split()) <= 3
        if is_settings or is_alone or re.search(r"""(?:=|:\s*["'])[\s"']*$""", before):
            return CREDENTIALS
    return CREDENTIALS if is_settings and _sets_a_secret(text) else None


def has_a_stray_key(blocks: Sequence[DocumentBlock]) -> bool:
    return any(any(_issued_keys(block.full_text)) for block in blocks)


def _has_a_private_key(text: str) -> bool:
    if "PRIVATE KEY" in text and (_OPENS_WITH_A_KEY.match(text) or _PRIVATE_KEY.search(text)):
        return True
    return ("PuTTY-" in text or "AGE-SECRET" in text) and _OTHER_PRIVATE_KEY.search(text) is not None


def _issued_keys(text: str) -> Iterator[re.Match[str]]:
    """Those with a provider's prefix and a random rest. Manuals show whole web tokens, so these do not count."""
    for found in KEY_SHAPES.finditer(text):
        key = found[0]
        is_shown = key.startswith(("eyJ", "---")) or re.search(r"(?i)example|xxx|12345|abcde", key)
        is_a_digest = text.endswith("sha256=", 0, found.start())
        if (
            not (is_shown or is_a_digest)
            and len(set(key)) >= 12
            and re.search(r"[A-Z0-9]", key[4:])
            and _is_random(key)
        ):
            yield found


def _is_random(key: str) -> bool:
    return any(len(run) >= 16 and not run.isalpha() for run in re.split(r"[-_.]", key)) or key.isupper()


def _words_of(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"\(.*?\)", "", name))
    return " ".join(re.findall(r"[^\W_]+", spaced)).lower()


def _sets_a_secret(text: str) -> bool:
    named = (found for pattern in (_ASSIGNED, _PAIRED, _NETRC) for found in pattern.finditer(text))
    # Each pair is judged once, since an export repeats them. "PASS:" is from a log of tests.
    pairs = {found.group("name", "value") for found in named if _HINT.search(found["name"]) and found[0][:5] != "PASS:"}
    opening = text[:100_000].lower()
    for name, written in pairs:
        if not _is_secret(name, value := _value_of(written)):
            continue
        # A default, such as postgres, is also the name of something else there.
        if _is_strong(value) or opening.count(value.lower()) <= 1:
            return True
    return any(_is_strong(found["value"]) for found in _IN_A_URL.finditer(text))


def _value_of(written: str) -> str:
    if written[0] in "\"'" and len(written) > 1 and written[-1] == written[0]:
        return written[1:-1]
    return re.split(r"\s#|</\w", written, maxsplit=1)[0].rstrip().rstrip(",;")


def _is_secret(name: str, value: str) -> bool:
    words, value = _words_of(name), re.sub(r"^(?:Bearer|Basic) ", "", value)
    if _OF_A_PASSWORD.search(words):
        is_plain = bool(re.fullmatch(r"[a-z]{6,}|[a-z]{4,}(?:[ -][a-z]{4,}){2,}|\d{6,}", value))
        return _is_strong(value) or (is_plain and _is_spelled_out(name) and _is_literal(value))
    if _OF_A_KEY.search(words) and not _OF_A_POSITION.search(words):
        is_long = len(value) >= 20 and " " not in value and not value.islower() and _is_literal(value)
        is_common_name = words in ("token", "auth")
        return len(value) >= (12 if is_common_name else 8) and (_is_strong(value) or (is_long and not is_common_name))
    return False


def _is_literal(value: str) -> bool:
    """Not a placeholder, a reference to where the secret is kept, or a word about passwords."""
    words = _words_of(value)
    is_label = not re.search(r"\d", value) and (_OF_A_PASSWORD.search(words) or _OF_A_KEY.search(words))
    return not (is_label or _PLACEHOLDER.search(value) or describes_a_password(value))


def _is_strong(value: str) -> bool:
    """Whether it mixes letters with digits or symbols, as no word does."""
    is_mixed = re.search(r"[A-Za-z]", value) and re.search(r"\d|[!#$%^&*+?~]\w|\w@\w+$", value)
    is_other = re.search(r"\s|@[\w-]+\.\w|://|^[\d.,:/ -]+[A-Za-z]{0,2}$|^[~^<>=v]+\d+\.\d", value)
    return len(value) >= 6 and bool(is_mixed) and not is_other and _is_literal(value)


def _has_lines_of_secrets(lines: Sequence[str]) -> bool:
    """A note of logins, or a script that sets them. One such line in a longer document does not make it that."""
    values = set()
    for line in (each for each in lines[:_SAMPLED_ROWS] if len(each) < 400):
        if found := _PGPASS.fullmatch(line):
            values |= {found["value"]} if _is_strong(found["value"]) else set()
        elif _SETTING.match(line) and not line.startswith("PASS:"):  # as in a log of tests
            pairs = ((each["name"], _value_of(each["value"])) for each in _ASSIGNED.finditer(line))
            literal = ((name, value) for name, value in pairs if not _DOTTED_NAME.fullmatch(value))
            values |= {value for name, value in literal if _is_strong(value) and _is_secret(name, value)}
    return len(values) >= max(min(len(lines), _SAMPLED_ROWS) / 10, 1 if len(lines) <= 5 else 2)


def _has_a_column_of_secrets(lines: Sequence[str]) -> bool:
    """Any line may be the header, since titles stand above it and a table may be saved as plain text."""
    headers = {line: at for at, line in reversed(list(enumerate(lines))) if len(line) < 1000 and _HINT.search(line)}
    for at in sorted(headers.values())[:2000]:
        for delimiter in (each for each in "|,;\t" if each in lines[at]):
            names = _cells(lines[at], delimiter)
            if max(map(len, names), default=0) > 40 or not any(map(_OF_AN_ACCOUNT.search, names)):
                continue
            if not (columns := [number for number, name in enumerate(names) if _names_a_column(name)]):
                continue
            rows = _rows_below(lines[at + 1 : at + _SAMPLED_ROWS], delimiter, len(names))
            is_the_file = 2 * (len(rows) + 2) >= min(len(lines), _SAMPLED_ROWS)
            for column in columns:
                name, values = names[column], [row[column] for row in rows if row[column]]
                takes_words = is_the_file and 2 * len(set(values)) > len(values) and _is_spelled_out(name)
                secret = sum(_is_secret(name, value) or (takes_words and _is_a_word(value)) for value in values)
                if 2 * secret >= len(values) and secret >= (1 if is_the_file else 3):
                    return True
    return False


def _rows_below(lines: Sequence[str], delimiter: str, width: int) -> list[list[str]]:
    """A note of several lines may part two rows. A longer gap ends the table."""
    rows, gap = list[list[str]](), 0
    for cells in (_cells(line, delimiter) for line in lines):
        gap = 0 if len(cells) == width else gap + 1
        if gap > 6:
            break
        rows += [cells] * (not gap)
    return rows


def _names_a_column(name: str) -> bool:
    words = _words_of(name)
    is_a_name = len(words.split()) <= 3 and _COLUMN_NAME.fullmatch(name)
    return bool(is_a_name and (_OF_A_PASSWORD.search(words) or _OF_A_KEY.search(words)))


def _is_spelled_out(name: str) -> bool:
    """Whether it can only mean a password, so that a plain word or a figure is one too."""
    words = _words_of(name)
    return _OF_A_PASSWORD.search(words) is not None and not re.search(r"\b(?:pass|pins?|pw|psk)$", words)


def _is_a_word(value: str) -> bool:
    return len(value) >= 4 and not re.search(r"\s|^[\d.,:/-]*[.,:/-]\d+$", value) and _is_literal(value)


def _cells(line: str, delimiter: str) -> list[str]:
    line = line[:_LONGEST_ROW].replace("\r", " ")
    if delimiter == "|":
        return [cell.strip() for cell in re.split(r"(?<!\\)\|", line)]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def _is_a_list_of_secrets(lines: Sequence[str], name: str) -> bool:
    """With no header, as in passwords.txt. The file's name or first line says so, and most lines bear it out."""
    title = lines[0] if lines and len(lines[0]) < 40 and not re.search(r"[=|,]", lines[0]) else ""
    if not _NAMES_A_LIST.search(_words_of(f"{os.path.splitext(os.path.basename(name))[0]} {title}")):
        return False
    rows = [words for line in lines[:_SAMPLED_ROWS] if (words := re.findall(r"""[^\s,;|"]+""", line[:_LONGEST_ROW]))]
    listed = sum(len(words) <= 12 and any(len(word) >= 7 and _is_strong(word) for word in words) for words in rows)
    return 2 * listed >= len(rows) > 0
