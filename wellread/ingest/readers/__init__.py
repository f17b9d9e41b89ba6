"""The registry of readers. `read_any` chooses a file's reader, which turns a `Source` into a `Document` of blocks.

A reader raises `UnreadableError` with a cause and a remedy. It opens no file and fetches nothing.
"""

import io
import logging
import re
import zipfile
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cache, partial
from importlib import import_module

from wellread.decoding import SNIFF_BYTES, clean, is_binary
from wellread.errors import UnreadableError, WellreadError
from wellread.ingest import secrets
from wellread.ingest.blocks import Document
from wellread.ingest.readers.containers import DAMAGED
from wellread.ingest.readers.source import NOT_DOCUMENTS, READER, ReaderRegistry, Source
from wellread.ingest.readers.source import suffix_of as suffix_of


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


def _built_in(name: str, version: int, suffixes: str, bytes_per_character: int = 1, function: str = "") -> Reader:
    """It calls `read` in the module of its name, unless `function` names another. The module loads on first use."""

    def read(source: Source) -> Document:
        module, attribute = (function or f"{name}.read").split(".")
        read_format: Callable[[Source], Document] = getattr(import_module(f"{__name__}.{module}"), attribute)
        return read_format(replace(source, registry=_REGISTRY))

    return Reader(
        name=name, version=version, suffixes=_suffixes(suffixes), read=read, bytes_per_character=bytes_per_character
    )


CHOICE_VERSION = 1  # raise it when `choose_reader` would give some files another reader
_CODE = """py pyi js jsx mjs cjs ts tsx java kt kts scala go rs c h cc cpp cxx hpp hh cs swift m mm rb php pl pm lua
    r jl dart ex exs erl hs ml clj sh bash zsh ps1 bat sql css scss vue svelte zig nim proto tf gradle cmake mk
    yaml yml toml ini cfg conf"""
READERS = {
    reader.name: reader
    for reader in (
        _built_in("markdown", 3, "md markdown mdx mdown mkd qmd rmd"),
        _built_in("text", 4, "txt text log adoc org tex", function="chats.read_text"),
        _built_in("code", 2, _CODE),
        _built_in("rst", 2, "rst rest"),
        _built_in("subtitles", 2, "srt vtt ass ssa sbv", 2),
        _built_in("json", 3, "json jsonl ndjson geojson", function="slack.read_json"),
        _built_in("xml", 2, "xml rss atom", 2, function="structured.read_xml"),
        _built_in("notebook", 2, "ipynb", 8),
        _built_in("html", 3, "html htm xhtml", 4),
        _built_in("epub", 2, "epub"),
        _built_in("pdf", 4, "pdf", 8),
        _built_in("image", 1, "png jpg jpeg tif tiff bmp gif webp jp2 pbm pgm ppm", 200),
        _built_in("docx", 4, "docx docm dotx dotm", 4, function="chats.read_word"),
        _built_in("pptx", 2, "pptx pptm ppsx ppsm potx", 100),
        _built_in("odf", 2, "odt ott odp otp odg fodt fodp", 4),
        _built_in("rtf", 2, "rtf", 8),
        _built_in("doc", 2, "doc dot", 8),
        _built_in("ppt", 2, "ppt pps pot", 100),
        _built_in("sheets", 3, "xlsx xlsm xltx xltm xlsb xls xlt ods ots fods"),
        _built_in("csv", 2, "csv tsv tab psv"),
        _built_in("mail", 2, "eml emlx mbox mbx mht mhtml", 8),
        _built_in("msg", 2, "msg oft", 16),
        _built_in("zip", 1, "zip", 4),
    )
}
_BY_SUFFIX = {suffix: reader for reader in READERS.values() for suffix in reader.suffixes}


def reader_for_name(path: str) -> Reader | None:

    return registered().get(suffix := suffix_of(path)) or _BY_SUFFIX.get(suffix)


# --- Plugins: readers that other packages register.

_ENTRY_POINT_GROUP = "wellread.readers"


@cache
def registered() -> dict[str, Reader]:
    """The plugins' readers, by suffix. A broken one stops the ingest, or its files would silently be misread."""
    from importlib.metadata import entry_points

    by_suffix: dict[str, Reader] = {}
    for entry in sorted(entry_points(group=_ENTRY_POINT_GROUP), key=lambda entry: entry.value):
        try:
            reader = _validated_plugin(entry.load(), by_suffix)
        except Exception as error:
            package = entry.dist.name if entry.dist else entry.module
            raise WellreadError(
                f"The reader {entry.value} cannot be used ({type(error).__name__}: {error}). "
                f"Mend or uninstall the package {package}."
            ) from error
        by_suffix |= dict.fromkeys(reader.suffixes, reader)
    return by_suffix


