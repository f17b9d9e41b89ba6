"""Token counts without a tokenizer."""


def estimate(text: str) -> int:
    return len(text.encode("utf-8", "replace")) // 3 + 1


def at_least(text: str) -> int:
    return len(text.split())
