"""Jupyter notebooks: their prose, their code, and what it printed."""

import re
from dataclasses import replace

from wellread.decoding import clean, decode
from wellread.errors import UnreadableError
from wellread.ingest.blocks import Document, Lines, Outline
from wellread.ingest.readers.html import read_markup
from wellread.ingest.readers.markdown import add_markdown
from wellread.ingest.readers.source import Source
from wellread.ingest.readers.structured import MalformedJson, NamedValue, parse_json, read_json

_OBJECT_ONLY = re.compile(r"\[?<[\w.]+[ :][^\n]*>\]?\s*")  # what stands in for a figure
_TERMINAL_CODE = re.compile(r"\x1b\[[\d;?]*[A-Za-z]|\x08")


def read(source: Source) -> Document:
    text, warnings = decode(source.data)
    try:
        top = next(iter(parse_json(source, text)), None)
    except MalformedJson as error:
        remedy = "mend it, or save it again from Jupyter"
        raise UnreadableError(f"it is damaged or cut short at line {error.line}; {remedy}") from error
    sheets = top and (older.children if (older := top.get("worksheets")) else [top])
    listed = [cells for sheet in sheets or [] if (cells := sheet.get("cells"))]
    if not listed:
        return read_json(source)
    outline = Outline()
    for cell in (cell for cells in listed for cell in cells.children):
        _add_cell(outline, cell)
        source.progress()
    return Document(outline.blocks, outline.title, warnings=warnings)


def _add_cell(outline: Outline, cell: NamedValue) -> None:
    kind = cell.text_of("cell_type")
    if written := cell.get("source") or cell.get("input"):
        text, start = clean(_joined(written)), len(outline.blocks)
        if kind == "markdown":
            add_markdown(outline, text.split("\n"))
        elif kind == "heading":
            outline.heading(int(cell.text_of("level") or 1), text, line=1)
        else:
            outline.add("code" if kind == "code" else "text", text, line=1)
        origins = [each.lines for each in written.children]
        if len(origins) != text.removesuffix("\n").count("\n") + 1:  # not an item for each line, as is usual
            origins = [_span(written)] * (text.count("\n") + 1)
        for number, block in enumerate(outline.blocks[start:], start):
            first = (block.line or 1) - 1
            own = origins[first : first + block.full_text.count("\n") + 1]
            outline.blocks[number] = replace(block, line=None, origins=tuple(own))
    for output in outputs.children if (outputs := cell.get("outputs")) else []:
        _add_output(outline, output)


def _add_output(outline: Outline, output: NamedValue) -> None:
    forms = output.get("data") or output
    plain = forms.get("text/markdown") or forms.get("text/plain") or forms.get("text")
    text = _joined(plain) if plain else ""
    page, is_placeholder = forms.get("text/html"), _OBJECT_ONLY.fullmatch(text) is not None
    if (error := output.get("ename")) and (cause := output.get("evalue")):
        first, last = sorted((error.lines[0], cause.lines[1]))
        outline.add("text", clean(f"{error.text}: {cause.text}"), lines=(first, last))
    elif page and ("<table" in (markup := _joined(page)) or not text or is_placeholder):
        for block in read_markup(markup).blocks:
            outline.add(
                "text" if block.kind == "heading" else block.kind, block.marked or block.text, lines=_span(page)
            )
    elif plain and not is_placeholder:
        # A progress bar redraws its line, and only the last drawing was visible.
        shown = (line.rstrip("\r").rpartition("\r")[2] for line in _TERMINAL_CODE.sub("", text).split("\n"))
        outline.add("text", clean("\n".join(shown)).strip("\n"), lines=_span(plain))


def _joined(value: NamedValue) -> str:
    return value.text + "".join(each.text for each in value.children)


def _span(value: NamedValue) -> Lines:
    return (value.children[0].lines[0], value.children[-1].lines[1]) if value.children else value.lines
