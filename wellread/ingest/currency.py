"""Whether reading a file today would give what is stored."""

from collections.abc import Iterable
from functools import cached_property

from wellread.ingest import chunker
from wellread.ingest.readers import CHOICE_VERSION, READERS, suffix_of
from wellread.ingest.readers.plugins import registered
from wellread.ingest.readers.source import OCR, PLUGINS, READER
from wellread.ingest.screening import VERDICT
from wellread.settings import Reading
from wellread.store.documents import DocumentRow

_CHOICE = "choice"


class Currency:
    """The readers, OCR languages and limits of one ingest."""

    def __init__(self, settings: Reading) -> None:
        self.settings, self._plugins = settings, registered()
        self._versions = {each.name: each.version for each in (*READERS.values(), *self._plugins.values())}

    @cached_property
    def _languages(self) -> str:
        from wellread.ingest.readers import ocr

        return "+".join(ocr.languages(self.settings))

    def _value(self, name: str) -> str:
        if name.startswith(READER):
            return str(self._versions.get(name.removeprefix(READER)))
        if name == PLUGINS:
            return " ".join(sorted(self._plugins))
        if name == _CHOICE:
            return str(CHOICE_VERSION)
        return self._languages if name == OCR else str(getattr(self.settings, name, None))

    def lacks_ocr(self, relied_on: Iterable[str]) -> bool:
        return OCR in relied_on and not self._languages

    def described(self, relied_on: Iterable[str]) -> dict[str, object]:
        """The fields of a document that tell how it was read."""
        values = {name: self._value(name) for name in (*relied_on, _CHOICE)}
        reader = next((name.removeprefix(READER) for name in values if name.startswith(READER)), None)
        values.pop(f"{READER}{reader}", None)
        return {"reader": reader, "reader_version": self._versions.get(reader or ""), "relied_on": values}

    def has_current_reader(self, document: DocumentRow) -> bool:
        plugin = self._plugins.get(suffix_of(document.path)) if self._plugins else None
        if _CHOICE not in document.relied_on or (plugin and plugin.name != document.reader):
            return False
        # Losing Tesseract, as under another PATH, must not lose what it read.
        return self._versions.get(document.reader or "") == document.reader_version and all(
            self._value(name) in (then, "" if name == OCR else then)
            for name, then in document.relied_on.items()
            if name != VERDICT
        )

    def is_current(self, document: DocumentRow) -> bool:
        is_chunked = document.problem is not None or document.chunker_version == chunker.VERSION
        return is_chunked and self.has_current_reader(document)
