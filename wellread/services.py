"""`Services`: the one place that opens a home's record, indexes, memory and assistant, and closes them again."""

import threading
from typing import TYPE_CHECKING

from wellread.ingest.ingester import Ingester
from wellread.ingest.parser_pool import ParserPool
from wellread.retrieval.index_sync import DocumentIndexSync
from wellread.retrieval.retriever import Retriever
from wellread.settings import Settings
from wellread.store import open_database

if TYPE_CHECKING:
    from wellread.assistant.pipeline import Assistant
    from wellread.llm.messages import LanguageModel
    from wellread.memory.extraction import Extractor
    from wellread.memory.store import MemoryStore


class Services:
    """All threads of a process share one. Memory and the assistant open at first use, since a search needs neither."""

    def __init__(self, settings: Settings, model: "LanguageModel | None" = None) -> None:
        """`model` is used in place of the one that the settings name."""
        self.settings = settings
        self.model: str | LanguageModel | None = model or settings.model
        self.database = open_database(settings)
        self.index_sync = DocumentIndexSync(self.database, settings)
        self.ingester = Ingester(self.database, self.index_sync, settings, ParserPool(settings))
        self.retriever = Retriever(self.database, self.index_sync, settings, self.ingester.screen)
        self.is_closed = False
        self._opening = threading.RLock()
        self._memory_store: MemoryStore | None = None
        self._extractor: Extractor | None = None
        self._assistant: Assistant | None = None

    @property
    def memory_store(self) -> "MemoryStore":
        from wellread.memory.store import MemoryStore

        with self._opening:
            if not self._memory_store:
                self._memory_store = MemoryStore(self.database, self.settings, has_model=bool(self.model))
            return self._memory_store

    @property
    def extractor(self) -> "Extractor | None":
        """None without a model, or with memory turned off."""
        from wellread.memory.extraction import extractor_for

        with self._opening:
            if not self._extractor and self.settings.memory:
                self._extractor = extractor_for(self.memory_store, self.model)
            return self._extractor

    @property
    def assistant(self) -> "Assistant":
        from wellread.assistant.pipeline import Assistant
        from wellread.assistant.remembering import AssistantMemory

        with self._opening:
            if not self._assistant:
                memory = AssistantMemory(self.memory_store, self.extractor) if self.settings.memory else None
                self._assistant = Assistant(self.retriever, self.model, memory)
            return self._assistant

    def close(self) -> None:
        """Waits briefly for the model to extract facts from this process's messages. The rest stay queued."""
        if self._extractor and not self.is_closed:
            self._extractor.close()
        self.is_closed = True
        if self._memory_store:
            self._memory_store.close()
        if self._assistant:
            self._assistant.runs.close()
        self.retriever.close()
        self.index_sync.close()
        self.ingester.parsers.stop_idle(keep=0)
        self.database.close()