def _validated_plugin(reader: object, taken: dict[str, Reader]) -> Reader:
    if not isinstance(reader, Reader) or not isinstance(reader.version, int):
        raise TypeError("it must be a wellread.readers.Reader, with a whole number as its version")
    if reader.name in READERS or any(reader.name == other.name for other in taken.values()):
        raise ValueError(f"another reader is named {reader.name}")
    listed = reader.suffixes.split() if isinstance(reader.suffixes, str) else reader.suffixes
    suffixes = frozenset("." + suffix.lower().lstrip(".") for suffix in listed)
    for suffix in sorted(suffixes & taken.keys()):
        raise ValueError(f"the reader {taken[suffix].name} reads {suffix} files too")
    return replace(reader, suffixes=suffixes, read=partial(_read_and_clean, reader))


def _read_and_clean(reader: Reader, source: Source) -> Document:
    """Text that no store accepts must not get past its own file."""
    document = reader.read(source)
    blocks = [
        replace(
            each,
            text=clean(each.text),
            heading=tuple(map(clean, each.heading)),
            sheet=each.sheet and clean(each.sheet),
        )
        for each in document.blocks
    ]
    tags, warnings = list(map(clean, document.tags)), list(map(clean, document.warnings))
    return Document(blocks, document.title and clean(document.title), document.date, tags, warnings)


# --- Choosing a reader. A file's content counts before its name, which is often wrong.

