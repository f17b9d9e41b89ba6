"""OCR: running Tesseract, choosing the best of its readings, and finding the tables among its words."""

import io
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, pairwise
from statistics import median
from typing import TYPE_CHECKING, NamedTuple

from wellread.decoding import clean
from wellread.errors import UnreadableError
from wellread.ingest.readers.source import OCR, Source
from wellread.ingest.readers.table_heads import Rows, has_amounts, headed, without_header
from wellread.settings import ReaderSettings

if TYPE_CHECKING:
    from PIL.Image import Image

# --- Tesseract's command line.

_LISTING_SECONDS = 30
_WORD_LEVEL, _COLUMNS = "5", 12


class OcrWord(NamedTuple):
    paragraph: tuple[str, str]
    line: str
    left: int
    right: int
    confidence: float  # from 0 to 100
    text: str
    top: int = 0
    height: int = 0


class Orientation(NamedTuple):
    turn: int  # the degrees, anticlockwise, that set the page upright
    script: str


def tesseract_program() -> str | None:
    """Windows' installer leaves PATH alone, and a program started from the Dock lacks Homebrew's."""
    if sys.platform == "win32":
        bases = (os.environ.get("PROGRAMFILES", ""), os.path.expandvars(r"%LOCALAPPDATA%\Programs"))
        usual = [os.path.join(base, "Tesseract-OCR") for base in bases if base]
    else:
        usual = ["/opt/homebrew/bin", "/usr/local/bin"] if sys.platform == "darwin" else []
    return shutil.which("tesseract", path=os.pathsep.join([*os.get_exec_path(), *usual]))


def install_command(languages: Sequence[str] = ()) -> str:
    """For Tesseract itself, or else for these languages."""
    if sys.platform == "darwin":
        return "brew install tesseract-lang" if languages else "brew install tesseract"
    if sys.platform == "win32":
        return f"winget install {'--interactive --force ' if languages else ''}UB-Mannheim.TesseractOCR"
    for manager, install, alone, prefix in (
        ("dnf", "dnf install", "tesseract", "tesseract-langpack-"),
        ("pacman", "pacman -S", "tesseract tesseract-data-eng", "tesseract-data-"),
        ("apk", "apk add", "tesseract-ocr tesseract-ocr-data-eng", "tesseract-ocr-data-"),
    ):
        if shutil.which(manager):
            return f"sudo {install} {' '.join(prefix + name for name in languages) or alone}"
    packages = " ".join(f"tesseract-ocr-{name.replace('_', '-')}" for name in languages)
    return f"sudo apt install {packages or 'tesseract-ocr'}"


def installed_models() -> tuple[str, ...]:
    """All that are installed, osd too. A long-running process notices an installation within a second."""
    found = tesseract_program()
    return _models(found, os.environ.get("TESSDATA_PREFIX"), int(time.monotonic())) if found else ()


