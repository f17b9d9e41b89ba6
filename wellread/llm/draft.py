"""A reply while it arrives, in the same form for every protocol."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from wellread.llm.messages import Finish, Json, Usage


@dataclass
class DraftCall:
    name: str = ""
    arguments: str = ""


@dataclass
class ReplyBuilder(ABC):
    text: str = ""
    reasoning: str = ""
    calls: list[DraftCall] = field(default_factory=list)
    finish: Finish | None = None
    usage: Usage = field(default_factory=Usage)
    cache_writes: int = 0
    native: Json | None = None
    from_ollama: bool = False

    @abstractmethod
    def read(self, event: Json) -> None:
        """Takes in one event of a stream, or a whole reply."""
