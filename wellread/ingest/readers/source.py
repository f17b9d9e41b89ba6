"""What a reader is given: a file's bytes, the limits that it must keep, and which inner files to skip."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice

from wellread.errors import UnreadableError
from wellread.ingest.blocks import Document
from wellread.settings import ReaderSettings

OCR, READER, PLUGINS = "ocr", "reader:", "plugins"  # what a file can rely on, beside a setting
BESIDE = "beside:"  # and so can another file, by its relative path
NOT_DOCUMENTS = frozenset(
    f".{suffix}"
    for suffix in """ico svg psd mp3 wav flac ogg m4a mp4 mov mkv avi webm gz tgz bz2 xz zst 7z rar tar jar whl iso dmg
    exe dll so dylib o a class pyc wasm ttf otf woff woff2 db sqlite sqlite3 npy npz parquet onnx safetensors pt
    heic""".split()  # noqa: SIM905
)
HIDDEN, GENERATED = "hidden", "generated"
_GENERATED_NAME = re.compile(
    r"""(?ix) node_modules | __pycache__ | __MACOSX | site-packages | thumbs\.db | desktop\.ini | ~\$.* | .*~
    | ehthumbs\.db | \$recycle\.bin | system\ volume\ information | lost\+found | @eaDir | icon\r | \#.*\#
    | .*\.(tmp|crdownload|part|partial|swp|lnk) | .*[:\uf03a]zone\.identifier
    | package-lock\.json | pnpm-lock\.yaml | .*\.(lock|min\.js|min\.css|js\.map|css\.map|egg-info)"""
)


class ReadLimitError(UnreadableError):
    """It ends the whole file, where another failure of an attachment costs only that attachment."""


@dataclass(frozen=True)
class ReaderRegistry:
    """What a reader needs for the files inside its file. The registry imports the readers, so they cannot import it."""

    read: Callable[["Source"], Document | None]
    has_reader: Callable[[str], bool]  # by a file's name
    may_be_a_document: Callable[[str, bytes], bool]  # by its suffix and first bytes
    secrets_in: Callable[["Source", Document, str], str | None]


@dataclass
class ReadUsage:
    """What one file has used so far, with all the files inside it."""

    pages: int = 0
    rows: int = 0
    unpacked: int = 0
    relied_on: dict[str, None] = field(default_factory=dict)  # in order
    secrets: list[tuple[str, str]] = field(default_factory=list)  # the name of each part that holds some, and why
    allows_secrets: bool = False
    on_progress: Callable[[], None] | None = None
    on_preview: Callable[[Document], None] | None = None  # takes the file's beginning, as it will probably be read


@dataclass(frozen=True)
class Source:
    """`suffix` is the extension in lower case, with its dot. Count pages, rows and bytes before reading them."""

    data: bytes = field(repr=False)
    suffix: str = ""
    settings: ReaderSettings = field(default_factory=ReaderSettings)
    depth: int = 0  # how many archives and messages it lies in
    tally: ReadUsage = field(default_factory=ReadUsage)
    registry: ReaderRegistry | None = field(default=None, repr=False)
    # Another file of the same export, by its path from this one's folder. None if it is not there.
    beside: Callable[[str], bytes | None] = field(default=lambda path: None, repr=False)

    @property
    def readers(self) -> ReaderRegistry:
        assert self.registry, "a built-in reader is called through its `Reader`, which sets the registry"
        return self.registry

    def progress(self) -> None:
        """A page or a part is done, so the time limit starts again."""
        if self.tally.on_progress:
            self.tally.on_progress()

    def preview(self, beginning: Callable[[], Document]) -> None:
        """Offer what is read so far, so that it can be embedded while the rest is read."""
        if self.tally.on_preview and not self.depth:
            self.tally.on_preview(beginning())

    def relies_on(self, name: str) -> None:
        """The file is read again when this changes."""
        self.tally.relied_on[name] = None
        self.progress()

    def leaves_out(self, part: str, why_secret: str | None) -> bool:
        """Whether a part must be left out for its secrets. The report names it."""
        if why_secret:
            self.tally.secrets.append((part, why_secret))
        return bool(why_secret) and not self.tally.allows_secrets

    def count_pages(self, pages: int) -> None:
        self.tally.pages += pages
        self._keep_within("max_pages", self.tally.pages, "it has more than {:,} pages")

    def count_rows(self, rows: int) -> None:
        """Rows of tables, and also records, messages and the members of archives."""
        self.tally.rows += rows
        self._keep_within("max_rows", self.tally.rows, "it has more than {:,} rows or records")

    def expect_rows(self, at_most: int, rows: Iterable[object]) -> None:
        """Refuse before the costly reading. `rows` is a quick count that errs low, made only if `at_most` is over."""
        room = self.settings.max_rows - self.tally.rows
        if at_most > room and any(True for _ in islice(rows, room, None)):
            self.count_rows(room + 1)

    def count_unpacked(self, size: int) -> None:
        self.tally.unpacked += size
        self._keep_within("max_unpacked_mb", self.tally.unpacked / 1e6, "it unpacks to more than {:,} MB")

    def inner(self, data: bytes, suffix: str) -> "Source":
        self._keep_within("max_nesting", self.depth + 1, "it has files inside files more than {} deep")
        self.relies_on(PLUGINS)  # a new one may read this part
        return Source(data, suffix, self.settings, self.depth + 1, self.tally, self.registry)

    def _keep_within(self, setting: str, used: float, cause: str) -> None:
        if used > (most := getattr(self.settings, setting)):
            self.relies_on(setting)
            raise ReadLimitError(f"{cause.format(most)}; raise WELLREAD_{setting.upper()} to read it")
        self.progress()


def suffix_of(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def reason_by_name(name: str) -> str | None:
    """Why a file or folder of this name is skipped, on disk or in an archive."""
    if name.startswith("."):
        return HIDDEN
    return GENERATED if _GENERATED_NAME.fullmatch(name) else None
