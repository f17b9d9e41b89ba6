"""Text from pictures, by Tesseract."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING

from wellread.decoding import clean
from wellread.errors import UnreadableError
from wellread.ingest.readers import tesseract
from wellread.ingest.readers.ocr_tables import tables_among
from wellread.ingest.readers.source import OCR, Source
from wellread.ingest.readers.table_heads import Rows, has_amounts, headed, without_header
from wellread.ingest.readers.tesseract import Word
from wellread.settings import ReaderSettings

if TYPE_CHECKING:
    from PIL.Image import Image

_GOOD, _DOUBTFUL, _POOR, _NOISE = 80, 75, 60, 45  # mean confidences, out of 100
_FEW_WORDS = 100
_MOST_AT_ONCE = 5  # each further language slows every page
_NOT_LANGUAGES = {"osd", "equ", "snum"}
# By the script that Tesseract reports: its model for the whole script, then languages, the most read first.
_BY_SCRIPT = {
    "Latin": "Latin eng spa fra deu por ita pol nld tur vie ces swe ron hun dan fin nor",
    "Fraktur": "Fraktur deu_latf frk deu",
    "Cyrillic": "Cyrillic rus ukr bul srp bel kaz",
    "Arabic": "Arabic ara fas urd",
    "Han": "chi_sim chi_tra jpn",
    "Japanese": "Japanese jpn",
    "Katakana": "Japanese jpn",
    "Hiragana": "Japanese jpn",
    "Korean": "Hangul kor",
    "Hangul": "Hangul kor",
    "Devanagari": "Devanagari hin mar nep",
    "Greek": "Greek ell",
    "Hebrew": "Hebrew heb",
    "Thai": "Thai tha",
    "Bengali": "Bengali ben",
    "Tamil": "Tamil tam",
    "Telugu": "Telugu tel",
    "Kannada": "Kannada kan",
    "Malayalam": "Malayalam mal",
}
_UNSPACED = "\u0e00-\u0eff\u3000-\u30ff\u3400-\u9fff\uf900-\ufaff\uff00-\uffef"  # Thai, Lao, Chinese, Japanese
_GAP_IN_UNSPACED = re.compile(f"(?<=[{_UNSPACED}]) (?=[{_UNSPACED}])")
_REAL_WORD = re.compile(rf"[^\W_]{{3}}|\d[.,:/]\d|[{_UNSPACED}\uac00-\ud7a3]")


@dataclass(frozen=True)
class Recognised:
    """`is_doubtful` with no paragraphs means that there seems to be writing, and none of it could be read."""

    paragraphs: list[str | Rows]  # a table's first row is its header, which may be blank
    is_doubtful: bool = False


def languages(settings: ReaderSettings) -> tuple[str, ...]:
    """What OCR would use now. Named languages count only once they are installed."""
    installed = tesseract.models() if settings.ocr else ()
    if named := _named(settings):
        return tuple(name for name in named if name in installed)
    return tuple(name for name in installed if name not in _NOT_LANGUAGES)


def obstacle(source: Source) -> str | None:
    """Why OCR cannot run, and the remedy."""
    source.relies_on(OCR)
    if not source.settings.ocr:
        return "OCR is switched off; set WELLREAD_OCR=true to read it"
    if not tesseract.program():
        return f"OCR needs Tesseract; install it with `{tesseract.install_command()}`, and ingest again"
    usable = languages(source.settings)
    if missing := [name for name in _named(source.settings) if name not in usable]:
        return (
            f"Tesseract lacks {', '.join(missing)}, which WELLREAD_OCR_LANGUAGES names; use its codes, such as eng or"
            f" deu, and install them with `{tesseract.install_command(missing)}`"
        )
    if not usable:
        return f"Tesseract lists no language; install one with `{tesseract.install_command(['eng'])}`"
    return None


def recognise(source: Source, image: "Image", dpi: int) -> Recognised:
    """Ask `obstacle` first. The image is opaque, with 8 bits a channel at most."""
    source.relies_on(OCR)
    try:
        words = _best_reading(source, image.convert("L"), min(max(dpi, 70), 2400))
    except TimeoutError as error:
        source.relies_on("max_read_seconds")
        raise UnreadableError("OCR took too long; raise WELLREAD_MAX_READ_SECONDS to read it") from error
    kept = _legible(words)
    has_writing = bool(kept) or sum(len(word.text) > 3 for word in words) >= 20
    worded = [word for word in words if len(word.text) > 2]  # rules and specks come out shorter
    is_doubtful = has_writing and (not kept or _confidence(worded or words) < _DOUBTFUL)
    return Recognised(list(_with_tables(words, kept)), is_doubtful)


def _with_tables(words: list[Word], paragraphs: list[list[Word]]) -> Iterator[str | Rows]:
    """Each table stands where its first word was read. Its cells count even where they are too short to be legible."""
    tables = tables_among(words) if paragraphs and _confidence(words) >= _POOR else []
    table_of = {word: number for number, table in enumerate(tables) for word in table.words}
    kept, given = {word for paragraph in paragraphs for word in paragraph}, set[int]()
    read = (word for word in words if word in kept or word in table_of)
    for place, group in groupby(read, lambda word: table_of.get(word, word.paragraph)):
        if not isinstance(place, int):
            yield _paragraph(list(group))
        elif place not in given:
            given.add(place)
            rows = [[clean(_GAP_IN_UNSPACED.sub("", cell)) for cell in row] for row in tables[place].rows]
            titles, rows = ([], without_header(rows)) if has_amounts(["", *rows[0]]) else headed(rows)
            yield from titles
            yield rows


def _named(settings: ReaderSettings) -> list[str]:
    return [name for written in settings.ocr_languages for name in re.split(r"[+\s]+", written) if name]


def _best_reading(source: Source, image: "Image", dpi: int) -> list[Word]:
    usable, seconds = languages(source.settings), source.settings.max_read_seconds * 0.9
    takes_all = bool(source.settings.ocr_languages) or len(usable) <= _MOST_AT_ONCE

    def attempt(turn: int, script: str, *, one_block: bool = False) -> list[Word]:
        source.progress()
        chosen = usable if takes_all else _for_script(script, usable)
        ordered = chosen if source.settings.ocr_languages else sorted(chosen, key=_precedence)
        return tesseract.words(_encoded(image, turn), ordered, dpi, seconds, one_block=one_block)

    darkest, lightest = image.getextrema()
    if darkest == lightest:
        return []
    best = attempt(0, "Latin")
    if not best and min(image.size) < 2 * dpi:  # the search for columns overlooks a lone word or line
        best = attempt(0, "Latin", one_block=True)
        return best if _confidence(best) >= _GOOD else []
    if not best or _confidence(best) >= _GOOD:
        return best
    source.progress()
    seen = tesseract.orientation(_encoded(image, 0), dpi, seconds)
    script = seen.script if seen and not takes_all else "Latin"
    tried = {0} if script == "Latin" else set()
    # With little text the orientation is often misjudged, so a reading that stays very poor tries every side.
    others = [] if seen and len(best) > _FEW_WORDS else [0, 180, 90, 270]
    for number, turn in enumerate([seen.turn if seen else 0, *others]):
        if turn not in tried and (number == 0 or _confidence(best) < _POOR):
            tried.add(turn)
            best = max(best, attempt(turn, script), key=_sure_letters)
    return best


def _precedence(language: str) -> int:
    """The first language's reading stands where it seems sure, and English drops other languages' accents."""
    return 1 if language == "eng" else 0 if language in _BY_SCRIPT["Latin"].split() else 2


def _for_script(script: str, usable: Sequence[str]) -> list[str]:
    """A few of many installed languages. A script's own model knows the letters of all its languages."""
    by_name = {os.path.basename(name): name for name in usable}
    known = [name for name in _BY_SCRIPT.get(script, script).split() if name in by_name]
    if known and known[0][0].isupper():
        return [by_name[known[0]]]
    chosen = list(dict.fromkeys([*known, *(["eng"] if "eng" in usable else [])]))
    return (chosen or list(usable))[:_MOST_AT_ONCE]