@lru_cache(maxsize=1)
def _models(found: str, _folder: str | None, _second: int) -> tuple[str, ...]:
    try:
        listed = subprocess.run(
            [found, "--list-langs"], stdin=subprocess.DEVNULL, capture_output=True, timeout=_LISTING_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return ()  # `unavailable_reason` reports a Tesseract that lists nothing
    names = listed.stdout.decode(errors="replace").replace("\\", "/").splitlines()
    return tuple(sorted(name for name in names if re.fullmatch(r"[\w/.-]+", name)))


def tesseract_words(
    picture: bytes, languages: Sequence[str], dpi: int, seconds: float, *, one_block: bool = False
) -> list[OcrWord]:
    options = ["-l", "+".join(languages), "--psm", "6" if one_block else "3", "-c", "tessedit_create_tsv=1"]
    done = _run(picture, options, dpi, seconds)
    if done.returncode:
        cause = " ".join(done.stderr.decode(errors="replace").split())[-200:] or f"status {done.returncode}"
        raise UnreadableError(f"Tesseract failed on it ({cause}); check its installation, or set WELLREAD_OCR=false")
    rows = (line.rstrip("\r").split("\t") for line in done.stdout.decode(errors="replace").split("\n"))
    return [_word(row) for row in rows if len(row) == _COLUMNS and row[0] == _WORD_LEVEL and row[11].strip()]


def _word(row: list[str]) -> OcrWord:
    left, top, width, height = map(int, row[6:10])
    return OcrWord((row[2], row[3]), row[4], left, left + width, float(row[10]), row[11].strip(), top, height)


def tesseract_orientation(picture: bytes, dpi: int, seconds: float) -> Orientation | None:
    """None if there are too few letters to tell, or the model for it is missing."""
    if "osd" not in installed_models():
        return None
    report = _run(picture, ["-l", "osd", "--psm", "0", "-c", "min_characters_to_try=10"], dpi, seconds).stdout
    found = re.search(r"(?s)Orientation in degrees: (\d+).*Script: (\w+)", report.decode(errors="replace"))
    return Orientation(int(found[1]), found[2]) if found else None


def _run(picture: bytes, options: list[str], dpi: int, seconds: float) -> subprocess.CompletedProcess[bytes]:
    command = [tesseract_program() or "tesseract", "stdin", "stdout", "--dpi", str(dpi), *options]
    # Its threads spin against each other when several files are read at once.
    variables = os.environ | {"OMP_THREAD_LIMIT": "1"}
    try:
        return subprocess.run(command, input=picture, capture_output=True, env=variables, timeout=seconds)
    except subprocess.TimeoutExpired as error:
        raise TimeoutError from error
    except OSError as error:
        raise UnreadableError(f"Tesseract does not start ({error}); install it with `{install_command()}`") from error


# --- Text from pictures: the languages, turns and words to use.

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
class OcrResult:
    """`is_doubtful` with no paragraphs means that there seems to be writing, and none of it could be read."""

    paragraphs: list[str | Rows]  # a table's first row is its header, which may be blank
    is_doubtful: bool = False


def languages(settings: ReaderSettings) -> tuple[str, ...]:
    """What OCR would use now. Named languages count only once they are installed."""
    installed = installed_models() if settings.ocr else ()
    if named := _named(settings):
        return tuple(name for name in named if name in installed)
    return tuple(name for name in installed if name not in _NOT_LANGUAGES)


def unavailable_reason(source: Source) -> str | None:
    """Why OCR cannot run, and the remedy."""
    source.relies_on(OCR)
    if not source.settings.ocr:
        return "OCR is switched off; set WELLREAD_OCR=true to read it"
    if not tesseract_program():
        return f"OCR needs Tesseract; install it with `{install_command()}`, and ingest again"
    usable = languages(source.settings)
    if missing := [name for name in _named(source.settings) if name not in usable]:
        return (
            f"Tesseract lacks {', '.join(missing)}, which WELLREAD_OCR_LANGUAGES names; use its codes, such as eng or"
            f" deu, and install them with `{install_command(missing)}`"
        )
    if not usable:
        return f"Tesseract lists no language; install one with `{install_command(['eng'])}`"
    return None


def recognise(source: Source, image: "Image", dpi: int) -> OcrResult:
    """Ask `unavailable_reason` first. The image is opaque, with 8 bits a channel at most."""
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
    return OcrResult(list(_with_tables(words, kept)), is_doubtful)


def _with_tables(words: list[OcrWord], paragraphs: list[list[OcrWord]]) -> Iterator[str | Rows]:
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


def _best_reading(source: Source, image: "Image", dpi: int) -> list[OcrWord]:
    usable, seconds = languages(source.settings), source.settings.max_read_seconds * 0.9
    takes_all = bool(source.settings.ocr_languages) or len(usable) <= _MOST_AT_ONCE

    def attempt(turn: int, script: str, *, one_block: bool = False) -> list[OcrWord]:
        source.progress()
        chosen = usable if takes_all else _for_script(script, usable)
        ordered = chosen if source.settings.ocr_languages else sorted(chosen, key=_precedence)
        return tesseract_words(_encoded(image, turn), ordered, dpi, seconds, one_block=one_block)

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
    seen = tesseract_orientation(_encoded(image, 0), dpi, seconds)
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
    if language == "eng":
        return 1
    return 0 if language in _BY_SCRIPT["Latin"].split() else 2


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


def _confidence(words: Sequence[OcrWord]) -> float:
    return sum(word.confidence * len(word.text) for word in words) / max(sum(len(word.text) for word in words), 1)


def _sure_letters(words: Sequence[OcrWord]) -> int:
    return sum(len(word.text) for word in words if word.confidence >= _GOOD and _REAL_WORD.search(word.text))


def _legible(words: Sequence[OcrWord]) -> list[list[OcrWord]]:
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


def _paragraph(words: Sequence[OcrWord]) -> str:
    """Lines are joined where the text only wrapped, and stay apart in addresses and lists."""
    lines = [list(each) for _, each in groupby(words, lambda word: word.line)]
    width = max(word.right for word in words) - min(word.left for word in words)
    text, wrapped = "", False
    for line in lines:
        written = " ".join(word.text for word in line)
        if text[-2:-1].isalnum() and text[-1] in "-\u00ad\u2010¬" and written[0].isalnum():
            text = text[:-1] + ("" if text[-2].isalpha() and written[0].islower() else "-") + written
        elif text:
            text += (" " if wrapped else "\n") + written
        else:
            text = written
        wrapped = max(word.right for word in line) - min(word.left for word in line) > 0.75 * width
    return clean(_GAP_IN_UNSPACED.sub("", text))


# --- Tables. Tesseract reads one as a paragraph, or column by column, so only the words' places show its rows.

_WIDE_GAP, _SAME_ROW, _WIDEST_DROP = 1.7, 0.7, 4.5  # in heights of a word
_RULE = re.compile(r"[|\[\]_¦]+|[-—–=_|]{3,}")  # as a table's lines are read
_MARKER = re.compile(r"\W|[eo«»]|\(?\w{1,3}[.)]|\d{1,2}(\.\d{1,2})+\.?")
_FIGURE = re.compile(r"\D{0,4}\d[\d\W]*+\D{0,4}")  # with its currency or unit
_FEWEST_ROWS, _MOST_LINES_BETWEEN = 3, 2


class OcrTable(NamedTuple):
    rows: list[list[str]]
    words: set[OcrWord]


class _OcrCell(NamedTuple):
    middle: float  # down the page, as if it lay straight
    left: int
    right: int
    words: list[OcrWord]

    @property
    def text(self) -> str:
        return " ".join(word.text.strip("|") for word in self.words)


_Row = list[_OcrCell]


def tables_among(words: Sequence[OcrWord]) -> list[OcrTable]:
    if not words or not (height := median(word.height for word in words)):
        return []
    paragraphs = [
        [list(line) for _, line in groupby(each, lambda word: word.line)]
        for _, each in groupby(words, lambda word: word.paragraph)
    ]
    slope, cells = _slope([line for lines in paragraphs for line in lines], height), list[_OcrCell]()
    for lines in paragraphs:
        cut = [_cells(line, height, slope) for line in lines]
        if not _is_prose(cut):
            cells += [cell for line in cut for cell in line]
    found = (_table(run, words) for run in _runs(_rows(cells, height), height))
    return [table for table in found if table]


def _middle(word: OcrWord, slope: float = 0) -> float:
    return word.top + word.height / 2 - slope * (word.left + word.right) / 2


def _slope(lines: list[list[OcrWord]], height: float) -> float:
    """No sheet lies quite straight on a scanner."""
    slopes = [
        (_middle(last) - _middle(first)) / (last.left - first.left)
        for line in lines
        for first, last in zip(line, line[(len(line) + 1) // 2 :], strict=False)
        if last.left - first.left > 10 * height
    ]
    return median(slopes) if slopes else 0


def _cells(line: list[OcrWord], height: float, slope: float) -> _Row:
    groups: list[list[OcrWord]] = [[]]
    height = max(height, median(word.height for word in line) * 0.75)  # a title's spaces are wider
    for word in line:
        is_rule, last = _RULE.fullmatch(word.text), groups[-1][-1] if groups[-1] else None
        if is_rule or (last and max(word.left - last.right, last.left - word.right) > _WIDE_GAP * height):
            groups.append([])
        groups[-1] += [] if is_rule else [word]
    groups = [group for group in groups if group]
    if len(groups) == 2 and _MARKER.fullmatch(" ".join(word.text for word in groups[0])):  # an item of a list
        groups = [groups[0] + groups[1]]
    return [
        _OcrCell(median(_middle(w, slope) for w in each), min(w.left for w in each), max(w.right for w in each), each)
        for each in groups
    ]


def _is_prose(lines: list[_Row]) -> bool:
    """Columns of text stand side by side too, but their sentences run on from line to line."""
    texts = [line[0].text if len(line) == 1 else "" for line in lines]
    runs_on = sum(len(above) > 20 and text[:1].isalpha() and not text[0].isupper() for above, text in pairwise(texts))
    return runs_on >= max(2, len(lines) / 3)


def _rows(cells: list[_OcrCell], height: float) -> list[_Row]:
    rows: list[_Row] = []
    for cell in sorted(cells, key=lambda cell: cell.middle):
        if rows and cell.middle - rows[-1][0].middle < _SAME_ROW * height:
            rows[-1].append(cell)
        else:
            rows.append([cell])
    return [sorted(row, key=lambda cell: cell.left) for row in rows]


def _overlap(one: _OcrCell, left: int, right: int) -> int:
    return min(one.right, right) - max(one.left, left)


def _runs(rows: list[_Row], height: float) -> Iterator[list[_Row]]:
    """Rows of several cells that follow closely, with the wrapped lines and the labels between them."""
    run, between = list[_Row](), list[_Row]()
    for above, row in pairwise([*rows[:1], *rows]):
        is_far = row[0].middle - above[0].middle > _WIDEST_DROP * height
        runs_across = run and len(row) == 1 and sum(_overlap(c, row[0].left, row[0].right) > 0 for c in run[-1]) > 1
        if is_far or runs_across or len(between) > _MOST_LINES_BETWEEN or _is_new_header(row, run, between):
            yield run
            run, between = [], []
        if len(row) > 1:
            run, between = [*run, *between, row], []
        elif run:
            between.append(row)
    yield run


def _is_new_header(row: _Row, run: list[_Row], between: list[_Row]) -> bool:
    """As below a letterhead, whose lines have two sides as well."""
    is_wider = len(run) + len(between) > 1 and len(row) > max(2, *map(len, run))
    return is_wider and not any(_FIGURE.fullmatch(cell.text) for cell in row)


def _columns(rows: list[_Row]) -> list[tuple[int, int]]:
    """The fullest rows set them, so that a cell across two does not join them."""
    columns: list[tuple[int, int]] = []
    for cell in (cell for row in sorted(rows, key=len, reverse=True) for cell in row):
        under = [column for column in columns if _overlap(cell, *column) > 0]
        if len(under) < 2:
            left, right = under[0] if under else (cell.left, cell.right)
            columns = [each for each in columns if each not in under] + [(min(left, cell.left), max(right, cell.right))]
    columns.sort()
    # Neighbours that no row fills both of are one: a header set left of its figures.
    filled = [{_nearest(cell, columns) for cell in row} for row in rows]
    for index in range(len(columns) - 1, 0, -1):
        if not any({index - 1, index} <= row for row in filled):
            columns[index - 1 : index + 1] = [(columns[index - 1][0], columns[index][1])]
            filled = [{each - (each >= index) for each in row} for row in filled]
    return columns


def _nearest(cell: _OcrCell, columns: list[tuple[int, int]]) -> int:
    return max(range(len(columns)), key=lambda index: _overlap(cell, *columns[index]))


def _table(run: list[_Row], words: Sequence[OcrWord]) -> OcrTable | None:
    full = [row for row in run if len(row) > 1]
    if len(full) < _FEWEST_ROWS or len(columns := _columns(full)) < 2:
        return None
    rows = [_texts(row, columns) for row in _unwrapped(run, columns)]
    if not _holds_data(rows):
        return None
    taken = {word for row in run for cell in row for word in cell.words}
    lines = {(word.paragraph, word.line) for word in taken}
    return OcrTable(rows, taken | {w for w in words if (w.paragraph, w.line) in lines and _RULE.fullmatch(w.text)})


def _unwrapped(lines: list[_Row], columns: list[tuple[int, int]]) -> list[_Row]:
    """A line that holds only a part of long cells joins the nearest row, which is below it where cells are centred."""

    def is_wrapped(line: _Row) -> bool:
        is_lone = len(line) == 1 and _nearest(line[0], columns) > 0 and not _FIGURE.fullmatch(line[0].text)
        return is_lone or (2 * len(line) <= len(columns) and all(cell.text[:1].islower() for cell in line))

    rows = [list(line) for line in lines if line is lines[0] or not is_wrapped(line)]
    for line in filter(is_wrapped, lines[1:]):
        middle = line[0].middle
        above = next(row for row in reversed(rows) if row[0].middle <= middle)
        below = next((row for row in rows if row[0].middle > middle), None)
        begins = below and line[0].text[:1].isupper() and below[0].middle - middle < 0.7 * (middle - above[0].middle)
        (below if below and begins else above).extend(line)
    return rows


def _texts(row: _Row, columns: list[tuple[int, int]]) -> list[str]:
    texts: list[list[str]] = [[] for _ in columns]
    for cell in sorted(row, key=lambda cell: cell.middle):
        texts[_nearest(cell, columns)].append(cell.text)
    return [" ".join(each) for each in texts]


def _holds_data(rows: list[list[str]]) -> bool:
    """Two addresses side by side do not, nor do columns of short paragraphs."""
    columns = [[text for text in column if text] for column in zip(*rows, strict=True)]
    figures = (sum(bool(_FIGURE.fullmatch(text)) for text in column) for column in columns)
    if any(count >= max(2, len(rows) / 2) for count in figures):
        return True
    is_form = sum(row[0].endswith(":") for row in rows) > len(rows) / 2
    short = sum(len(column) > len(rows) / 2 and median(map(len, column)) <= 20 for column in columns)
    return is_form or (len(columns) > 2 and short > 1)
