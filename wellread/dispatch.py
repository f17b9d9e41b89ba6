"""What the rest of Wellread knows of workers. `wellread.temporal` implements it, and loads only if configured."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Protocol

from wellread.errors import WellreadError, missing_extra
from wellread.settings import Settings
from wellread.store.database import Database


class TemporalError(WellreadError):
    """Temporal cannot be reached, or refuses."""


class Dispatcher(Protocol):
    """Hands work to the workers."""

    async def ping(self) -> None: ...

    async def recent_workers(self) -> int:
        """How many workers have asked for work lately."""

    async def wake_extraction(self, space: int) -> None:
        """Have facts extracted from the queued messages of one user's space."""

    async def run_ingest(self, collection: int) -> None:
        """Have a collection's queued batches read, and wait until they are."""


def open_dispatcher(database: Database, settings: Settings) -> Dispatcher | None:
    """None unless the settings name a Temporal server."""
    if not settings.temporal_address:
        return None
    dispatcher: Dispatcher = temporal_module().TemporalDispatcher(database, settings)
    return dispatcher


def require_temporal() -> None:
    if not find_spec("temporalio"):
        raise missing_extra("temporal", "Temporal")


def temporal_module() -> ModuleType:
    """It is loaded by name, as a plug-in is, because it is optional and builds on the layers that call it."""
    require_temporal()
    return import_module("wellread.temporal.driver")
