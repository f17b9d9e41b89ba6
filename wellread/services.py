"""`Services`: the one place that opens a home's record, indexes, memory and assistant, and closes them again."""

import logging
import threading
from typing import TYPE_CHECKING

from wellread.errors import WellreadError
from wellread.ingest.screening import SecretScreen
from wellread.retrieval.encoders import Embedder, EmbedderName, Reranker
from wellread.retrieval.encoders.cache import model_folder
from wellread.retrieval.index_sync import DocumentIndexSync
from wellread.retrieval.retriever import Retriever
from wellread.settings import Settings
from wellread.store import open_database

if TYPE_CHECKING:
    from wellread.assistant.pipeline import Assistant
    from wellread.ingest.ingester import Ingester
    from wellread.llm.messages import LanguageModel
    from wellread.memory.extraction import Extractor
    from wellread.memory.store import MemoryStore

log = logging.getLogger(__name__)


class Services:
    """All threads of a process share one. What a search does not need is imported and opened at first use."""

    def __init__(self, settings: Settings, model: "LanguageModel | None" = None) -> None:
        """`model` is used in place of the one that the settings name."""
        self.settings = settings
        self.model: str | LanguageModel | None = model or settings.model
        self.database = open_database(settings)
        self.index_sync = DocumentIndexSync(self.database, settings)
        self.retriever = Retriever(self.database, self.index_sync, settings, SecretScreen(self.database))
        self.is_closed = False
        self._opening = threading.RLock()
        self._ingester: Ingester | None = None
        self._memory_store: MemoryStore | None = None
        self._extractor: Extractor | None = None
        self._assistant: Assistant | None = None

    def preload_models(self) -> None:
        """Load the collection's encoders on a thread, beside the imports and the first steps of a question."""
        if not (collection := self.retriever.look_up(self.settings.collection)[0]):
            return
        embedder, reranker = EmbedderName.parse(collection.embedder), self.settings.reranker or collection.reranker

        def load() -> None:
            try:  # only what is converted, since that takes minutes and may not be needed
                if model_folder(embedder.model, "embedder").exists():
                    Embedder(collection.embedder, self.settings)
                if model_folder(reranker, "reranker").exists():
                    Reranker(reranker, self.settings.device)
            except (WellreadError, OSError) as error:
                log.debug("The first use of the model reports this: %s", error)

        threading.Thread(target=load, name="wellread-preload").start()

    @property
    def ingester(self) -> "Ingester":
        from wellread.ingest.ingester import Ingester
        from wellread.ingest.parser_pool import ParserPool

        with self._opening:
            if not self._ingester:
                self._ingester = Ingester(self.database, self.index_sync, self.settings, ParserPool(self.settings))
            return self._ingester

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
        if not (self.model and self.settings.memory):
            return None
        from wellread.memory.extraction import extractor_for

        with self._opening:
            if not self._extractor:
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
        self.index_sync.close()
        if self._ingester:
            self._ingester.parsers.stop_idle(keep=0)
        self.database.close()
