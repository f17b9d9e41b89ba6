"""Which styles make a heading."""

import re

from wellread.ingest.readers.office.content import TITLE

# Word saves built-in styles under their English names in every language. Other programs do not.
_HEADING = re.compile(
    r"(?i)(?:heading|überschrift|titre|t[ií]tulo|titolo|kop|rubrik|overskrift|otsikko|nagłówek|nadpis|заголовок"
    r"|标题|標題|見出し|제목) ?([1-9])"
)
_TITLE = re.compile("(?i)title|titel|titre|t[ií]tulo|titolo|tytuł|название|标题|表題")


def level_of_style(name: str, outline_level: int | None, inherited: int | None = None) -> int | None:
    """`outline_level` is the style's own, from 1 to 9, or anything else for body text."""
    if _TITLE.fullmatch(name):
        return TITLE
    if heading := _HEADING.fullmatch(name):
        return int(heading[1])
    if outline_level is not None:
        return outline_level if 1 <= outline_level <= 9 else None
    return None if inherited == TITLE else inherited  # a subtitle is often based on the title


def level_of_paragraph(outline_level: int | None, of_style: int | None) -> int | None:
    return of_style if outline_level is None or of_style == TITLE else level_of_style("", outline_level)
