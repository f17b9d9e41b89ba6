"""Reasoning that a model writes between <think> tags, ahead of its answer."""

_OPEN, _CLOSE = "<think>", "</think>"


class ThinkingFilter:
    """Tags count only before the answer has begun: later, they are something that it talks about."""

    def __init__(self) -> None:
        self.reasoning = ""
        self._held, self._answering, self._thought = "", False, False

    def feed(self, piece: str) -> str:
        if self._answering:
            return piece
        self._held += piece
        while (start := self._held.lstrip()).startswith(_OPEN):
            thought, closed, after = start.removeprefix(_OPEN).partition(_CLOSE)
            if not closed:
                return ""
            self.reasoning += thought.strip()
            self._held, self._thought = after, True
        if _OPEN.startswith(start):
            return ""
        self._answering = True
        return self.close()

    def close(self) -> str:
        held, self._held = self._held, ""
        if held.lstrip().startswith(_OPEN):
            self.reasoning += held.lstrip().removeprefix(_OPEN).strip()
            return ""
        return held.lstrip() if self._thought else held
