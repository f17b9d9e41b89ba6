"""What the model reads: a view of the log, which placeholders and summaries shorten."""

from dataclasses import dataclass, field, replace

from wellread.llm.messages import Message
from wellread.llm.tokens import estimate

SUMMARY_HEADING = "A summary of the conversation so far:\n"


@dataclass
class Transcript:
    summary: str = ""
    messages: list[Message] = field(default_factory=list)
    results: dict[str, str] = field(default_factory=dict)  # every tool result in full, by its call's id
    shortened: dict[str, int] = field(default_factory=dict)  # how many characters of a result are still shown
    prompt: Message | None = None  # the current run's first message, which no summary replaces

    def add(self, *added: Message) -> None:
        self.messages += added
        self.results.update((message.call_id, message.text) for message in added if message.role == "tool")

    def view(self) -> list[Message]:
        return [Message("user", SUMMARY_HEADING + self.summary), *self.messages] if self.summary else [*self.messages]

    def shorten(self, shown: dict[str, int]) -> None:
        self.shortened |= shown
        self.messages = [
            replace(message, text=placeholder(message.call_id, self.results[message.call_id], shown[message.call_id]))
            if message.call_id in shown
            else message
            for message in self.messages
        ]

    def summarise(self, summary: str, kept: int) -> None:
        """`kept` counts from the end, so that a log folds the same without the runs before it."""
        cut = max(len(self.messages) - kept, 0)
        pinned = [message for message in self.messages[:cut] if message is self.prompt]
        self.summary, self.messages = summary, pinned + self.messages[cut:]

    def copy(self) -> "Transcript":
        return Transcript(self.summary, [*self.messages], {**self.results}, {**self.shortened})


def placeholder(call_id: str, text: str, shown: int) -> str:
    way_back = f'read_result(id="{call_id}", offset={shown})'
    return f"{text[:shown]}\n[{len(text) - shown:,} more characters: {way_back}]"


def fitting(text: str, tokens: int) -> int:
    """How many characters from the start of a text fit in this many tokens."""
    size = min(len(text), max(tokens, 0) * 8)
    while size and (needed := estimate(text[:size])) > tokens:
        size = min(size - 1, size * tokens // needed)
    return size
