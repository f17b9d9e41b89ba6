"""Signs that a prompt did not fit a server's window, and how much would."""

import re

from wellread.errors import WindowError
from wellread.llm.failures import Failure
from wellread.llm.messages import Request
from wellread.llm.tokens import at_least

OLLAMA_WINDOW = 4096
_SMALLEST_WINDOW = 128
_ENLARGE = "For a larger window, start Ollama with OLLAMA_CONTEXT_LENGTH, and set WELLREAD_WINDOW to the same number."
_OVERFLOW = re.compile(
    r"(?i)exceed_context_size|context_length_exceeded|maximum (?:context|model) length|prompt is too long"
    r"|exceeds? (?:the )?(?:available |model's |maximum )?context|request_too_large|input token count.*exceeds"
)
_LIMIT = re.compile(
    r'n_ctx": (\d+)|context size \((\d+)|(?:context|model) length (?:is|of) (?:only )?(\d+)|limit of (\d+) tokens'
    r"|\d (?:tokens )?> (\d+)"
)
_PROMPT = re.compile(
    r'n_prompt_tokens": (\d+)|request \((\d+) tokens|resulted in (\d+)|(\d+) in (?:the messages|your prompt)'
    r"|(\d+) input tokens|too long: (\d+)|context limit: (\d+)|prompt \(length (\d+)"
)


def reported_overflow(failure: Failure, name: str, prompt: int, reply: int) -> WindowError | None:
    """`prompt` is the estimate of the request that failed, and `reply` the room that it asked for."""
    said = f"{failure.message} {failure.details}"
    if failure.status == 429 or not (failure.status == 413 or _OVERFLOW.search(said)):
        return None
    limit, counted = _number(_LIMIT, said), _number(_PROMPT, said)
    window = limit * prompt // counted if limit and counted else limit
    if not 0 < window < prompt + reply:  # it must rule out the request that just failed
        window = prompt * 3 // 4
    takes = f", which is {limit:,} tokens" if limit else ""
    return WindowError(
        f"The prompt does not fit the window of {name}{takes}. "
        "Shorten it, set WELLREAD_WINDOW to the server's real window, or give the server a larger one.",
        window,
    )


def silent_cut(sent: Request, counted: int, name: str, assumed_window: int) -> WindowError | None:
    """Ollama drops what does not fit and answers as usual. Only its count of the prompt gives that away."""
    if counted == assumed_window:  # it fitted by the estimate, which was too low for this text
        return WindowError(
            f"Ollama cut the prompt for {name} to its window of {counted:,} tokens. Shorten it. {_ENLARGE}",
            sent.tokens * 3 // 4,
        )
    least = at_least(sent.instructions) + sum(at_least(message.text) for message in sent.messages)
    # Ollama keeps the instructions and the last message as far as they fit, so a count below that is a made-up one.
    kept = 10 + at_least(sent.instructions) + sum(at_least(message.text) for message in sent.messages[-1:])
    if least < _SMALLEST_WINDOW or not min(kept, _SMALLEST_WINDOW) <= counted < least * 0.95:
        return None
    # It cuts one message to exactly its window, but drops earlier ones whole, which leaves the window to be guessed.
    if counted >= _SMALLEST_WINDOW and counted.bit_count() == 1:
        window = counted
    else:
        below_sent, above_read = 1 << least.bit_length() - 1, 1 << counted.bit_length()
        window = max(counted, min(below_sent, max(above_read, OLLAMA_WINDOW)))
    return WindowError(
        f"Ollama cut the prompt for {name}: it read {counted:,} tokens of at least {least:,}. {_ENLARGE}",
        window,
    )


def _number(pattern: re.Pattern[str], text: str) -> int:
    found = pattern.search(text)
    return int(next(filter(None, found.groups()))) if found else 0
