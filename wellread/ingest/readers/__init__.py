"""One interface for every format: a `Source` in, a `Document` of blocks out.

A reader raises `UnreadableError` with a cause and a remedy. It opens no file and fetches nothing.
"""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from importlib import import_module

from wellread.ingest.blocks import Document
from wellread.ingest.readers.source import Source


@dataclass(frozen=True, kw_only=True)
class Reader:
    """Raise `version` when the reader improves: the next ingest then reads its files again."""

    name: str
    version: int
    suffixes: Collection[str]
    read: Callable[[Source], Document] = field(repr=False)
    bytes_per_character: int = 1  # roughly, to predict the work from a file's size


def _suffixes(listed: str) -> frozenset[str]:
    return frozenset(f".{suffix}" for suffix in listed.split())


def _ours(name: str, version: int, suffixes: str, bytes_per_character: int = 1) -> Reader:
    def read(source: Source) -> Document:
        document: Document = import_module(f"{__name__}.{name}").read(source)
        return document

    return Reader(
        name=name, version=version, suffixes=_suffixes(suffixes), read=read, bytes_per_character=bytes_per_character
    )


CHOICE_VERSION = 1  # raise it when choosing.py would give some files another reader
_CODE = """py pyi js jsx mjs cjs ts tsx java kt kts scala go rs c h cc cpp cxx hpp hh cs swift m mm rb php pl pm lua
    r jl dart ex exs erl hs ml clj sh bash zsh ps1 bat sql css scss vue svelte zig nim proto tf gradle cmake mk
    yaml yml toml ini cfg conf"""
READERS = {
    reader.name: reader
    for reader in (
        _ours("markdown", 2, "md markdown mdx mdown mkd qmd rmd"),
        _ours("text", 2, "txt text log adoc org tex"),
        _ours("code", 2, _CODE),
        _ours("rst", 1, "rst rest"),
        _ours("subtitles", 1, "srt vtt ass ssa sbv", 2),
        _ours("json", 1, "json jsonl ndjson geojson"),
        _ours("xml", 1, "xml rss atom", 2),
        _ours("notebook", 1, "ipynb", 8),
        _ours("html", 2, "html htm xhtml", 4),
        _ours("epub", 1, "epub"),
        _ours("pdf", 3, "pdf", 8),
        _ours("image", 1, "png jpg jpeg tif tiff bmp gif webp jp2 pbm pgm ppm", 200),
        _ours("docx", 2, "docx docm dotx dotm", 4),
        _ours("pptx", 1, "pptx pptm ppsx ppsm potx", 100),
        _ours("odf", 1, "odt ott odp otp odg fodt fodp", 4),
        _ours("rtf", 1, "rtf", 8),
        _ours("doc", 1, "doc dot", 8),
        _ours("ppt", 1, "ppt pps pot", 100),
        _ours("sheets", 1, "xlsx xlsm xltx xltm xlsb xls xlt ods ots fods"),
        _ours("csv", 1, "csv tsv tab psv"),
        _ours("mail", 1, "eml emlx mbox mbx mht mhtml", 8),
        _ours("msg", 1, "msg oft", 16),
        _ours("zip", 1, "zip", 4),
    )
}
NOT_DOCUMENTS = _suffixes(
    """ico svg psd mp3 wav flac ogg m4a mp4 mov mkv avi webm gz tgz bz2 xz zst 7z rar tar jar whl iso dmg exe dll so
    dylib o a class pyc wasm ttf otf woff woff2 db sqlite sqlite3 npy npz parquet onnx safetensors pt heic"""
)
_BY_SUFFIX = {suffix: reader for reader in READERS.values() for suffix in reader.suffixes}


def suffix_of(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def reader_for_name(path: str) -> Reader | None:
    from wellread.ingest.readers.plugins import registered

    return registered().get(suffix := suffix_of(path)) or _BY_SUFFIX.get(suffix)
