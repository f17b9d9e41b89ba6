"""PDF files written by hand, so that a test sets each text's place and the order in which it is drawn."""

import math
import textwrap

from fpdf import FPDF

from tests.support import read_file
from wellread.ingest.blocks import table_cells

HEIGHT = 792
_SPELT = "".join(map(chr, range(0x5D0, 0x5EB))) + "سلامک" + "港に船が入る"
_CODES = {letter: chr(0xC0 + index) for index, letter in enumerate(_SPELT)}
LAM_ALEF = "\xf0"  # one glyph for two letters
_TO_UNICODE = (
    "1 begincodespacerange <00> <FF> endcodespacerange 1 beginbfrange <20> <7E> <0020> endbfrange "
    f"{len(_CODES) + 1} beginbfchar <F0> <06440627> "
    + " ".join(f"<{ord(code):02X}> <{ord(letter):04X}>" for letter, code in _CODES.items())
    + " endbfchar"
)
_ruler = FPDF(unit="pt")
_ruler.set_font("helvetica", size=10)


def text(x, y, words, size=10, font="plain", angle=0):
    """`y` is from the top. The fonts are plain, bold, foreign (Hebrew, and a few other letters) and unmapped."""
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    codes = "".join(_CODES.get(letter, letter) for letter in words).encode("latin-1").hex()
    return f"BT /{font} {size} Tf {cos:.4f} {sin:.4f} {-sin:.4f} {cos:.4f} {x} {HEIGHT - y} Tm <{codes}> Tj ET"


def width(words):
    return _ruler.get_string_width(words)


def ending_at(x, y, words):
    return text(round(x - width(words), 2), y, words)


def centred(x, y, words):
    return text(round(x - width(words) / 2, 2), y, words)


def lines(x, y, listed, **style):
    return [text(x, y + 12 * index, line, **style) for index, line in enumerate(listed)]


def wrapped(x, y, paragraph, columns=90):
    return lines(x, y, textwrap.wrap(paragraph, columns))


def cells(xs, y, rows, pitch=16, **style):
    return [
        text(x, y + pitch * index, cell, **style)
        for index, row in enumerate(rows)
        for x, cell in zip(xs, row, strict=True)
        if cell
    ]


def rule(x1, y1, x2, y2):
    return f"{x1} {HEIGHT - y1} m {x2} {HEIGHT - y2} l S"


def grid(xs, ys):
    return [*(rule(x, ys[0], x, ys[-1]) for x in xs), *(rule(xs[0], y, xs[-1], y) for y in ys)]


def picture(side, shades="00ff00ff"):
    return f"q {side} 0 0 {side} 0 0 cm BI /W 2 /H 2 /BPC 8 /CS /G /F /AHx ID {shades}> EI Q"


def widget(x, y, entries, wide=120):
    return f"<< /Type /Annot /Subtype /Widget /Rect [{x} {HEIGHT - y - 3} {x + wide} {HEIGHT - y + 11}] {entries} >>"


def drawn(*pages, page_entries="", annotations=(), has_form=True):
    """Each page is a list of drawing commands. The annotations are on the first."""
    font = "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica{} >>".format
    objects = ["", "", _stream(_TO_UNICODE), *annotations]
    marks = " ".join(f"{4 + index} 0 R" for index in range(len(annotations)))
    fonts = (
        f"/plain {font(' /Encoding /WinAnsiEncoding')} /bold {font('-Bold /Encoding /WinAnsiEncoding')} "
        f"/foreign {font(' /Encoding /WinAnsiEncoding /ToUnicode 3 0 R')} "
        "/unmapped << /Type /Font /Subtype /Type0 /Encoding /Identity-H /BaseFont /X /DescendantFonts "
        "[<< /Type /Font /Subtype /CIDFontType2 /BaseFont /X /DW 500 >>] >>"
    )
    kids = []
    for page in pages:
        objects.append(_stream("\n".join(page)))
        objects.append(
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 {HEIGHT}] /Resources << /Font << {fonts} >> >> "
            f"/Contents {len(objects)} 0 R /Annots [{'' if kids else marks}] {page_entries} >>"
        )
        kids.append(f"{len(objects)} 0 R")
    form = f"/AcroForm << /Fields [{marks}] >>" if annotations and has_form else ""
    objects[0] = f"<< /Type /Catalog /Pages 2 0 R {form} >>"
    objects[1] = f"<< /Type /Pages /Count {len(kids)} /Kids [{' '.join(kids)}] >>"
    body, places = "%PDF-1.7\n", ""
    for number, content in enumerate(objects, 1):
        places += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    size = len(objects) + 1
    index = f"xref\n0 {size}\n0000000000 65535 f \n{places}trailer\n<< /Size {size} /Root 1 0 R >>\n"
    return f"{body}{index}startxref\n{len(body)}\n%%EOF\n".encode("latin-1")


def _stream(content):
    return f"<< /Length {len(content)} >>\nstream\n{content}\nendstream"


def read(*pages, **options):
    return read_file("a.pdf", drawn(*pages, **options))


def texts(document):
    return [" ".join(block.text.split()) for block in document.blocks]


def tables(document):
    """Each as its rows, of which the first is the header."""
    split = [block.text.split("\n") for block in document.blocks if block.kind == "table"]
    return [[table_cells(row) for row in (rows[0], *rows[2:])] for rows in split]
