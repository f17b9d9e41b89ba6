"""Decides whose model call runs next."""

import contextlib
import os
import sys
from contextvars import ContextVar

NICENESS = 10

_is_background = ContextVar("is_background", default=False)


def mark_background() -> None:
    """From now on, this thread's model calls give way to questions. It is meant as a thread pool's `initializer`."""
    _is_background.set(True)
    if sys.platform == "linux":  # elsewhere, it would lower the whole process
        with contextlib.suppress(PermissionError):  # a sandbox may forbid it
            os.nice(NICENESS)
