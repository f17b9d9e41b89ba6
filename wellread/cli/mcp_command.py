"""`mcp`."""

import asyncio
import signal
from argparse import Namespace

from wellread.agent.record import checked_name
from wellread.cli.arguments import setting_flags
from wellread.library import Library
from wellread.server.mcp import serve_stdio
from wellread.server.state import AppState


def run(arguments: Namespace) -> int:
    user = checked_name("The user", arguments.user)
    with Library(**setting_flags(arguments)) as library:
        # The SDK reads in a thread that cannot be cancelled, so a KeyboardInterrupt would wait for the next line.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        asyncio.run(serve_stdio(AppState(library), user, is_client_local=arguments.local_client))
    return 0
