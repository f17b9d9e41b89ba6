"""Digests of forgotten words, which keep an old history from bringing them back."""

from collections.abc import Iterable

import sqlalchemy as sa

from wellread.retrieval.analyzer import surface
from wellread.store.memory import traces

FEWEST_WORDS = 3


class Tombstones:
    def __init__(self, connection: sa.Connection, user: str) -> None:
        self._user, self._times = user, traces.tombstones(connection, user)

    def cover(self, texts: Iterable[str], key: str, said: float | None) -> bool:
        """Words that are known to have been said again since are new."""
        times = (self._times.get(digest_of(self._user, text, key)) for text in texts) if self._times else ()
        return any(time is not None and (said is None or said <= time) for time in times)


def digest_of(user: str, text: str, key: str) -> str:
    """A bare "Yes" is known only together with its message's id, so that every other "Yes" is left alone."""
    words = surface(text)
    return traces.digest(user, words if words.strip() else text, "" if len(words.split()) >= FEWEST_WORDS else key)


def digest_of_everything(user: str, space_key: str) -> str:
    """Stands for all that a user had, runs included. The key tells this home's user from a namesake in another."""
    return traces.digest(user, "", "everything", space_key)
