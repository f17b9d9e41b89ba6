"""One interface for every format: bytes in, a `Document` of blocks out.

A reader raises `UnreadableError` with a cause and a remedy. It opens no file and fetches nothing.
"""

import os
import re
from dataclasses import dataclass
from importlib import import_module

from wellread.decoding import is_binary
from wellread.errors import UnreadableError
from wellread.ingest.blocks import Document


def _suffixes(listed: str) -> frozenset[str]:
    return frozenset(f".{suffix}" for suffix in listed.split())


@dataclass(frozen=True)
class Reader:
    name: str  # also its module here, which is imported on first use
    version: int  # raise it when the reader improves: the next ingest reads its files again
    suffixes: frozenset[str]
    bytes_per_character: int = 1  # roughly, to predict the work from a file's size

    def read(self, data: bytes, suffix: str) -> Document:
        document: Document = import_module(f"{__name__}.{self.name}").read(data, suffix)
        return document


_CODE = """py pyi js jsx mjs cjs ts tsx java kt kts scala go rs c h cc cpp cxx hpp hh cs swift m mm rb php pl pm lua
    r jl dart ex exs erl hs ml clj sh bash zsh ps1 bat sql css scss vue svelte zig nim proto tf gradle cmake mk
    yaml yml toml ini cfg conf json jsonl xml"""
READERS = {
    reader.name: reader
    for reader in (
        Reader("markdown", 1, _suffixes("md markdown mdx mdown mkd qmd rmd")),
        Reader("text", 1, _suffixes("txt text log rst adoc org tex csv tsv srt vtt")),
        Reader("code", 1, _suffixes(_CODE)),
        Reader("html", 1, _suffixes("html htm xhtml"), 4),
        Reader("pdf", 1, _suffixes("pdf"), 8),
        Reader("docx", 1, _suffixes("docx docm dotx"), 4),
    )
}
# People expect these to be read, so each is named as a problem. Other binary files are only counted.
_UNSUPPORTED = _suffixes("doc rtf odt ods odp ppt pptx xls xlsx xlsm epub eml mbox msg ipynb pages numbers")
NOT_DOCUMENTS = _suffixes(
    """png jpg jpeg gif webp bmp tif tiff heic ico svg psd mp3 wav flac ogg m4a mp4 mov mkv avi webm zip gz tgz bz2 xz
    zst 7z rar tar jar whl iso dmg exe dll so dylib o a class pyc wasm ttf otf woff woff2 db sqlite sqlite3 npy npz
    parquet onnx safetensors pt"""
)
_BY_SUFFIX = {suffix: reader for reader in READERS.values() for suffix in reader.suffixes}
_HTML_START = re.compile(rb"(?i)(\xef\xbb\xbf)?\s*(<!doctype html|<html[\s>])")


def suffix_of(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def reader_for_name(path: str) -> Reader | None:
    return _BY_SUFFIX.get(suffix_of(path))


def choose_reader(path: str, head: bytes) -> Reader | None:
    """The reader for a file that begins with `head`, or None if it is not a document."""
    if head.startswith(b"%PDF-"):
        return READERS["pdf"]
    if (suffix := suffix_of(path)) in _UNSUPPORTED:
        raise UnreadableError(
            f"{suffix} files are not supported; save it as PDF, DOCX, HTML or text, or list it in .wellreadignore"
        )
    if reader := reader_for_name(path):
        return reader
    if is_binary(head):
        return None
    return READERS["html" if _HTML_START.match(head) else "code" if head.startswith(b"#!") else "text"]
