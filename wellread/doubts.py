"""Doubts about a file that has no report to stand in, such as the settings or an ignore file."""

import logging
from functools import cache

log = logging.getLogger(__name__)


@cache  # once, though such a file is read again and again
def tell_doubt(file: str, doubt: str) -> None:
    log.warning("Warning: %s: %s", file, doubt)