log = logging.getLogger(__name__)
_ZIP, _OLE = (b"PK\x03\x04", b"PK\x05\x06"), b"\xd0\xcf\x11\xe0"
_PDF = re.compile(rb"(?:\xef\xbb\xbf)?\s*%PDF-")
_RTF = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{\\rtf")
_IMAGE = re.compile(rb"(?s)\x89PNG\r\n|\xff\xd8\xff|II\*\0|MM\0\*|GIF8[79]a.{2,7}\0|RIFF....WEBP")
_HTML = re.compile(rb"(?is)(?:\xef\xbb\xbf)?\s*(?:<\?xml[^>]*>\s*|<!--.{0,999}?-->\s*){0,5}(<!doctype html|<html[\s>])")
_MARKUP = re.compile(rb"(?i)<(html|body|table|div|p)[\s>]")
_MAIL = re.compile(rb"From \S+ .*\d{4}\r?\n[\w-]+: |(?i:(?:received|return-path|delivered-to|mime-version): )")
_OF_MAIL = {".eml", ".emlx", ".mbox", ".mbx", ".msg", ".oft"}
_SAVED_AS_XML = {
    "sheets": rb"<(\w+:)?Workbook\s[^>]*office:spreadsheet|<office:document\s[^>]*vnd.oasis.opendocument.spreadsheet",
    "odf": rb"<office:document\s[^>]*vnd.oasis.opendocument.(text|presentation)",
    "docx": rb"<w:wordDocument\s|(?s:progid=.Word.Document.*<pkg:package\s|<pkg:package\s.*word/document.xml)",
}
_OFFICE_PART = re.compile(rb"\[Content_Types\]|_rels/|docProps/|mimetypeapplication/")
_IN_A_ZIP = {"word/": "docx", "ppt/": "pptx", "xl/": "sheets", "META-INF/container.xml": "epub"}
_IN_AN_OLE = {"WordDocument": "doc", "PowerPoint Document": "ppt", "Workbook": "sheets", "Book": "sheets"}
OF_BINARY_FILES = {"pdf", "docx", "pptx", "odf", "epub", "doc", "ppt", "sheets", "msg", "zip", "image", "rtf"}
_MAY_BE_TEXT = {".fodt", ".fodp", ".fods", ".pbm", ".pgm", ".ppm"}
# Programs export HTML as .doc and tab-separated text as .xls, and Office opens them. The rest have other meanings too.
_OFTEN_MISNAMED = {".doc", ".xls", ".rtf", ".dot", ".pot", ".msg"}
# People expect these to be read, so each is named as a problem. Other binary files are only counted.
_UNSUPPORTED = {".pages", ".numbers", ".one", ".pst", ".ost", ".wpd", ".wps", ".mobi", ".azw3", ".djvu", ".xps"}


def may_be_a_document(suffix: str, head: bytes) -> bool:
    """False for a file that need not even be loaded."""
    if reader_for_name(f"a{suffix}") or suffix in _UNSUPPORTED or _PDF.match(head):
        return True
    is_office = head.startswith(_OLE) or (head.startswith(_ZIP) and _OFFICE_PART.search(head) is not None)
    return suffix not in NOT_DOCUMENTS and (is_office or not is_binary(head) or bool(not suffix and _IMAGE.match(head)))


def read_any(source: Source, reader: Reader | None = None) -> Document | None:
    """None if it is not a document."""
    if not (reader := reader or choose_reader(source.suffix, source.data)):
        return None
    source.relies_on(READER + reader.name)
    try:
        return reader.read(source)
    except (UnreadableError, MemoryError, BrokenPipeError):  # the last: the ingest that waited is gone
        raise
    except Exception as error:  # a parser can fail in any way on a damaged file, and the other files must go on
        log.debug("The %s reader failed", reader.name, exc_info=True)
        cause = f"{type(error).__name__}: {error}".encode(errors="replace").decode()[:200]
        raise UnreadableError(f"it cannot be read as {reader.name} ({cause}); open it and save it again") from error


def secrets_in(source: Source, document: Document, name: str) -> str | None:
    """Why what was read is a file of secrets. The parts of an archive or a mail have been judged one by one."""
    is_mail = source.suffix in _OF_MAIL or (_MAIL.match(source.data) and not reader_for_name(f"a{source.suffix}"))
    is_archive = source.suffix == ".zip" and choose_reader(source.suffix, source.data) is READERS["zip"]
    return None if is_mail or is_archive else secrets.reason_by_content(document.blocks, name)


def choose_reader(suffix: str, data: bytes) -> Reader | None:
    head, named = data[:SNIFF_BYTES], reader_for_name(f"a{suffix}")
    if named and named.name not in READERS:
        return named  # a plugin has its extensions to itself
    if not may_be_a_document(suffix, head):
        return None
    if suffix in _UNSUPPORTED and not _PDF.match(head):
        raise UnreadableError(f"{suffix} files are not supported; export it as PDF, or list it in .wellreadignore")
    is_container = data.startswith((*_ZIP, _OLE))
    name = _by_signature(data, named) or (None if is_container else _without_a_signature(head, suffix, named))
    if named and not name:
        raise UnreadableError(f"it is not a {suffix} file, nor any other that is read; export it as PDF or text")
    return READERS[name] if name else None


def _by_signature(data: bytes, named: Reader | None) -> str | None:
    if _PDF.match(data):
        return "pdf"
    if _RTF.match(data):
        return "rtf"
    if data.startswith(_ZIP):
        return _zip_kind(data, named)
    if data.startswith(_OLE):
        return _ole_kind(data, named)
    return "image" if _IMAGE.match(data) else None


def _zip_kind(data: bytes, named: Reader | None) -> str | None:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            names = archive.namelist()
            declared = archive.open("mimetype").read(100) if "mimetype" in names else b""
    except Exception as error:  # zipfile fails in many ways on a damaged directory
        if named:
            raise UnreadableError(DAMAGED) from error
        return None
    if b"opendocument" in declared:
        return "sheets" if b"spreadsheet" in declared else "odf"
    if "[Content_Types].xml" in names or "META-INF/container.xml" in names:
        for start, kind in _IN_A_ZIP.items():
            if any(name.startswith(start) for name in names):
                return kind
    # Many programs keep their own data in a ZIP under an extension of their own.
    if not named:
        return None
    return named.name if named.name in ("docx", "odf", "epub", "sheets", "pptx") else "zip"


def _ole_kind(data: bytes, named: Reader | None) -> str | None:
    import olefile

    try:
        with olefile.OleFileIO(io.BytesIO(data)) as container:
            streams = {path[0] for path in container.listdir()}
    except Exception as error:  # and so does olefile
        if named:
            raise UnreadableError(DAMAGED) from error
        return None
    if "EncryptedPackage" in streams:
        raise UnreadableError("it is password-protected; save a copy without the password")
    if "__properties_version1.0" in streams:
        return "msg"
    kinds = {stream.casefold(): kind for stream, kind in _IN_AN_OLE.items()}
    return next((kinds[each] for each in map(str.casefold, sorted(streams)) if each in kinds), None)


def _saved_as_xml(head: bytes) -> str | None:
    markup = head.replace(b"\0", b"")  # it may be UTF-16
    if not markup.lstrip(b"\xef\xbb\xbf\xff\xfe \r\n\t").startswith(b"<") or _HTML.match(markup):
        return None
    return next((kind for kind, root in _SAVED_AS_XML.items() if re.search(root, markup)), None)


def _without_a_signature(head: bytes, suffix: str, named: Reader | None) -> str | None:
    if named and (suffix == ".xml" or named.name in OF_BINARY_FILES) and (kind := _saved_as_xml(head)):
        return kind
    if named and named.name not in OF_BINARY_FILES:
        return "html" if named.name == "text" and _HTML.match(head) else named.name
    if is_binary(head) or (named and (suffix in _MAY_BE_TEXT or b"%PDF-" in head[:1024])):
        return named.name if named else None
    is_markup = head.lstrip(b"\xef\xbb\xbf \r\n\t")[:1] == b"<" and _MARKUP.search(head) is not None
    if named and suffix not in _OFTEN_MISNAMED:
        kind = "a web page, as after a failed download" if is_markup else "plain text"
        raise UnreadableError(
            f"it is not a {suffix} file but {kind}; fetch it again, or rename it to {'.html' if is_markup else '.txt'}"
            if head.strip()
            else "it is empty; save or download it again"
        )
    if _MAIL.match(head):
        return "mail"
    if _HTML.match(head) or (named and is_markup):
        return "html"
    if named and named.name == "sheets":
        return "csv"
    return "code" if head.startswith(b"#!") else "text"


_REGISTRY = ReaderRegistry(read_any, lambda name: reader_for_name(name) is not None, may_be_a_document, secrets_in)