def _encoded(image: "Image", turn: int) -> bytes:
    buffer = io.BytesIO()
    (image.rotate(turn, expand=True) if turn else image).save(buffer, "PPM")  # uncompressed, so quick at both ends
    return buffer.getvalue()


def _confidence(words: Sequence[Word]) -> float:
    return sum(word.confidence * len(word.text) for word in words) / max(sum(len(word.text) for word in words), 1)


def _sure_letters(words: Sequence[Word]) -> int:
    return sum(len(word.text) for word in words if word.confidence >= _GOOD and _REAL_WORD.search(word.text))


def _legible(words: Sequence[Word]) -> list[list[Word]]:
    """Paragraphs, without what photographs, rules and specks were taken for."""
    if _confidence(words) < _POOR:  # as in a script that is not installed, where only the odd line is real
        lines = [list(each) for _, each in groupby(words, lambda word: (word.paragraph, word.line))]
        words = [word for line in lines if _confidence(line) >= _DOUBTFUL and _sure_letters(line) for word in line]
    paragraphs = [list(each) for _, each in groupby(words, lambda word: word.paragraph)]
    # Among real text, a lone figure is a table's cell and an unsure word is still a word. In a photo, neither is.
    is_text = _sure_letters(words) >= 20
    kept = [
        each
        for each in paragraphs
        if (_confidence(each) >= (_NOISE if is_text else _DOUBTFUL) and any(_REAL_WORD.search(w.text) for w in each))
        or (is_text and _confidence(each) >= _GOOD and any(letter.isalnum() for w in each for letter in w.text))
        or _sure_letters(each) >= 10
    ]
    return kept if is_text or any(map(_sure_letters, kept)) else []


def _paragraph(words: Sequence[Word]) -> str:
    """Lines are joined where the text only wrapped, and stay apart in addresses and lists."""
    lines = [list(each) for _, each in groupby(words, lambda word: word.line)]
    width = max(word.right for word in words) - min(word.left for word in words)
    text, wrapped = "", False
    for line in lines:
        written = " ".join(word.text for word in line)
        if text[-2:-1].isalnum() and text[-1] in "-\u00ad\u2010¬" and written[0].isalnum():
            text = text[:-1] + ("" if text[-2].isalpha() and written[0].islower() else "-") + written
        else:
            text += ("" if not text else " " if wrapped else "\n") + written
        wrapped = max(word.right for word in line) - min(word.left for word in line) > 0.75 * width
    return clean(_GAP_IN_UNSPACED.sub("", text))
