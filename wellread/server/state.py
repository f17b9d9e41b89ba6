"""What one server process shares among all its requests."""

import hashlib
import secrets
import threading
from collections import defaultdict
from collections.abc import Sequence

from itsdangerous import URLSafeTimedSerializer

from wellread.admin.health import HealthChecks
from wellread.agent.api import Agent, ledger_of
from wellread.agent.runs import dispatcher_of, record_of
from wellread.errors import UsageError
from wellread.library import Library
from wellread.server.ingests import Ingests
from wellread.server.work import Work
from wellread.store import keys

SECRET = "signing secret"


class AppState:
    def __init__(self, library: Library, agents: Sequence[Agent] = (), *, is_loopback: bool = True) -> None:
        services = library.services
        self.library, self.services, self.is_loopback = library, services, is_loopback
        self.settings, self.database, self.model = services.settings, services.database, services.model
        self.retriever, self.assistant = services.retriever, services.assistant
        self.memory, self.extractor = services.memory_store, services.extractor
        self.runs, self.record = self.assistant.runs, record_of(self.assistant.runs)
        self.agents: dict[str, Agent] = {self.assistant.name: self.assistant}
        for agent in (self.assistant, *agents):
            if self.agents.setdefault(agent.name, agent) is not agent:
                raise UsageError(f"Two agents are named {agent.name}. Give each its own, with Agent(name=…).")
            ledger_of(agent)  # a missing or misspelt model stops the start, and not the first request
        self.work, self.ingests = Work(self.runs), Ingests(library)
        self.upload_locks = defaultdict[str, threading.Lock](threading.Lock)  # by user
        self.health = HealthChecks(services.ingester, dispatcher_of(self.runs))
        with self.database.writing() as connection:
            if not (secret := keys.value(connection, SECRET)):
                keys.set_value(connection, SECRET, secret := secrets.token_hex(32))
        self._secret = secret

    def signer(self, purpose: str) -> URLSafeTimedSerializer:
        return URLSafeTimedSerializer(self._secret, salt=purpose, signer_kwargs={"digest_method": hashlib.sha256})
