"""A history of tool calls retold in plain messages, for a request that cannot carry calls."""

from collections.abc import Callable, Sequence
from itertools import zip_longest

from wellread.llm.loose_json import dump
from wellread.llm.messages import Message


def narrated(message: Message) -> str:
    calls = [f"(Called {call.name} with {dump(call.arguments)})" for call in message.calls]
    return "\n".join(filter(None, [message.text, *calls]))


def retold(
    messages: Sequence[Message], tell: Callable[[Message], str] = narrated, after_results: str = ""
) -> list[Message]:
    """`tell` words an assistant's message. Roles alternate, which many chat templates demand."""
    names: dict[str, str] = {}
    plain: list[Message] = []
    for message, following in zip_longest(messages, messages[1:]):
        names.update((call.id, call.name) for call in message.calls)
        text = tell(message) if message.role == "assistant" else message.text
        if message.role == "tool":
            text = f"{'Error from' if message.is_error else 'Result of'} {names.get(message.call_id, 'a tool')}: {text}"
            if not following or following.role != "tool":
                text += after_results
        if plain and (plain[-1].role == "assistant") == (message.role == "assistant"):
            text = f"{plain.pop().text}\n\n{text}"
        plain.append(Message("assistant" if message.role == "assistant" else "user", text))
    return plain
