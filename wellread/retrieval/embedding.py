"""A collection's embedder, with the care that one on a server needs."""

from wellread.errors import LocalOnlyError
from wellread.retrieval.encoders import Embedder
from wellread.retrieval.encoders.names import EmbedderName
from wellread.settings import Settings
from wellread.store import chunks
from wellread.store.collections import Collection
from wellread.store.database import Database

PROBE = "A first text, to see that the embedder works."


def embedder_of(
    collection: Collection, settings: Settings, database: Database, *, local_only: bool = False
) -> Embedder:
    if not EmbedderName.parse(collection.embedder).is_served:
        return Embedder(collection.embedder, settings)
    if local_only or collection.local_only:
        refuse_if_remote(collection.embedder, settings)
    with database.reading() as connection:
        return Embedder(collection.embedder, settings, chunks.vector_width(connection, collection, collection.embedder))


def refuse_if_remote(name: str, settings: Settings) -> None:
    if (named := EmbedderName.parse(name)).is_served:
        from wellread.retrieval.encoders.served import address_of

        if not address_of(named.model, settings).local:
            raise LocalOnlyError(
                f"This text is local-only, and the embedder {named.model} is remote, so nothing was sent. Reindex with "
                "an embedder on this machine, or set WELLREAD_EMBEDDER_IS_LOCAL=true if the server is your own."
            )


def try_out(name: str, settings: Settings) -> None:
    """An embedder that does not work must not be recorded."""
    Embedder(name, settings).embed_query(PROBE)
