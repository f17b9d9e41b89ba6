"""What a reader of your own is made of. Register a `Reader` under the entry point group `wellread.readers`."""

from wellread.errors import UnreadableError
from wellread.ingest.blocks import Document, Outline
from wellread.ingest.readers import Reader
from wellread.ingest.readers.source import Source

__all__ = ["Document", "Outline", "Reader", "Source", "UnreadableError"]
